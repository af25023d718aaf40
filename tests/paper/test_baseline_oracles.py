"""Each baseline against a dense NumPy version of its formulas, or on exact moments."""

from dataclasses import replace
from itertools import combinations, product

import jax
import numpy as np
import pytest
from fits import quiet_fit
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

import jaxds
from jaxds.baselines.minimax_entropy import minimax_entropy
from jaxds.baselines.spectral_em import assign_groups, spectral_start
from jaxds.baselines.triple_admm import count_triples, fit_triples

SIGNED = ("kos", "ghosh-svd", "eigen-ratio")


def labels_of(matrix, classes):
    """A matrix of tasks by workers, with -1 for no answer."""
    task, worker = np.nonzero(matrix >= 0)
    columns = (x.astype(np.int32) for x in (task, worker, matrix[task, worker]))
    return jaxds.Annotations(*columns, None, *map(range, (*matrix.shape, classes)))


def crowd(classes, seed=0, tasks=60, workers=7):
    """Unequal workers with unequal loads, on a pattern that does not depend on the seed."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=(tasks, 1))
    right = rng.random((tasks, workers)) < np.linspace(0.8, 0.3, workers)
    matrix = np.where(right, truth, rng.integers(classes, size=(tasks, workers)))
    kept = np.random.default_rng(1).random((tasks, workers)) < np.linspace(0.5, 1, workers)
    return np.where(kept, matrix, -1)


def leading(matrix):
    left, _, right = np.linalg.svd(matrix)
    return left[:, 0], right[0]


def toward_vote(scores, signs):
    return scores * np.sign(scores @ signs.sum(axis=1))


def kos_spectral(signs):
    u, v = leading(signs - signs.mean(axis=0))
    return u if np.sum(v[v >= 0] ** 2) >= 0.5 else -u


def kos_messages(signs):
    tasks, workers = signs.shape
    trust = np.ones_like(signs)
    for _ in range(10):
        opinion = (signs * trust) @ (1 - np.eye(workers))
        trust = (1 - np.eye(tasks)) @ (signs * opinion)
    return np.sum(signs * trust, axis=1)


def ghosh(signs):
    return toward_vote(leading(signs)[0], signs)


def ghosh_balanced(signs):
    return toward_vote(leading(signs / np.linalg.norm(signs, axis=0))[0], signs)


def eigen_ratio(signs):
    common = np.abs(signs).T @ np.abs(signs)
    weights = leading(signs.T @ signs / (common + 1e-8))[0] / leading(1.0 * (common > 0))[0]
    return toward_vote(signs @ weights, signs)


@pytest.mark.parametrize(
    ("method", "paper", "classes", "oracle"),
    [
        ("kos", True, 2, kos_spectral),
        ("kos", True, 3, kos_spectral),
        ("kos", False, 2, kos_messages),
        ("kos", False, 3, kos_messages),
        ("ghosh-svd", True, 2, ghosh),
        ("ghosh-svd", False, 2, ghosh_balanced),
        ("eigen-ratio", True, 2, eigen_ratio),
    ],
)
def test_signed_methods_give_the_labels_of_their_dense_formulas(method, paper, classes, oracle):
    for seed in range(10):
        matrix = crowd(classes, seed)
        signs = [np.where(matrix > c, 1.0, -1.0) * (matrix >= 0) for c in range(classes - 1)]
        below = [oracle(threshold) < 0 for threshold in signs]
        expected = np.argmax([*below, np.ones(len(matrix), bool)], axis=0)
        result = quiet_fit(labels_of(matrix, classes), method, paper=paper)
        np.testing.assert_array_equal(result.positions, expected)
        assert result.converged
        assert 1 / classes < result.confidence.min() <= result.confidence.max() < 0.9


@pytest.mark.parametrize("method", SIGNED)
def test_groups_that_share_no_task_are_solved_separately(method):
    parts = crowd(2, 0), crowd(2, 1)
    nothing = np.full_like(parts[0], -1)
    both = labels_of(np.block([[parts[0], nothing], [nothing, parts[1]]]), 2)
    apart = [quiet_fit(labels_of(part, 2), method).positions for part in parts]
    np.testing.assert_array_equal(quiet_fit(both, method).positions, np.concatenate(apart))


def test_message_passing_leaves_a_lone_answer_as_it_is():
    answers = np.array([[0], [1], [2], [1]])
    np.testing.assert_array_equal(quiet_fit(labels_of(answers, 3), "kos").positions, answers[:, 0])


@pytest.fixture(scope="module")
def exact():
    """Labels whose frequencies are exactly the model's: every outcome of four-sided dice."""
    quarters = np.array(
        [
            [[3, 1, 0], [1, 2, 1], [0, 1, 3]],
            [[2, 0, 1], [1, 4, 0], [1, 0, 3]],
            [[3, 1, 1], [0, 3, 1], [1, 0, 2]],
            [[2, 1, 0], [1, 3, 1], [1, 0, 3]],
        ]
    )
    rows = [
        row
        for truth in (0, 1, 2, 2)
        for row in product(*(np.repeat(range(3), matrix[:, truth]) for matrix in quarters))
    ]
    return labels_of(np.array(rows), 3), quarters / 4, np.array([0.25, 0.25, 0.5])


@pytest.mark.parametrize("symmetric", [True, False])
def test_the_spectral_start_recovers_exact_moments(exact, symmetric):
    data, confusion, prior = exact
    found, rank = spectral_start(data, assign_groups(data, False), jax.random.key(0), symmetric)
    assert rank == 3
    np.testing.assert_allclose(found.confusion, confusion, atol=1e-5)
    np.testing.assert_allclose(found.prior, prior, atol=1e-9)


def test_groups_are_assigned_by_name_or_by_load():
    data = jaxds.read([(0, "w10", "a"), (0, "w9", "b"), (0, "w2", "a"), (1, "w9", "a")])
    by_name, by_load = (
        dict(zip(data.workers, assign_groups(data, x), strict=True)) for x in (0, 1)
    )
    assert by_name == {"w2": 0, "w9": 1, "w10": 2}
    assert by_load == {"w9": 0, "w2": 1, "w10": 2}


@pytest.mark.parametrize("paper", [True, False])
def test_tensor_admm_recovers_exact_moments(exact, paper):
    data, confusion, prior = exact
    result = quiet_fit(data, "tensor-admm", paper=paper, tol=0.0, max_steps=3000)
    np.testing.assert_allclose(result.params.confusion, confusion, atol=1e-4)
    np.testing.assert_allclose(result.params.prior, prior, atol=1e-4)


def test_tensor_admm_finds_a_minimum_of_the_dense_loss_on_sparse_labels():
    matrix = crowd(3)
    matrix[:30, 0] = matrix[30:, 1] = -1  # these two never meet
    tables = {}
    for team in (team for size in (1, 2, 3) for team in combinations(range(7), size)):
        if len(joint := matrix[(matrix[:, team] >= 0).all(axis=1)][:, team]):
            tables[team] = np.zeros((3,) * len(team))
            np.add.at(tables[team], tuple(joint.T), 1 / len(joint))

    def loss(confusion, prior):
        total = 0.0
        for team, table in tables.items():
            model = prior
            for worker in team:
                model = model[..., None, :] * confusion[worker]
            total += np.sum((table - model.sum(axis=-1)) ** 2) / 2
        return total

    data = labels_of(matrix, 3)
    fit = fit_triples(count_triples(data), jaxds.from_vote(data), 1e-12, 2000)
    confusion, prior = map(np.asarray, fit.params)
    assert fit.converged
    assert fit.loss == pytest.approx(least := loss(confusion, prior), rel=1e-10)
    for worker, answer, truth in np.ndindex(confusion.shape):
        moved = confusion.copy()
        moved[worker, :, truth] += 1e-3 * (np.eye(3)[answer] - moved[worker, :, truth])
        assert loss(moved, prior) > least - 1e-8
    assert all(loss(confusion, prior + 1e-3 * (corner - prior)) > least for corner in np.eye(3))


def test_minimax_entropy_follows_a_generic_optimiser():
    data = labels_of(crowd(3), 3)
    tasks, workers, classes = data.shape
    said, alpha = np.eye(classes)[data.answer][:, :, None], 0.25 * classes**2
    penalty = np.repeat([alpha, alpha * tasks / workers], [workers, tasks])[:, None, None]

    def logs(flat):
        scores = flat.reshape(-1, classes, classes)
        return log_softmax(scores[data.worker] + scores[workers + data.task], axis=1)

    def objective(flat, beliefs):
        scores, weight = flat.reshape(-1, classes, classes), beliefs[data.task][:, None, :]
        slope = penalty * scores
        for owner in (data.worker, workers + data.task):
            np.subtract.at(slope, owner, weight * (said - np.exp(logs(flat))))
        return np.sum(penalty * scores**2) / 2 - np.sum(weight * said * logs(flat)), slope.ravel()

    by_task = np.eye(tasks)[data.task].T
    beliefs = by_task @ said[:, :, 0] / by_task.sum(axis=1, keepdims=True)
    flat = np.zeros((workers + tasks) * classes**2)
    for _ in range(3):
        flat = minimize(objective, flat, beliefs, "L-BFGS-B", jac=True, tol=1e-13).x
        beliefs = softmax(by_task @ np.sum(said * logs(flat), axis=1), axis=1)
    np.testing.assert_allclose(minimax_entropy(data, 0.25, 0.0, 3).params, beliefs, atol=1e-4)


@pytest.mark.parametrize("method", [*SIGNED, "spectral-em", "tensor-admm", "minimax-entropy"])
def test_repeats_that_share_a_vote_and_the_order_of_rows_change_nothing(method):
    data = labels_of(crowd(2), 2)
    again = np.flatnonzero(data.worker == 6)
    rows = np.random.default_rng(0).permutation([*range(len(data)), *again, *again])
    columns = {name: getattr(data, name)[rows] for name in ("task", "worker", "answer")}
    repeated = quiet_fit(replace(data, **columns).with_repeats("share"), method)
    np.testing.assert_allclose(
        repeated.probabilities, quiet_fit(data, method).probabilities, atol=1e-6
    )


@pytest.mark.parametrize(
    ("method", "matrix", "classes", "reason"),
    [
        ("ghosh-svd", crowd(3), 3, "two classes"),
        ("eigen-ratio", crowd(3), 3, "two classes"),
        ("spectral-em", crowd(3)[:, -2:], 3, "three workers"),
        ("spectral-em", crowd(3), 41, "more than 40 classes"),
        ("tensor-admm", crowd(3), 41, "more than 40 classes"),
        ("sym-nmf", crowd(3), 41, "more than 40 classes"),
        ("minimax-entropy", crowd(3), 41, "more than 40 classes"),
        ("tensor-admm", np.zeros((1, 5000), int), 2, "5,000 labels each"),
    ],
)
def test_data_that_a_method_cannot_take_is_refused(method, matrix, classes, reason):
    with pytest.raises(jaxds.NotApplicableError, match=reason):
        quiet_fit(labels_of(matrix, classes), method)


@pytest.mark.parametrize("method", ["eigen-ratio", "tensor-admm", "minimax-entropy"])
def test_what_cannot_fit_in_memory_is_refused(method, monkeypatch):
    monkeypatch.setattr("jaxds._numerics.machine.memory_limit", lambda: 1000)
    with pytest.raises(jaxds.TooLargeError, match="of memory"):
        quiet_fit(labels_of(crowd(2), 2), method)
