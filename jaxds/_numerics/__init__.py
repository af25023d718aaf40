"""The switch between NumPy and JAX, array operations for both, and the machine's memory."""
