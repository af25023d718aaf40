"""True labels, probabilities and confusion matrices from many noisy labels, in JAX."""

__version__ = "0.1.0"
