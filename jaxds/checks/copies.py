"""Workers who copy each other, and how much each one's vote should then weigh."""

from typing import NamedTuple

import numpy as np

from jaxds.checks.dependence import dependent_pairs, link, linked_groups
from jaxds.checks.design import SORTED, assignment_effect
from jaxds.checks.sampling import sample
from jaxds.data import Annotations, remembered
from jaxds.phrases import count, listing

_COPIED = 0.8  # the share of a pair's answers that must be copied. Related models reach 0.7
_SHOWN = 12  # names in a group of copies, and groups
_IDENTICAL = 0.99  # agreement


class Copies(NamedTuple):
    """The dependent pairs that are near copies, as in `Dependence`, and what follows from them."""

    first: np.ndarray
    second: np.ndarray
    shared: np.ndarray
    agreement: np.ndarray
    expected: np.ndarray
    weights: np.ndarray  # (workers,) a group of exact copies has one vote in all
    group: np.ndarray  # (workers,) a number that the workers of one group share
    warnings: list[str]


@remembered
def find_copies(data: Annotations) -> Copies:
    """Search the `sample` of a job. The fit and the report name the same copies."""
    data = sample(data)
    found, workers = dependent_pairs(data), len(data.workers)
    copied = (found.agreement - found.expected) / (1 - found.expected)
    near = copied > _COPIED
    if near.any() and assignment_effect(data) > SORTED:
        near &= found.agreement == 1  # the fit that gives the expected agreement fails on such jobs
    first, second, shared, agreement, expected = (x[near] for x in found[:5])
    tasks = copied[near] * shared
    load = data.load.clip(1)
    # Kish's design effect, in which the one with less work of its own takes more of the discount.
    repeated = sum(
        np.bincount(own, 2 * tasks * load[other] / (load[own] + load[other]), workers)
        for own, other in ((first, second), (second, first))
    )
    weights = 1 / (1 + repeated / load)
    warnings = []
    for group in linked_groups(workers, first, second):
        nearly = "nearly " * bool(agreement[np.isin(first, group)].min() < _IDENTICAL)
        warnings.append(
            f"workers {_names(data, group)} give {nearly}identical answers: not independent. These "
            f"{len(group)} count as {weights[group].sum():.1f}. Keep one, or find out who copies"
        )
    if (perfect := found.identical[:, ~np.isin(found.identical, [first, second]).all(axis=0)]).size:
        warnings.append(
            f"workers {_names(data, np.unique(perfect))} never once disagree with a partner: they "
            "may be copies, and then their agreement says nothing of their accuracy. Check their "
            "source"
        )
    if len(warnings) > _SHOWN:
        warnings[_SHOWN:] = [f"{count(len(warnings) - _SHOWN, 'more group')} of copies"]
    groups = link(workers, first, second)
    return Copies(first, second, shared, agreement, expected, weights, groups, warnings)


def _names(data: Annotations, group: np.ndarray) -> str:
    names = (data.workers[at] for at in group.tolist())
    return listing(sorted(names, key=lambda name: (len(str(name)), str(name))), _SHOWN)
