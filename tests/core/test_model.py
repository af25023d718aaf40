import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
from oracle import annotations, assert_valid, crowd, joint, population, ragged

import jaxds


def test_posterior_likelihood_and_labels_match_plain_products():
    data, params = ragged(), crowd(workers=7, prior=np.array([0.8, 0.15, 0.05]))[2]
    weights, task_weights = np.linspace(0, 2, len(data)), np.linspace(1, 3, 60)
    table = joint(params, data, weights)
    total = table.sum(axis=1)
    np.testing.assert_allclose(jaxds.posterior(params, data, weights), table / total[:, None])
    np.testing.assert_allclose(
        jaxds.log_likelihood(params, data, weights, task_weights), task_weights @ np.log(total)
    )
    table = joint(params, data)
    np.testing.assert_array_equal(jaxds.map_labels(params, data), table.argmax(axis=1))
    np.testing.assert_array_equal(
        jaxds.ml_labels(params, data), (table / params.prior).argmax(axis=1)
    )
    assert (jaxds.map_labels(params, data) != jaxds.ml_labels(params, data)).any()


def test_implied_pairs_are_margins_of_the_full_distribution():
    params = crowd(workers=4, prior=np.array([0.5, 0.3, 0.2]))[2]
    full = population(params)[1].reshape(3, 3, 3, 3)
    np.testing.assert_allclose(jaxds.implied_pairs(params)[1, 3], full.sum(axis=(0, 2)))
    np.testing.assert_allclose(
        jaxds.expected_moments(params, 1.0).table(3, 1), full.sum(axis=(0, 2)).T
    )


def test_vote_shares_and_a_task_without_answers():
    data = annotations([(0, 0, 1), (0, 1, 1), (0, 2, 0), (2, 0, 0)], (3, 3, 2))
    np.testing.assert_allclose(jaxds.vote(data), [[1 / 3, 2 / 3], [0.5, 0.5], [1, 0]])


@pytest.mark.parametrize(
    ("rule", "share"),
    [("share", [1 / 3, 1, 1 / 3, 1, 1 / 3]), ("first", [1, 1, 0, 1, 0]), ("last", [0, 1, 0, 1, 1])],
)
def test_rules_for_repeats(rule, share):
    data = annotations([(1, 0, 0), (1, 1, 1), (1, 0, 1), (0, 0, 0), (1, 0, 1)], (2, 2, 2))
    np.testing.assert_allclose(data.with_repeats(rule).share, share)
    assert data.with_repeats(rule).with_repeats("all").share is None


def test_wrong_shapes_are_refused():
    data, _, params = crowd()
    with pytest.raises(ValueError, match="one weight a label"):
        jaxds.posterior(params, data, np.ones(3))
    with pytest.raises(ValueError, match="8 workers"):
        jaxds.posterior(params._replace(confusion=params.confusion[:2]), data)


def test_names_do_not_enter_the_compilation_key():
    data, _, params = crowd()
    traces = []

    @jax.jit
    def run(data):
        traces.append(1)
        return jaxds.posterior(params, data)

    run(data), run(replace(data, workers=tuple("abcdefgh"), classes=("x", "y", "z")))
    assert len(traces) == 1


def test_simulated_answers_follow_the_parameters():
    data, truth, params = crowd(tasks=30_000, spammers=2, prior=np.array([6.0, 3, 1]))
    assert_valid(params)
    counts = np.zeros((8, 3, 3))
    np.add.at(counts, (data.worker, data.answer, truth[data.task]), 1)
    np.testing.assert_allclose(
        counts / counts.sum(axis=1, keepdims=True), params.confusion, atol=0.045
    )
    np.testing.assert_allclose(np.bincount(truth) / 30_000, [0.6, 0.3, 0.1], atol=0.01)
    assert [np.linalg.matrix_rank(matrix) for matrix in params.confusion] == [3] * 6 + [1] * 2
    assert data.count_repeats() == 0
    np.testing.assert_allclose(np.bincount(data.worker), 15_000, rtol=0.03)


def test_long_tailed_assignment_draws_without_replacement():
    params = crowd(workers=4)[2]
    data, _ = jaxds.simulate(jax.random.key(0), params, 40_000, 2, skew=1.0)
    p = 1 / np.arange(1, 5) / (25 / 12)
    expected = p[:, None] * p / (1 - p[:, None]) * (1 - np.eye(4))
    first, second = np.asarray(data.worker).reshape(-1, 2).T
    found = np.bincount(4 * first + second, minlength=16).reshape(4, 4) / 40_000
    np.testing.assert_allclose(found, expected, atol=0.008)
    assert not found.diagonal().any()
    assert len(jaxds.simulate(jax.random.key(0), params, 10)[0]) == 40


def test_importing_and_fitting_change_no_setting_and_load_no_solver():
    program = """
import sys, jaxds
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
[getattr(jaxds, name) for name in jaxds.__all__]
result = jaxds.fit([(t, w, t % 2) for t in range(4) for w in "abc"], "em")
assert result.probabilities.dtype == "float64"
assert before.items() <= jax.config.values.items() and "jaxopt" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
