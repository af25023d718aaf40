"""The published figures of Ibrahim, Fu, Kargas and Huang (2019), by our names for the methods.

The AMT table is from their NeurIPS poster, the UCI and synthetic tables are from Shahana Ibrahim's
talk of November 2019, and symmetric NMF's figures are from Ibrahim and Fu's ICML 2021 poster.
"""

from collections.abc import Sequence

Table = dict[str, tuple[float | None, ...]]  # None where no figure is published

SETS = ("trec", "bluebird", "rte", "web", "dog")
# The authors' loaders keep only so many of the busiest workers, so their figures are for those.
SUBSETS = {"bluebird": 30, "dog": 52}

DEMO_ROUNDS = 100  # the most rounds of the KL fit in their synthetic demo

# The AMT table: error in %, in the order of `SETS`.
ERRORS: Table = {
    "spa": (31.47, 13.88, 8.75, 15.22, 17.09),
    "spa-kl": (29.23, 11.11, 7.12, 14.58, 15.48),
    "spa-em": (29.84, 12.03, 7.12, 15.11, 16.11),
    "sym-nmf": (30.68, None, 7.25, None, None),  # RobSymNMF on the poster
    "sym-nmf-em": (29.62, None, 7.12, None, None),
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
OCTAVE: Table = {
    "spa": (34.07, 13.89, 8.75, 15.27, 17.10),
    "spa-kl": (None, 11.11, 7.12, 14.66, 15.49),
}
# In MATLAB, on the authors' machine.
SECONDS: Table = {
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
# Table 1: error in % on Nursery, Mushroom and Adult, each with p = 1, 0.5 and 0.2.
UCI: Table = {
    "spa": (2.83, 4.54, 17.96, 0.02, 0.293, 6.35, 15.71, 16.05, 17.66),
    "spa-kl": (2.72, 4.26, 13.06, 0.00, 0.152, 5.89, 15.66, 15.98, 17.63),
    "spa-em": (2.82, 4.44, 13.39, 0.00, 0.194, 6.17, 15.74, 16.29, 23.88),
    "spectral-em": (3.14, 37.2, 44.29, 0.00, 0.198, 6.17, 15.72, 16.31, 23.97),
    "tensor-admm": (17.97, 7.26, 19.78, 0.06, 0.237, 6.18, 15.72, 16.05, 25.08),
    "em": (2.92, 66.48, 66.61, 0.00, 47.99, 48.63, 15.76, 75.21, 75.13),
    "minimax-entropy": (3.63, 26.31, 11.09, 0.00, 0.163, 8.14, 16.11, 16.92, 15.64),
    "eigen-ratio": (None, None, None, 0.06, 0.329, 5.97, 15.84, 16.28, 17.69),
    "kos": (4.21, 6.07, 13.48, 0.06, 0.576, 6.42, 17.19, 24.97, 38.29),
    "ghosh-svd": (None, None, None, 0.06, 0.329, 5.97, 15.84, 16.28, 17.71),
    "vote": (2.94, 4.83, 19.75, 0.14, 0.566, 6.57, 15.75, 16.21, 20.57),
    "single best": (3.94, None, None, 0.00, None, None, 16.23, None, None),
    "single worst": (15.65, None, None, 7.22, None, None, 19.27, None, None),
}
# The synthetic tables, with p = 0.2, 0.3, 0.5 and 1: the MSE × 1,000, and the label error in %.
MSE_CASE_1: Table = {
    "spa": (18.4, 8.3, 6.3, 3.4),
    "spa-kl": (1.9, 0.9, 0.4, 0.173),
    "spectral-em": (32, 11.2, 44.8, 0.174),
    "tensor-admm": (2.6, 1.1, 0.5, 0.188),
    "em": (None, None, 17.3, 0.184),
}
MSE_CASE_2: Table = {
    "spa": (22.9, 18.8, 11.5, 10.2),
    "spa-kl": (2.9, 1.4, 0.5, 0.167),
    "spectral-em": (34.8, 26.5, 39.1, 0.167),
    "tensor-admm": (3.1, 1.6, 0.6, 0.193),
    "em": (None, None, 2.8, 0.588),
}
UNIFORM_PRIOR: Table = {
    "spa": (37.24, 26.39, 19.21),
    "spa-kl": (31.71, 21.10, 12.79),
    "spa-em": (31.95, 21.11, 12.80),
    "spectral-em": (46.37, 23.92, 12.89),
    "tensor-admm": (32.16, 21.34, 12.91),
    "em": (66.91, 57.92, 13.09),
    "minimax-entropy": (62.83, 65.50, 67.31),
    "kos": (71.47, 61.05, 13.12),
    "vote": (67.57, 68.37, 71.39),
}
SKEWED_PRIOR: Table = {
    "spa": (30.75, 21.29, 13.67),
    "spa-kl": (23.19, 16.62, 10.13),
    "spa-em": (40.12, 32.1, 21.46),
    "spectral-em": (56.17, 49.41, 39.17),
    "tensor-admm": (34.17, 25.53, 11.97),
    "em": (83.14, 83.15, 32.98),
    "minimax-entropy": (83.04, 63.08, 74.29),
    "kos": (70.79, 67.55, 78.00),
    "vote": (65.37, 65.57, 66.06),
}
METHODS = tuple(ERRORS)
NAMES = {
    "spa": "MultiSPA",
    "spa-kl": "MultiSPA-KL",
    "spa-em": "MultiSPA-D&S",
    "sym-nmf": "SymNMF",
    "sym-nmf-em": "SymNMF-D&S",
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
TITLES = tuple(f"{name} {SUBSETS.get(name, '')}".strip() for name in SETS)


def look_up(table: Table, method: str, name: str) -> float | None:
    """A method's figure on a set. A remark after a comma makes no other method."""
    method = method.partition(",")[0]
    return table[method][SETS.index(name)] if method in table else None


def by_column(table: Table, columns: Sequence[str]) -> dict[tuple[str, str], float]:
    """The figures by method and column."""
    return {
        (method, column): figure
        for method, figures in table.items()
        for column, figure in zip(columns, figures, strict=False)
        if figure is not None
    }
