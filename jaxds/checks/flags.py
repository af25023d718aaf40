"""Workers whose answers are constant, uninformative or worse than chance, or too few to judge.

Each answer is compared with the posterior that the other workers' answers give its task, so that
no answer counts as evidence for itself.
All of this is NumPy, so it compiles nothing.

With b the other workers' belief about a task, and A the worker's earlier matrix, its answer j has
the probability (1 − ε) (A b)[j] + ε (1 − b[j]) / (K − 1). Here ε is the share of answers that have
turned wrong, and a likelihood-ratio test asks whether it is 0. Poor partners make b vague, so
disagreeing with them is not held against a good worker.
"""

from itertools import compress
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chdtri, softmax

from jaxds._numerics.arrays import count_each
from jaxds.checks.design import sum_within_groups
from jaxds.checks.habits import MIN_LABELS, are_rules, constant_workers
from jaxds.checks.sampling import merged_params, with_merged_classes
from jaxds.data import Annotations, Names, first_answers, response_index
from jaxds.errors import count, listing
from jaxds.model.params import Params
from jaxds.parts.one_coin import is_too_wide

_LEVEL = 0.01  # the chance that a test flags any sound worker, shared out over the workers
# The share of the crowd's skill below which a worker is uninformative. It takes about 16 such
# answers to say as much as an ordinary one.
_NEGLIGIBLE = 0.25
_ASSOCIATION = 0.2  # Cramér's V from which answers say something, even under the wrong names
_ENOUGH, _ENOUGH_EACH = 2**19, 500  # labels in all and a worker; more are sampled for the tests
_CAMP = 0.15  # the share of all labels that a second camp must have given
_CAMP_KAPPA, _CAMP_ERRORS = 0.1, 5.0  # its agreement beyond chance, and in standard errors
_FLOOR = 1e-4  # keeps an unsmoothed fit from ruling a class out on one answer
_STOP = "Give them no more tasks, and see --leave-out-flagged"
_MESSAGES = {
    "constant": "found constant, giving one answer only whatever the task: {}. " + _STOP,
    "uninformative": "found uninformative, with answers that say next to nothing about the true "
    "class: {}. " + _STOP,
    "worse_than_chance": "found worse than chance, as if some classes were swapped: {}. Check "
    "their instructions",
    "too_few_labels": f"with too few labels to judge (under {MIN_LABELS}), whose accuracy is a "
    "rough guess: {}",
    "other_camp": "form a second camp. Two camps of workers each agree among themselves but not "
    "with the other, as when one colludes or follows other instructions. Labels alone cannot tell "
    "which is right, but known answers can (--gold). The fit leaves out: {}",
}
_LEAST_FALL = 0.1  # of accuracy; less is common when the tasks merely get harder
_SHARES = np.linspace(0, 1, 41)  # the values of ε that are tried
_DOUBT = 0.05  # the weight of a uniform distribution in the beliefs, which are too sure


class Flags(NamedTuple):
    """One mask over the workers for each finding. They exclude each other."""

    constant: np.ndarray
    uninformative: np.ndarray
    worse_than_chance: np.ndarray
    too_few_labels: np.ndarray
    other_camp: np.ndarray  # they tell nothing of the fit's classes, but agree with each other


class Record(NamedTuple):
    """Each worker's answers against the others' beliefs about the same tasks."""

    table: np.ndarray  # (workers, answer, believed class)
    sharpness: np.ndarray  # (workers,) the sum of the squared beliefs


def flag_workers(data: Annotations, params: Params, probabilities: np.ndarray) -> Flags:
    """Test every worker. A flag needs evidence, so a worker without one may still be poor."""
    given, data = count_answers(data), thin_for_tests(data)
    if is_too_wide(data):
        params = merged_params(params)
        probabilities = np.asarray(params.prior)[None]
    record = against_others(with_merged_classes(data), params, probabilities)
    return judge_workers(data, given, record, constant_workers(data))


def losing_camp(
    part: Annotations, params: Params, whole: Annotations, gold: np.ndarray | None
) -> np.ndarray:
    """Of two camps, the one that misses more known answers, or else the smaller. Usually nobody."""
    flags = flag_workers(part, params, np.asarray(params.prior)[None])

    def standing(camp: np.ndarray) -> tuple[float, int]:
        rows = camp[whole.worker]
        truth = np.full(rows.sum(), -1) if gold is None else gold[whole.task[rows]]
        return np.sum(truth == whole.answer[rows]) / max(np.sum(truth >= 0), 1), rows.sum()

    camps = flags.other_camp, ~np.any(flags, axis=0)
    return min(camps, key=standing) if flags.other_camp.any() else flags.other_camp


def count_answers(data: Annotations) -> np.ndarray:
    """On how many tasks each worker gave each answer first, (workers, answer)."""
    _, workers, classes = data.shape
    _, worker, answer = _first_answers(data)
    given = count_each(response_index(worker, answer, classes), workers * classes)
    return given.reshape(workers, classes)


def thin_for_tests(data: Annotations) -> Annotations:
    """As many labels as the tests need."""
    return data.thinned(max(_ENOUGH, _ENOUGH_EACH * len(data.workers)))


def judge_workers(
    data: Annotations, given: np.ndarray, record: Record, constant: np.ndarray
) -> Flags:
    """The tests themselves. `data` shows rules and camps, and the rest may be of more tasks."""
    few = given.sum(axis=1) < MIN_LABELS
    if are_rules(data):  # a rule gives one answer by design, and fires where that is right
        nobody = np.zeros_like(few)
        return Flags(nobody, nobody, nobody, few, nobody)
    constant = ~few & (np.count_nonzero(given, axis=1) == 1) & constant
    level = _LEVEL / max(int(np.sum(~few)), 1)
    skill, error = _correlation(record.table) if data.scale else _skill(record)
    margin = -NormalDist().inv_cdf(level) * error
    judged = ~few & ~constant
    worse = judged & (skill < -margin)
    useful = judged & (skill > margin)
    # Lower bounds, because those who pass a test in a weak crowd are the lucky ones.
    proven = (skill - margin)[useful]
    crowd = np.average(proven, weights=given[useful].sum(axis=1)) if useful.any() else -np.inf
    blind = judged & ~worse & ~_associated(record.table, level) & ~_saw_one_class(record.table)
    idle = blind & (skill < _NEGLIGIBLE * crowd) & (skill + margin < crowd)
    # A camp is tested as a whole, so its members need less evidence each.
    camp = blind & useful.any() & (skill < np.sum(skill[useful]) / max(useful.sum(), 1) / 3)
    camp &= camp.any() and _agree_among_themselves(*_shared(data), camp, len(data.classes))
    return Flags(constant, idle & ~camp, worse, few, camp)


def describe_flags(workers: Names, flags: Flags) -> tuple[list[str], list[str]]:
    """Notes and warnings on the flags that some worker has. Having few labels is no fault."""
    notes, warnings = list[str](), list[str]()
    for flag, mask in flags._asdict().items():
        if names := list(compress(workers, mask)):
            finding = _MESSAGES[flag].format(listing(names))
            message = f"{len(names):,} of {count(len(mask), 'worker')} {finding}"
            (notes if flag == "too_few_labels" else warnings).append(message)
    return notes, warnings


def _shared(data: Annotations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`_first_answers` on the tasks that have several."""
    task, worker, answer = _first_answers(data)
    shared = np.bincount(task)[task] > 1
    return task[shared], worker[shared], answer[shared]


def _first_answers(data: Annotations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Task, worker and answer, with one label for each assignment."""
    repeats = data.share is not None or data.repeats == "all"
    rows = first_answers(data) if repeats else slice(None)
    return data.task[rows], data.worker[rows], data.answer[rows]


def _agree_among_themselves(
    task: np.ndarray, worker: np.ndarray, answer: np.ndarray, camp: np.ndarray, classes: int
) -> bool:
    """Whether these workers are many, and agree with each other more than their habits explain."""
    in_camp = camp[worker]
    if in_camp.sum() <= _CAMP * len(in_camp):
        return False
    task, worker, answers = task[in_camp], worker[in_camp], np.eye(classes)[answer[in_camp]]
    surprise = answers - sum_within_groups(answers, worker) / np.bincount(worker)[worker, None]
    products = np.einsum("lk,lk->l", surprise, sum_within_groups(surprise, task) - surprise)
    perfect = np.sum(surprise**2, axis=1) @ (np.bincount(task)[task] - 1)
    noise = _CAMP_ERRORS * np.linalg.norm(np.bincount(task, products))
    return bool(products.sum() > max(_CAMP_KAPPA * perfect, noise))


def against_others(data: Annotations, params: Params, probabilities: np.ndarray) -> Record:
    """The record of some tasks. Those of different tasks add up."""
    (task, worker, answer), confusion = _shared(data), np.asarray(params.confusion)
    workers, classes, _ = confusion.shape
    response, ones = response_index(worker, answer, classes), np.ones(len(task))
    evidence = np.log(confusion.reshape(-1, classes) + _FLOOR)
    task = (np.cumsum(np.bincount(task) > 0) - 1)[task]
    matrix = sparse.coo_array((ones, (task, response)), (task.max(initial=0) + 1, len(evidence)))
    joint = matrix @ evidence + np.log(probabilities.mean(axis=0) + _FLOOR)
    # The floor bounds one answer's evidence, so it can be divided out of the odds again.
    odds = np.exp(joint - joint.max(axis=1, keepdims=True))
    beliefs = odds.take(task, axis=0)
    beliefs *= np.exp(-evidence).take(response, axis=0)
    beliefs /= np.einsum("lk->l", beliefs)[:, None]
    rows = sparse.coo_array((ones, (response, np.arange(len(task)))), (len(evidence), len(task)))
    sharpness = np.bincount(worker, np.einsum("lk,lk->l", beliefs, beliefs), workers)
    return Record((rows @ beliefs).reshape(confusion.shape), sharpness)


def _skill(record: Record) -> tuple[np.ndarray, np.ndarray]:
    """Agreement beyond chance, 1 for the truth and 0 for blind answers, and its standard error.

    The error is that of the same answers shuffled over the worker's tasks, bounded from above.
    """
    table = record.table
    size = np.maximum(table.sum(axis=(1, 2)), 1)
    habit, mix = table.sum(axis=2) / size[:, None], table.sum(axis=1) / size[:, None]
    excess = table.trace(axis1=1, axis2=2) - size * (habit * mix).sum(axis=1)
    possible = record.sharpness - size * (mix**2).sum(axis=1)
    # The largest eigenvalue of the answers' covariance is at most either of these.
    spread = np.minimum(habit.max(axis=1), 2 * (habit * (1 - habit)).max(axis=1))
    # Where the others hardly tell the tasks apart, or the worker does not, there is no test.
    testable = (possible >= 1) & (spread > 1e-9)
    possible = np.where(testable, possible, 1)
    error = np.sqrt(np.abs(spread) * size / np.maximum(size - 1, 1) / possible)
    return excess / possible, np.where(testable, error, np.inf)


def _correlation(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same on a scale, where a biased rater is useful but seldom gives the true point."""
    size, points = np.maximum(table.sum(axis=(1, 2)), 1), np.arange(table.shape[1])
    margins = [table.sum(axis=axis) / size[:, None] for axis in (2, 1)]
    answered, believed = (points - (margin @ points)[:, None] for margin in margins)
    spread = np.sum(margins[0] * answered**2, axis=1) * np.sum(margins[1] * believed**2, axis=1)
    covariance = np.einsum("mak,ma,mk->m", table, answered, believed) / size
    return covariance / np.sqrt(spread + 1e-12), np.where(spread > 1e-9, size**-0.5, np.inf)


def _saw_one_class(table: np.ndarray) -> np.ndarray:
    """Who agrees with the others far more than its answers would on tasks in general.

    Such a worker was given tasks of few classes and got them right, which shows as no skill.
    """
    size = np.maximum(table.sum(axis=(1, 2)), 1)
    by_chance = table.sum(axis=2) @ table.sum(axis=(0, 1)) / max(table.sum(), 1) / size
    return table.trace(axis1=1, axis2=2) / size > (1 + by_chance) / 2


def _associated(table: np.ndarray, level: float) -> np.ndarray:
    """Whose answers clearly depend on the class in any way, by Pearson's test."""
    size = np.maximum(table.sum(axis=(1, 2)), 1)
    expected = table.sum(axis=2, keepdims=True) * table.sum(axis=1, keepdims=True)
    expected /= size[:, None, None]
    statistic = ((table - expected) ** 2 / (expected + _FLOOR)).sum(axis=(1, 2))
    free = max(table.shape[1] - 1, 1)
    return (statistic > chdtri(free**2, level)) & (statistic > _ASSOCIATION**2 * size * free)


def fallen_accuracy(data: Annotations, params: Params, earlier: np.ndarray) -> np.ndarray:
    """The present accuracy of each worker whose accuracy fell, and NaN for the others.

    `earlier` holds their earlier answers as counts, (workers, answer, truth).
    """
    _, workers, classes = data.shape
    data = thin_for_tests(data)
    share = np.ones(len(data)) if data.share is None else data.share
    evidence = share[:, None] * np.log(params.confusion + _FLOOR)[data.worker, data.answer]
    others = sum_within_groups(evidence, data.task) - evidence + np.log(params.prior + _FLOOR)
    beliefs = (1 - _DOUBT) * softmax(others, axis=1) + _DOUBT / classes
    matrices = (earlier + 1 / classes) / (earlier.sum(axis=1, keepdims=True) + 1)
    as_before = np.einsum("lk,lk->l", matrices[data.worker, data.answer], beliefs)
    wrong = (1 - beliefs[np.arange(len(data)), data.answer]) / max(classes - 1, 1)
    fit = np.array(
        [
            np.bincount(data.worker, share * np.log1p(x * (wrong / as_before - 1) + 1e-12), workers)
            for x in _SHARES
        ]
    )
    then, now = earlier.sum(axis=(1, 2)), np.bincount(data.worker, share, workers)
    tested = np.minimum(then, now) >= MIN_LABELS
    # The earlier matrix has an error of its own, which takes its share of the evidence.
    statistic = 2 * fit.max(axis=0) * then / np.maximum(then + now, 1)
    critical = NormalDist().inv_cdf(_LEVEL / max(int(tested.sum()), 1)) ** 2
    before = earlier.trace(axis1=1, axis2=2) / np.maximum(then, 1)
    fall = before * _SHARES[fit.argmax(axis=0)]
    return np.where(tested & (statistic > critical) & (fall >= _LEAST_FALL), before - fall, np.nan)
