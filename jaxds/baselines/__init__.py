"""The methods of other papers, one file each.

The formulas have tasks n, workers m, K classes, the prior d, D = diag(d), and confusion matrices
A_m[answer, truth]. "The authors' code" is that of Ibrahim, Fu, Kargas and Huang (2019), whose
versions of these methods we follow.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
