"""Public data by name: 18 crowd sets, and three UCI sets for ensembles of classifiers.

    data, truth = jaxds.datasets.load("dog")

Files come from the folder named by `JAXDS_DATA` where it has them. Otherwise they are downloaded
once from a pinned commit, checked against their checksums and cached.
"""

from jaxds.datasets.crowd import CROWD, Dataset, crowd_credit, load
from jaxds.datasets.uci import UCI, load_uci, uci_credit

__all__ = ["CROWD", "UCI", "Dataset", "credit", "load", "load_uci"]


def credit(name: str) -> str:
    """Whose work a set is, and where our copy comes from. Keep this with any copy or result."""
    return uci_credit(name) if name in UCI else crowd_credit(name)
