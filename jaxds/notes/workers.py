"""The warnings about workers."""

from collections.abc import Hashable, Sequence

from jaxds.notes import note
from jaxds.notes.phrases import count, listing

SHOWN_COPIES = 12  # names in a group of copies, and groups
_IDENTICAL = 0.99  # agreement
_FLAGS = {
    "constant": "found constant, giving one answer only whatever the task",
    "uninformative": "found uninformative, with answers that say next to nothing about the "
    "true class",
    "worse_than_chance": "found worse than chance, as if some classes were swapped",
    "too_few_labels": "with too few labels to judge (under {}), whose accuracy is a rough guess",
    "other_camp": "form a second camp. Two camps of workers each agree among themselves but not "
    "with the other, as when one colludes or follows other instructions. Labels alone cannot tell "
    "which is right, but known answers can (--gold). The fit leaves out",
}
_STOP = "Give them no more tasks, and see --leave-out-flagged"
_ADVICE = {
    "constant": _STOP,
    "uninformative": _STOP,
    "worse_than_chance": "Check their instructions",
}


@note
def flagged_workers(flag: str, names: Sequence[Hashable], workers: int, least_labels: int) -> str:
    finding = _FLAGS[flag].format(least_labels)
    advice = f". {_ADVICE[flag]}" if flag in _ADVICE else ""
    return f"{len(names):,} of {count(workers, 'worker')} {finding}: {listing(names)}{advice}"


@note
def copies(names: Sequence[Hashable], agreement: float, votes: float) -> str:
    nearly = "nearly " if agreement < _IDENTICAL else ""
    return (
        f"workers {listing(names, SHOWN_COPIES)} give {nearly}identical answers: not independent. "
        f"These {len(names)} count as {votes:.1f}. Keep one, or find out who copies"
    )


@note
def never_disagree(names: Sequence[Hashable]) -> str:
    return (
        f"workers {listing(names, SHOWN_COPIES)} never once disagree with a partner: they may be "
        "copies, and then their agreement says nothing of their accuracy. Check their source"
    )


@note
def more_copies(groups: int) -> str:
    return f"{count(groups, 'more group')} of copies"
