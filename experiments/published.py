"""The AMT table of Ibrahim, Fu, Kargas and Huang, from their NeurIPS 2019 poster."""

SETS = ("trec", "bluebird", "rte", "web", "dog")
# The authors' loaders keep only so many of the busiest workers, so their figures are for those.
SUBSETS = {"bluebird": 30, "dog": 52}

# By our name for the method, in the order of `SETS`. None where the poster has no figure.
ERRORS: dict[str, tuple[float | None, ...]] = {
    "spa": (31.47, 13.88, 8.75, 15.22, 17.09),
    "spa-kl": (29.23, 11.11, 7.12, 14.58, 15.48),
    "spa-em": (29.84, 12.03, 7.12, 15.11, 16.11),
    "spectral-em": (29.58, 12.03, 7.12, 16.88, 17.84),
    "tensor-admm": (None, 12.03, None, None, 17.96),
    "em": (30.02, 12.03, 7.25, 16.02, 15.86),
    "minimax-entropy": (91.61, 8.33, 7.50, 11.51, 16.23),
    "eigen-ratio": (43.95, 27.77, 9.01, None, None),
    "kos": (51.95, 11.11, 39.75, 42.93, 31.84),
    "ghosh-svd": (43.03, 27.77, 49.12, None, None),
    "vote": (34.85, 21.29, 10.31, 26.93, 17.91),
}
# What their code (commit 54918b4 of shahanaibrahimosu/crowdsourcing) gives when run in Octave.
OCTAVE: dict[str, tuple[float | None, ...]] = {
    "spa": (34.07, 13.89, 8.75, 15.27, 17.10),
    "spa-kl": (None, 11.11, 7.12, 14.66, 15.49),
}
# In MATLAB, on the authors' machine.
SECONDS: dict[str, tuple[float | None, ...]] = {
    "spa": (50.68, 0.07, 0.28, 0.54, 0.07),
    "spa-kl": (536.89, 1.94, 17.06, 12.34, 15.88),
    "spa-em": (53.14, 0.09, 0.32, 0.84, 0.12),
    "spectral-em": (919.98, 1.97, 6.40, 179.92, 51.16),
    "tensor-admm": (None, 2.74, None, None, 603.93),
    "em": (3.20, 0.02, 0.07, 0.28, 0.04),
    "minimax-entropy": (352.36, 3.43, 9.10, 26.61, 7.22),
    "eigen-ratio": (1.48, 0.02, 0.03, None, None),
    "kos": (9.98, 0.01, 0.03, 0.31, 0.13),
    "ghosh-svd": (11.62, 0.01, 0.03, None, None),
}
METHODS = tuple(ERRORS)
# With their successor, for which we have no published figure.
COMPARED = (*METHODS[:3], "sym-nmf", *METHODS[3:])
NAMES = {
    "spa": "MultiSPA",
    "spa-kl": "MultiSPA-KL",
    "spa-em": "MultiSPA-D&S",
    "sym-nmf": "SymNMF",
    "spectral-em": "Spectral-D&S",
    "tensor-admm": "TensorADMM",
    "em": "MV-D&S",
    "minimax-entropy": "Minimax entropy",
    "eigen-ratio": "EigenRatio",
    "kos": "KOS",
    "ghosh-svd": "GhoshSVD",
    "vote": "Majority vote",
    "one-coin": "One-coin EM",
    "ebcc": "EBCC",
    "bwa": "BWA",
}


def look_up(table: dict[str, tuple[float | None, ...]], method: str, name: str) -> float | None:
    """A method's figure on a set. A remark after a comma makes no other method."""
    method = method.partition(",")[0]
    return table[method][SETS.index(name)] if method in table else None
