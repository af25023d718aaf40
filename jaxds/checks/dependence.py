"""Pairs of workers who agree more than independent workers would, and the copies among them.

A fit to all labels cannot be the judge: it takes a group of copies for the truth and calls them
perfect. So each group of suspects keeps only one label on each task, which makes the labels
independent again. A model fitted to those says how often each pair should agree.

The pairs are held in sparse matrices, so the search adds little to a report.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import rel_entr

from jaxds._numerics.backend import tree_map, xp
from jaxds.checks.design import SORTED, assignment_effect
from jaxds.checks.sampling import sample, with_merged_classes
from jaxds.data import Annotations, first_answers, remembered, response_index, unnamed
from jaxds.errors import count, listing
from jaxds.kernels.expectation import label_statistics, tile
from jaxds.model.likelihood import posterior, tally
from jaxds.model.params import Params, normalise
from jaxds.solve.fixed_point import regularised, unrolled

MIN_SHARED = 20  # on fewer tasks even identical answers prove little
MIN_GAP = 0.1  # easy and hard batches of tasks make smaller gaps in honest crowds
_LEVEL = 0.01  # the chance of any false pair, if the fitted model is the true one
_NEAR_COPY = 0.85  # pairs with a Cohen's kappa above this are suspects before any fit
_LOOSE_COPIES = 0.75, 0.65, 0.55  # and above these, if they do most of their work together
_PANEL = 200  # tasks that such a pair must share
_SUSPICIOUS = 1.0  # a gap times the root of its tasks; this is two standard errors or more
_LEAST_INDEPENDENT = 3  # with fewer independent workers, two copies and two experts look the same
_ROUNDS = 3  # of fitting and testing; a third seldom changes the suspects
_EM_STEPS = 29  # expected agreement settles to well within `MIN_GAP` by then
_PSEUDO = 0.5  # labels added to each confusion column, so that no answer is impossible
_SLAB = 2**20  # numbers in the widest intermediate array
_COPIED = 0.8  # the share of a pair's answers that must be copied. Related models reach 0.7
_SHOWN = 12  # names in a group of copies, and groups
_IDENTICAL = 0.99  # agreement
_BLOCK = 0.25  # the share of all votes from which a dependent group can mislead a fit


class Dependence(NamedTuple):
    """The first five fields have one entry a dependent pair, the largest gap first."""

    first: np.ndarray  # positions in `data.workers`
    second: np.ndarray
    shared: np.ndarray  # tasks that both answered
    agreement: np.ndarray  # the share of those with the same answer
    expected: np.ndarray  # that share, were the two independent
    tested: int  # pairs that share at least `MIN_SHARED` tasks
    effective_workers: float  # exact copies count as one, partial ones as more
    groups: list[np.ndarray]  # workers linked by dependent pairs, the largest group first
    independent: np.ndarray  # (labels,) a mask that leaves each group one label a task
    identical: np.ndarray  # (2, pairs) who do most of their work together and never disagree


class _Pairs(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    shared: np.ndarray
    agreement: np.ndarray
    chance: np.ndarray  # the agreement of two who answer as often as these, but blindly

    def where(self, kept: np.ndarray) -> "_Pairs":
        return _Pairs(*(column[kept] for column in self))


def dependent_pairs(data: Annotations) -> Dependence:
    """Find copied answers, or judges built on one model. It needs no fit and no truth.

    A pair is listed if it shares `MIN_SHARED` tasks and its agreement exceeds the expected one by
    `MIN_GAP`, and by more than chance explains among so many pairs. Of a worker's repeated
    answers to a task, the first that counts is used.
    """
    rows = first_answers(data)
    pairs, tested = _above_chance(data, rows)
    suspects = _first_suspects(data, pairs)
    expected, listed = pairs.agreement, np.zeros(len(suspects), bool)
    for _ in range(_ROUNDS if len(suspects) else 0):
        group = link(len(data.workers), *pairs.where(suspects)[:2])
        if len(np.unique(group[np.asarray(data.worker)[rows]])) < _LEAST_INDEPENDENT:
            group = np.arange(len(group))
        expected, evidence = _expect(with_merged_classes(data), rows, pairs, group)
        gap = pairs.agreement - expected
        listed = (gap >= MIN_GAP) & _unlikely(evidence, pairs.agreement, expected, tested)
        before, suspects = suspects, listed | _most_suspect(pairs, gap * np.sqrt(evidence))
        if np.array_equal(before, suspects):
            break
    order = np.flatnonzero(listed)[np.argsort((expected - pairs.agreement)[listed], kind="stable")]
    same = pairs.where((pairs.agreement == 1) & (pairs.shared >= _busier(data, pairs) / 2))
    identical = np.stack([same.first, same.second])
    return _summarise(data, rows, pairs.where(order), expected[order], tested, identical)


def linked_groups(workers: int, first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """The groups of workers that these pairs link, the largest first."""
    group = link(workers, first, second)
    groups = (np.flatnonzero(group == number) for number in np.unique(group[first]))
    return sorted(groups, key=len, reverse=True)


def _busier(data: Annotations, pairs: _Pairs) -> np.ndarray:
    """The number of labels of the busier worker of each pair."""
    return np.maximum(data.load[pairs.first], data.load[pairs.second])


def _first_suspects(data: Annotations, pairs: _Pairs) -> np.ndarray:
    """Near copies, and the looser groups of a panel that enough other workers can judge."""
    kappa = (pairs.agreement - pairs.chance) / (1 - pairs.chance)
    together = pairs.shared >= np.maximum(_PANEL, _busier(data, pairs) / 2)
    suspects = kappa >= _NEAR_COPY
    for least in _LOOSE_COPIES if together.any() else ():
        linked = together & (kappa >= least)
        group = link(len(data.workers), *pairs.where(linked)[:2])
        ends = np.sort([group[pairs.first], group[pairs.second]], axis=0)[:, together]
        neighbours = np.unique(ends[:, ends[0] != ends[1]], axis=1)
        judged = np.bincount(neighbours.ravel(), minlength=len(group)) >= _LEAST_INDEPENDENT
        suspects |= linked & judged[group[pairs.first]]
    return suspects


def _summarise(
    data: Annotations,
    rows: np.ndarray,
    pairs: _Pairs,
    expected: np.ndarray,
    tested: int,
    identical: np.ndarray,
) -> Dependence:
    workers = len(data.workers)
    # The share of answers that would have to be copied stands for the correlation in Kish's
    # formula: g workers with correlation r are worth g / (1 + (g - 1) r).
    copied = (pairs.agreement - expected) / (1 - expected)
    correlations = sum(np.bincount(end, copied, workers) for end in (pairs.first, pairs.second))
    active = np.bincount(np.asarray(data.worker)[rows], minlength=workers) > 0
    effective = float(np.sum(active / (1 + correlations)))

    group, groups = link(workers, *pairs[:2]), linked_groups(workers, *pairs[:2])
    independent = np.zeros(len(data), bool)
    independent[one_label_a_group(data, rows, group)] = True
    return Dependence(*pairs[:4], expected, tested, effective, groups, independent, identical)


def _above_chance(data: Annotations, rows: np.ndarray) -> tuple[_Pairs, int]:
    """The pairs that agree clearly more than blind workers, and how many could be tested."""
    tasks, workers, classes = data.shape
    task, worker, answer = (np.asarray(x)[rows] for x in (data.task, data.worker, data.answer))
    habits = np.bincount(response_index(worker, answer, classes), minlength=workers * classes)
    habits = habits.reshape(workers, classes)
    load = habits.sum(axis=1)
    busy, theirs = np.flatnonzero(load >= MIN_SHARED), load[worker] >= MIN_SHARED
    habits, worker = habits[busy] / load[busy, None], np.searchsorted(busy, worker[theirs])
    task, answer, workers = task[theirs].astype(np.int64), answer[theirs], max(len(busy), 1)

    # One product gives both counts: shared tasks in the high 32 bits, agreements in the low.
    places = np.tile(worker, 2), np.concatenate([task, tasks + task * classes + answer])
    marks = np.repeat([2**16, 1], len(task))
    left = sparse.csr_array((marks, places), (workers, tasks * (1 + classes)), dtype=np.int64)
    right = left.T.tocsr()
    batches, tested, step = [], 0, max(1, _SLAB // workers)
    for start in range(0, workers, step):
        product = (left[start : start + step] @ right).tocoo()
        kept = (product.data >= MIN_SHARED << 32) & (product.row + start < product.col)
        first, second = product.row[kept] + start, product.col[kept]
        shared, agreed = np.divmod(product.data[kept], 2**32)
        chance = np.zeros(len(first))
        for habit in habits.T:
            chance += habit[first] * habit[second]
        pairs = _Pairs(busy[first], busy[second], shared, agreed / shared, chance)
        tested += len(shared)
        batches.append(pairs.where(_unlikely(shared, pairs.agreement, chance, tested)))
    pairs = _Pairs(*map(np.concatenate, zip(*batches, strict=True)))
    return pairs.where(_unlikely(pairs.shared, pairs.agreement, pairs.chance, tested)), tested


def _unlikely(
    tasks: np.ndarray, observed: np.ndarray, expected: np.ndarray, tests: int
) -> np.ndarray:
    """Chernoff's bound on the binomial's upper tail, with Bonferroni's correction."""
    divergence = rel_entr(observed, expected) + rel_entr(1 - observed, np.maximum(1 - expected, 0))
    return (observed > expected) & (tasks * divergence > np.log(max(tests, 1) / _LEVEL))


def _most_suspect(pairs: _Pairs, excess: np.ndarray) -> np.ndarray:
    """Pairs that are each other's largest excess. A fit that includes a pair hides most of it."""
    largest = np.full(pairs.second.max() + 1, _SUSPICIOUS)
    for end in (pairs.first, pairs.second):
        np.maximum.at(largest, end, excess)
    return (excess == largest[pairs.first]) & (excess == largest[pairs.second])


def link(workers: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the groups that these pairs link. Any other worker is a group alone."""
    graph = sparse.csr_array((np.ones(len(first), bool), (first, second)), (workers, workers))
    return connected_components(graph, directed=False)[1]


def one_label_a_group(data: Annotations, rows: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Keep one label of each group on each task, drawn at random with a fixed seed."""
    rows = np.random.default_rng(0).permutation(rows)
    row_group = group[np.asarray(data.worker)[rows]]
    alone = np.bincount(group)[row_group] == 1
    keys = np.asarray(data.task, np.int64)[rows[~alone]] * len(group) + row_group[~alone]
    kept = np.zeros(len(data), bool)
    kept[rows[alone]] = kept[rows[~alone][np.unique(keys, return_index=True)[1]]] = True
    return np.flatnonzero(kept)


def _expect(
    data: Annotations, rows: np.ndarray, pairs: _Pairs, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's agreement under independence, and how many tasks that comparison is worth."""
    active, worker = np.unique(data.worker, return_inverse=True)  # a sample lacks most of a crowd
    first, second = np.searchsorted(active, pairs[:2])
    (tasks, _, classes), workers, task = data.shape, len(active), np.asarray(data.task)
    data, group = unnamed((tasks, workers, classes), task, worker, data.answer), group[active]
    kept = one_label_a_group(data, rows, group)
    confusion, beliefs = _fit(data, rows, kept, group)
    seen = sparse.csr_array((np.ones(len(rows)), (worker[rows], task[rows])), (workers, tasks))
    load = np.diff(seen.indptr)

    paired, (a, b) = np.unique([first, second], return_inverse=True)
    left, right, expected = seen[paired], seen[paired].T.tocsr(), np.zeros(len(a))
    for k in range(classes):
        left.data = beliefs[left.indices, k]
        shared = left @ right  # how many of each pair's own tasks are of this class
        shared.sort_indices()
        alike = np.einsum("pi,pi->p", confusion[first, :, k], confusion[second, :, k])
        expected += alike * shared[a, b]
    # A worker in a group is known from fewer labels, which adds to the noise.
    noise = 1 / np.bincount(worker[kept], minlength=workers).clip(1) - 1 / load.clip(1)
    evidence = 1 / (1 / pairs.shared + noise[first] + noise[second])
    return expected / pairs.shared, evidence


def _fit(
    data: Annotations, rows: np.ndarray, kept: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Confusion matrices and posteriors by EM on the kept labels, from a vote of the groups."""
    tasks, _, classes = data.shape
    task, answer = np.asarray(data.task), np.asarray(data.answer)
    places = task[rows], group[np.asarray(data.worker)[rows]]
    size = sparse.csr_array((np.ones(len(rows)), places), (tasks, group.max() + 1))[places]
    votes = sparse.coo_array((1 / size, (task[rows], answer[rows])), (tasks, classes))
    # A hard vote flatters the workers, so an unfinished fit errs toward expecting agreement.
    votes = votes.toarray()
    beliefs = np.isclose(votes, votes.max(axis=1, keepdims=True))
    beliefs = beliefs / beliefs.sum(axis=1, keepdims=True)

    labels = unnamed(data.shape, task[kept], data.worker[kept], answer[kept])
    counts = Params(tally(labels, beliefs), beliefs.sum(axis=0))
    pooled = counts.confusion.sum(axis=0) + _PSEUDO / classes
    pseudo = Params(_PSEUDO * pooled / pooled.sum(axis=0), xp.full(classes, _PSEUDO))
    counts, pseudo = tree_map(lambda x: x.astype(np.float32), (counts, pseudo))  # precise enough
    statistics = label_statistics(labels, tile(labels), None, None, np.float32)
    start = normalise(tree_map(xp.add, counts, pseudo))
    params = unrolled(regularised(statistics, pseudo), start, _EM_STEPS, None).params
    return np.asarray(params.confusion), np.asarray(posterior(params, labels))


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
    may_mislead: bool  # whether a large group is dependent, and yet keeps most of its weight


@remembered
def find_copies(data: Annotations) -> Copies:
    """Search the `sample` of a job. The fit and the report name the same copies."""
    data = sample(data)
    dependence, workers = dependent_pairs(data), len(data.workers)
    copied = (dependence.agreement - dependence.expected) / (1 - dependence.expected)
    near = copied > _COPIED
    if near.any() and assignment_effect(data) > SORTED:
        near &= dependence.agreement == 1  # the expected agreement is unreliable on such jobs
    first, second, shared, agreement, expected = (x[near] for x in dependence[:5])
    tasks = copied[near] * shared
    load = data.load.clip(1)
    # Kish's design effect, in which the one with less work of its own takes more of the discount.
    repeated = sum(
        np.bincount(worker, 2 * tasks * load[other] / (load[worker] + load[other]), workers)
        for worker, other in ((first, second), (second, first))
    )
    weights = 1 / (1 + repeated / load)
    warnings = []
    for group in linked_groups(workers, first, second):
        nearly = "nearly " * bool(agreement[np.isin(first, group)].min() < _IDENTICAL)
        warnings.append(
            f"workers {_names(data, group)} give {nearly}identical answers: not independent. These "
            f"{len(group)} count as {weights[group].sum():.1f}. Keep one, or find out who copies"
        )
    is_named = np.isin(dependence.identical, [first, second]).all(axis=0)
    if (perfect := dependence.identical[:, ~is_named]).size:
        warnings.append(
            f"workers {_names(data, np.unique(perfect))} never once disagree with a partner: they "
            "may be copies, and then their agreement says nothing of their accuracy. Check their "
            "source"
        )
    if len(warnings) > _SHOWN:
        warnings[_SHOWN:] = [f"{count(len(warnings) - _SHOWN, 'more group')} of copies"]
    votes = weights * data.load
    blocks = [x for x in dependence.groups if votes[x].sum() > _BLOCK * votes.sum()]
    if blocks := [x for x in blocks if weights[x].sum() > 1.5]:
        warnings.append(
            f"workers {_names(data, blocks[0])} agree more than independent workers would. Either "
            "they share mistakes, or the others do and outvote them. Labels alone cannot tell "
            "which, so the labels and the accuracies may be wrong. Give known answers (--gold)"
        )
    pairs, groups = (first, second, shared, agreement, expected), link(workers, first, second)
    return Copies(*pairs, weights, groups, warnings, bool(blocks))


def _names(data: Annotations, group: np.ndarray) -> str:
    names = (data.workers[at] for at in group.tolist())
    return listing(sorted(names, key=lambda name: (len(str(name)), str(name))), _SHOWN)
