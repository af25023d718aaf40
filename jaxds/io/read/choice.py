"""Rank the readings that were proposed, and check the one that is taken."""

from collections.abc import Iterable, Sequence

from jaxds.errors import SHOWN_COLUMNS, flag, listing
from jaxds.io.read.advice import ALL_QUESTIONS, SeveralQuestions, Unclear, as_flags, hesitate
from jaxds.io.read.evidence import WEAK, WELL, Score
from jaxds.io.read.reading import Reading

FEW = 3  # readings that are shown


def rank(readings: Iterable[Reading]) -> list[Reading]:
    """The best first. Of those that seem to read the same answers, only the earliest."""
    distinct: dict[Score, Reading] = {}
    for reading in readings:
        distinct.setdefault(reading.score, reading)
    return sorted(distinct.values(), key=lambda reading: -reading.score.merit)


def clearly_first(ranked: Sequence[Reading]) -> bool:
    """Whether workers agree in the first reading, and surely less in the next."""
    first, *next_best = (reading.score.agreement for reading in ranked[:2])
    return first.real and all(first.above(other) or not other.real for other in next_best)


def ask(questions: Sequence[Reading]) -> SeveralQuestions:
    """The refusal for several questions."""
    names = [x.question or str(x.table.names[x.cells[0]]) for x in questions]
    # A question of a long table needs no more than its name, and its tasks are then checked.
    short = questions[0].layout == "long" and not questions[0].table.steps
    choices = [{"label": x.keywords()["label"][0]} if short else x.keywords() for x in questions]
    cause = (
        f"{questions[0].table.source} holds several questions: {listing(names, SHOWN_COLUMNS)}. "
        f"Choose one with {flag('label', 'NAME')}, or {ALL_QUESTIONS}."
    )
    return SeveralQuestions(cause, dict(zip(names, choices, strict=True)))


def check(reading: Reading, rivals: Iterable[Reading]) -> Reading:
    """Take a rival that is clearly meant, or else tell of a flaw and of the rivals without it.

    The rivals are not looked at while workers agree well and seldom repeat themselves.
    """
    score = reading.score
    sound = (score.agreement.good or score.agreement.alpha > 0.35) and not score.repeated
    better = [] if sound else rank(rival for rival in rivals if _is_better(rival, reading))[:FEW]
    if meant := [rival for rival in better if _is_meant(rival, reading)]:
        note = (
            "Took other tasks than the names or the shape suggest, since the answers to them agree "
            f"far better. To undo that, use {as_flags(reading.keywords())}."
        )
        return meant[0].on(reading.table.noting(note))
    if not better and _could_be_turned(reading):
        raise Unclear(
            f"{reading.table.source}: nothing says which are the tasks and which the workers, and "
            "the answers agree both ways.",
            [reading.turned().keywords(), reading.keywords()],
        )
    if sound:
        return reading
    if score.many_repeats and (better or score.itself.by_chance):
        flaw = (
            f"In {score.repeats:.0%} of the answers a worker answers a task again, so different "
            "tasks or workers may have one name."
        )
    elif score.agreement.by_chance and not (score.abstains or score.scale):
        flaw = (
            f"Workers agree no more than by chance (alpha {score.agreement.alpha:.2f}), so the "
            "tasks, the workers or the labels may be read from the wrong place."
        )
    elif better and not score.repeated:
        little = f"Workers agree little (alpha {score.agreement.alpha:.2f})"
        flaw = little if score.meetings else "No task has two workers"
        flaw += " in this reading, unlike in another."
    else:
        return reading
    refuse = bool(better) and _is_as_likely(better[0], reading)
    choices = [x.keywords() for x in better + [reading] * refuse]
    return reading.on(hesitate(reading.table, flaw, choices, refuse=refuse))


def _could_be_turned(reading: Reading) -> bool:
    """Whether a guess gives far more workers than tasks, and the other way round is close."""
    table, score = reading.table, reading.score
    workers = table.column(reading.worker[0]).values if reading.layout == "long" else reading.worker
    guessed = not (reading.named or table.layout == "long") and reading.layout in ("long", "wide")
    if (
        not guessed
        or len(workers) < 2 * score.tasks
        or _overrules(turned := reading.turned(), reading)
    ):
        return False
    return turned.score.agreement.real and turned.score.agreement.alpha > score.agreement.alpha / 4


def _is_better(rival: Reading, reading: Reading) -> bool:
    """Whether a rival is free of what is wrong with the reading."""
    new, old = rival.score, reading.score
    after, before = new.agreement, old.agreement
    turned = _is_turned(rival, reading)
    repeats = new.repeated and new.repeated_pairs > old.repeated_pairs / 10
    if not new.meetings or (repeats and not turned):
        return False
    if not old.meetings:  # one worker is a job too, if the user says so
        return rival.cells == reading.cells and not _overrules(rival, reading)
    if old.repeated and rival.cells == reading.cells and not turned:
        return not old.has_rounds(new)
    # Most jobs have more tasks than workers, so the shape is evidence too.
    taller = new.tasks > old.tasks
    if taller and turned and (before.by_chance or not reading.named):
        hinted = after.alpha > max(2 * after.error, 3 * before.alpha, WELL)  # in a tiny table
        return hinted or (after.far_above(before) and (after.alpha > WEAK or before.by_chance))
    # Otherwise only chance is doubted: constant workers look much like a turned table.
    poor = taller or not before.real or before.alpha < after.alpha / 10
    if rival.layout == "counts":  # read as answers, counts agree less than by chance
        return not before.real and after.alpha > max(before.alpha + before.error, 0)
    return poor and after.far_above(before) and before.error < 1 and after.good


def _is_meant(rival: Reading, reading: Reading) -> bool:
    """Whether a better rival only groups the same answers anew, and leaves no doubt."""
    old, after = reading.score, rival.score.agreement
    if _overrules(rival, reading):
        return False
    if _is_turned(rival, reading):
        taller = rival.score.tasks > old.tasks
        return after.real and after.alpha > 2 * WEAK and taller and not reading.named
    if (rival.layout, rival.worker, rival.label) != (reading.layout, reading.worker, reading.label):
        return False
    before = old.itself if old.repeated and old.meetings else old.agreement
    clear = after.above(before) or after.above(old.agreement) or not old.meetings
    clear |= after.alpha > max(WELL, 3 * before.alpha) or (old.repeated and before.by_chance)
    return clear and after.alpha > 2 * max(before.alpha, after.error)


def _is_as_likely(rival: Reading, reading: Reading) -> bool:
    """Whether a rival is so strong that a guess should not stand."""
    old, new = reading.score, rival.score
    if _overrules(rival, reading) or not new.agreement.real:
        return False
    if _is_turned(rival, reading):
        weak = new.tasks > old.tasks or old.agreement.alpha <= 2 * old.agreement.error
        return weak and not reading.named
    return rival.cells != reading.cells or rival.layout != reading.layout


def _is_turned(rival: Reading, reading: Reading) -> bool:
    return (rival.task, rival.worker) == (reading.worker, reading.task)


def _overrules(rival: Reading, reading: Reading) -> bool:
    """Whether a rival differs in something that the user said."""
    given = reading.options.keywords().keys() & {"layout", "task", "worker", "label"}
    differs = any(getattr(rival, name) != getattr(reading, name) for name in given)
    return differs or ("layout" in given and _is_turned(rival, reading))
