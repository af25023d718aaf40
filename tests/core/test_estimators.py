import jax
import numpy as np
import optax
import pytest
from oracle import annotations, assert_valid, crowd, dense, em_step, gap, population, ragged

import jaxds
from jaxds.estimators import kl
from jaxds.kernels import expectation
from jaxds.moments import tables as blocks
from jaxds.solve import SOLVERS


def with_perfect(perfect, seed, workers=7, classes=3):
    """Perfect workers among ordinary ones, a spammer and one who is always one class off."""
    prior = np.random.default_rng(seed).dirichlet(np.full(classes, 4))
    confusion = crowd(seed, workers=workers, classes=classes, spammers=1)[2].confusion.copy()
    confusion[:perfect] = np.eye(classes)
    confusion[-2] = np.roll(confusion[-2], 1, axis=0)
    return jaxds.Params(confusion, prior)


@pytest.mark.parametrize("classes", [2, 3, 7])
@pytest.mark.parametrize("seed", range(3))
def test_spa_is_exact_with_perfect_workers(classes, seed):
    params = with_perfect(2, seed, classes=classes)
    assert gap(jaxds.spa(jaxds.expected_moments(params)), params) < 1e-8
    params = with_perfect(1, seed, classes=classes)
    found = jaxds.spa(jaxds.expected_moments(params))
    assert np.abs(found.confusion - params.confusion)[1:].max() < 1e-8


def test_spa_is_exact_on_counts_of_the_enumerated_population():
    params = with_perfect(2, 0)
    data, chance = population(params)
    assert gap(jaxds.spa(jaxds.cooccurrence(data, None, chance), smoothing=0.0), params) < 1e-8


def scattered():
    """No answer gives a class away, but each rules one out.

    The rows, over their sums, are the orders of (0.8, 0.2, 0). Their hexagon holds the simplex's
    inscribed circle, which is sufficient scattering, and each half of the workers has them all.
    """
    eye = np.eye(3)
    confusion = [
        a * eye + (1 - a) * np.roll(eye, shift, 0) for a in (0.8, 0.75) for shift in (1, 2)
    ]
    return jaxds.Params(np.array(confusion), np.array([0.4, 0.33, 0.27]))


@pytest.mark.parametrize("solver", SOLVERS)
def test_unregularised_kl_recovers_what_spa_cannot(solver):
    moments = jaxds.expected_moments(scattered())
    start = jaxds.spa(moments)
    assert gap(start, scattered()) > 0.05
    assert (
        gap(jaxds.fit_kl(moments, start, solver=solver, smoothing=0.0).params, scattered()) < 1e-3
    )


@pytest.mark.parametrize("weighting", kl.WEIGHTINGS)
@pytest.mark.parametrize("workers", [8, 60], ids=["dense", "sparse"])
def test_kl_stops_at_a_stationary_point_of_its_criterion(weighting, workers):
    data, _, target = crowd(workers=workers, tasks=200)
    moments = jaxds.cooccurrence(data)
    table = dense(moments, "balanced" if weighting == "label" else "counts")
    if weighting == "pair":
        table /= np.maximum(table.sum(axis=(1, 3), keepdims=True), 1)

    def criterion(logits):
        a, d = jax.nn.softmax(logits[0], axis=1), jax.nn.softmax(logits[1])
        fit = (table * jax.numpy.log(jax.numpy.einsum("mik,k,ljk->milj", a, d, a))).sum()
        return fit + 3 * (
            (target.confusion * jax.numpy.log(a)).sum() + target.prior @ jax.numpy.log(d)
        )

    found = jaxds.fit_kl(moments, target, weighting=weighting, smoothing=3.0, target=target)
    assert found.converged
    assert gap(jax.jit(jax.grad(criterion))([np.log(x) for x in found.params]), (0, 0)) < 1e-7


@pytest.mark.slow
def test_any_optax_optimiser_reaches_the_same_solution():
    moments = jaxds.cooccurrence(crowd()[0])
    start = jaxds.spa(moments)
    reference = jaxds.fit_kl(moments, start).params
    for solver in (
        "mirror",
        optax.sgd(0.5, momentum=0.8),
        optax.adam(optax.exponential_decay(0.05, 100, 0.7)),
    ):
        found = jaxds.fit_kl(moments, start, solver=solver, tol=1e-7)
        assert found.converged
        assert gap(found.params, reference) < 1e-4


def test_a_fit_says_when_it_has_not_converged():
    data, _, params = crowd()
    moments = jaxds.cooccurrence(data)
    for found in (
        jaxds.fit_kl(moments, params, max_steps=3),
        jaxds.fit_em(data, params, max_steps=3),
    ):
        assert (bool(found.converged), int(found.steps)) == (False, 3)
    exploded = jaxds.fit_kl(moments, params, solver=optax.sgd(np.inf))
    assert not exploded.converged
    assert_valid(exploded.params)


@pytest.mark.parametrize("layout", ["whole", "split", "blocks", "traced"])
def test_em_steps_match_numpy(layout, monkeypatch):
    data = crowd(tasks=60, workers=7)[0] if layout == "whole" else ragged(1)
    if layout == "blocks":
        monkeypatch.setattr(expectation.arrays, "step_floats", lambda: 60)
        assert len(expectation.tile(data).task) > 1
    expected = start = crowd(workers=7)[2]
    weights = np.linspace(0.5, 1.5, len(data)), np.linspace(2, 1, 60)
    for _ in range(3):
        expected = em_step(expected, data, *weights)

    def run(data):
        return jaxds.fit_em(data, start, *weights, smoothing=0.0, unroll=3).params

    assert gap((jax.jit(run) if layout == "traced" else run)(data), expected) < 1e-9


def test_em_recovers_the_population_that_pairs_leave_open():
    params = crowd(workers=4, prior=np.array([0.5, 0.3, 0.2]))[2]
    data, chance = population(params)
    found = jaxds.fit_em(data, jaxds.from_vote(data, None, chance), None, chance, smoothing=0.0)
    assert found.converged
    assert gap(found.params, params) < 1e-8


def test_ranks_of_the_pairs_tables():
    moments = jaxds.cooccurrence(crowd(tasks=25)[0])
    rank = np.linalg.matrix_rank(dense(moments).transpose(0, 2, 1, 3))
    rank = rank[moments.cells.first // 3, moments.cells.second // 3]
    assert set(rank) == {1, 2, 3}
    block = jax.jit(blocks.number_tables)(moments)
    np.testing.assert_array_equal(jax.jit(blocks.above_rank_one)(moments, block), rank > 1)
    np.testing.assert_array_equal(jax.jit(blocks.full_rank)(moments, block), rank == 3)


def test_the_alternating_schedule_improves_the_papers_criterion():
    moments = jaxds.cooccurrence(crowd()[0])
    table = dense(moments)
    table /= np.maximum(table.sum(axis=(1, 3), keepdims=True), 1)
    params, values = jaxds.spa(moments), []
    for _ in range(4):
        values.append((table * np.log(jaxds.implied_pairs(params)).transpose(0, 2, 1, 3)).sum())
        params = jaxds.fit_kl(moments, params, paper=True, solver="mirror", unroll=1).params
    assert (np.diff(values) > 0).all()


@pytest.mark.parametrize(
    "rows",
    [[(0, 0, 0), (1, 1, 1)], [(0, 0, 0), (0, 1, 0), (1, 2, 1)]],
    ids=["no pairs", "one pair"],
)
@pytest.mark.parametrize("paper", [False, True])
def test_every_worker_gets_a_valid_matrix(rows, paper):
    data = annotations(rows, (3, 4, 3))
    moments = jaxds.cooccurrence(data)
    start = jaxds.spa(moments, paper=paper)
    assert_valid(start)
    assert_valid(jaxds.fit_kl(moments, start, paper=paper).params)
    assert_valid(jaxds.fit_em(data, start, paper=paper).params)


def test_the_core_follows_float32_inputs():
    data = crowd()[0]
    weights = np.ones(len(data), np.float32)
    moments = jaxds.cooccurrence(data, weights)
    start = jaxds.spa(moments)
    fits = jaxds.fit_kl(moments, start), jaxds.fit_em(data, start, weights)
    assert all(fit.converged for fit in fits)
    arrays = [start, [(fit.params, jaxds.posterior(fit.params, data)) for fit in fits]]
    assert {array.dtype.name for array in jax.tree.leaves(arrays)} == {"float32"}
