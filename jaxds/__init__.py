"""True labels, probabilities and confusion matrices from many noisy labels, in JAX.

    result = jaxds.fit("labels.csv")
    result.labels, result.probabilities, result.params.confusion

The names in `__init__.pyi` are imported on first use, so importing jaxds loads no JAX.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
