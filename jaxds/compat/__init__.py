"""Stand-ins for crowd-kit 1.4's aggregators and metrics, so that switching costs one import.

    from jaxds.compat import DawidSkene

They give crowd-kit's results, and so have none of the safeguards of `jaxds.fit`. They need pandas.
"""
# ruff: noqa: E402

from jaxds.report.tables import optional

optional("pandas", "jaxds.compat")

from jaxds.compat.dawid_skene import DawidSkene, OneCoinDawidSkene
from jaxds.compat.glad import GLAD
from jaxds.compat.mace import MACE
from jaxds.compat.metrics import (
    accuracy_on_aggregates,
    alpha_krippendorff,
    consistency,
    uncertainty,
)
from jaxds.compat.mmsr import MMSR
from jaxds.compat.pairwise import BradleyTerry, NoisyBradleyTerry
from jaxds.compat.votes import (
    KOS,
    BinaryRelevance,
    GoldMajorityVote,
    MajorityVote,
    Wawa,
    ZeroBasedSkill,
)

__all__ = [
    "GLAD",
    "KOS",
    "MACE",
    "MMSR",
    "BinaryRelevance",
    "BradleyTerry",
    "DawidSkene",
    "GoldMajorityVote",
    "MajorityVote",
    "NoisyBradleyTerry",
    "OneCoinDawidSkene",
    "Wawa",
    "ZeroBasedSkill",
    "accuracy_on_aggregates",
    "alpha_krippendorff",
    "consistency",
    "uncertainty",
]
