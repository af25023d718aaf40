"""Tell the tasks from the workers where no name does: answers agree within a task."""

from jaxds.errors import InputError
from jaxds.io.read.evidence import WELL, agreement_within
from jaxds.io.read.options import Options
from jaxds.io.read.table import Answers
from jaxds.notes.reading import may_be_swapped, swapped

_WEAK = 0.1  # workers' habits alone make their own answers agree this much


def swap(answers: Answers) -> None:
    """Exchange the tasks and the workers."""
    answers.task, answers.worker = answers.worker, answers.task
    answers.positional = False


def orient(answers: Answers, options: Options, keep: str, turn: str, named: bool = False) -> bool:
    """Exchange tasks and workers if the data clearly says so, and tell whether it did.

    `keep` and `turn` are the flags for either reading. `named` says that names favour this one.
    """
    own = agreement_within(answers.task, answers.label, options.missing)
    if own.good:
        return False
    rival = agreement_within(answers.worker, answers.label, options.missing)
    # Most jobs have more tasks than workers, so the shape is evidence too.
    flat = len(answers.worker.values) > len(answers.task.values)
    likely = flat and not named
    # A tall table is doubted only at chance: many constant workers look much like this.
    clear = rival.dwarfs(own) and (flat or not own.real or own.alpha < rival.alpha / 10)
    strong = rival.good or (likely and rival.alpha > _WEAK)
    hinted = likely and rival.alpha > max(2 * rival.error, 3 * own.alpha, WELL)  # in a tiny table
    if own.error >= 1 or not (hinted or (clear and strong)):
        return False
    if likely and rival.real and rival.alpha > 2 * _WEAK:
        swap(answers)
        answers.notes.append(swapped(keep))
        return True
    doubt = may_be_swapped(own.alpha, rival.alpha, keep, turn)
    if named or not rival.real or (not flat and own.alpha > 2 * own.error):
        answers.warnings.append(doubt)
        return False
    raise InputError(f"{answers.source}: {doubt}")
