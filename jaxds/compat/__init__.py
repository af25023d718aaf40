"""Stand-ins for crowd-kit 1.4's aggregators and metrics, so that switching costs one import.

    from jaxds.compat import DawidSkene

They give crowd-kit's results, and so have none of the safeguards of `jaxds.fit`. They need pandas.
"""
# ruff: noqa: E402

from typing import NoReturn

from jaxds.report.frames import optional

optional("pandas", "jaxds.compat")

from jaxds.compat.dawid_skene import DawidSkene, OneCoinDawidSkene
from jaxds.compat.glad import GLAD
from jaxds.compat.kos import KOS
from jaxds.compat.mace import MACE
from jaxds.compat.majority import MajorityVote
from jaxds.compat.metrics import (
    accuracy_on_aggregates,
    alpha_krippendorff,
    consistency,
    uncertainty,
)
from jaxds.compat.mmsr import MMSR
from jaxds.compat.pairwise import BradleyTerry, NoisyBradleyTerry
from jaxds.compat.skills import GoldMajorityVote, Wawa, ZeroBasedSkill

__all__ = [
    "GLAD",
    "KOS",
    "MACE",
    "MMSR",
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
_LEFT_OUT = {
    "texts": ("ROVER", "TextHRRASA", "TextRASA", "TextSummarization"),
    "embeddings": ("ClosestToAverage", "HRRASA", "RASA"),
    "images": ("SegmentationEM", "SegmentationMajorityVote", "SegmentationRASA"),
    "lists of labels (but see jaxds.fit_questions)": ("BinaryRelevance",),
}


def __getattr__(name: str) -> NoReturn:
    for kind, names in _LEFT_OUT.items():
        if name in names:  # an import would put its own words in the place of an AttributeError's
            raise ImportError(
                f"jaxds.compat leaves out {name}, like all of crowd-kit's classes for {kind}. "
                "Keep importing it from crowdkit.aggregation."
            )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
