"""The one iteration loop, its solvers and its derivative, shared by the KL fit and EM.

This file imports nothing, so that the command line can name the solvers in its help.
"""

SOLVERS = ("multiplicative", "mirror", "optax")
