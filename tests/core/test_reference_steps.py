"""Each fast kernel takes the step that its estimator's file writes out on dense arrays."""

import jax
import numpy as np
import pytest
from oracle import crowd, dense, gap, ragged

import jaxds
from jaxds._numerics import arrays
from jaxds._numerics.backend import jit, on_jax, on_numpy_alone, xp
from jaxds.estimators import bwa, ebcc, em, kl
from jaxds.estimators.recipes import run_grades, run_one_coin
from jaxds.estimators.source import Source
from jaxds.estimators.spa import successive_projection
from jaxds.kernels.expectation import tile
from jaxds.kernels.projection import find_corners
from jaxds.model.crowd import expected_counts, implied_params

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
EVEN, _, START = crowd(tasks=60, workers=7)
# Even tasks without weights take the product kernel in JAX, and ragged ones the logarithmic one.
on_both_layouts = pytest.mark.parametrize("data", [EVEN, ragged()], ids=["even", "ragged"])


@pytest.fixture(params=[on_numpy_alone, on_jax])
def backend(request):
    return request.param


def one_hot(data):
    answers = np.zeros(data.shape)
    np.add.at(answers, (data.task, data.worker, data.answer), 1)
    return answers


@on_both_layouts
def test_em(data, backend):
    with backend():
        found = jaxds.fit_em(data, START, smoothing=2.0, target=START, unroll=1).params
        general = expected_counts(data, None, None, xp.log(START.confusion), START.prior)[1]
    pseudo = jax.tree.map(lambda x: 2 * x, START)
    assert gap(found, em.dense_em_step(START, one_hot(data), pseudo)) < 1e-10
    assert gap(general, em.e_step(START, one_hot(data))) < 1e-10


@pytest.fixture(params=[0, 2], ids=["dense", "sparse"])
def kernel(request, monkeypatch):
    for name in ("_DENSE_IN_NUMPY", "_DENSE_IN_JAX"):
        monkeypatch.setattr(arrays, name, request.param)
    jax.clear_caches()  # the choice is made while tracing


def symmetric(moments, field):
    upper = dense(moments, field)
    return upper + upper.transpose(2, 3, 0, 1)


def test_kl(backend, kernel):
    with backend():
        moments = jaxds.cooccurrence(ragged())
        found = jaxds.fit_kl(moments, START, smoothing=2.0, target=START, unroll=1).params
    pseudo = jax.tree.map(lambda x: 2 * x, START)
    assert gap(found, kl.dense_kl_step(START, symmetric(moments, "balanced"), pseudo)) < 1e-10


def test_successive_projection(backend, kernel):
    moments = jaxds.cooccurrence(EVEN, np.random.default_rng(0).uniform(0.5, 1, len(EVEN)))
    with backend():
        moments = jax.tree.map(np.asarray, moments)
        corners = jit(find_corners)(moments, moments.counts, 0.0).counts
    for found, tables in zip(corners, symmetric(moments, "counts"), strict=True):
        tables = tables.reshape(3, -1)
        expected = successive_projection(tables[:, tables.any(axis=0)])
        # Pure columns tie in length, so the order of the picks is free.
        picks = [np.asarray(x).T.round(9).tolist() for x in (found / found.sum(axis=0), expected)]
        np.testing.assert_allclose(*map(sorted, picks), atol=1e-8)


def one_coin_step(params, answers):
    counts, tasks = em.e_step(params, answers)
    right = (np.einsum("mkk->m", counts) / counts.sum(axis=(1, 2)))[:, None, None]
    return jaxds.Params(np.where(np.eye(3), right, (1 - right) / 2), tasks / tasks.sum())


@on_both_layouts
def test_one_coin(data, backend):
    with backend():
        found = implied_params(run_one_coin(Source(data), smoothing=0.0, tol=1e-12).crowd, data)
    assert gap(found, one_coin_step(found, one_hot(data))) < 1e-9
    assert gap(START, one_coin_step(START, one_hot(data))) > 0.01


def ebcc_step(fit, answers):
    """An E-step under the geometric means of the Dirichlet posteriors."""
    confusion, subtypes, classes = (np.exp(ebcc._expected_log(x)) for x, _ in ebcc._dirichlets(fit))
    return em.e_step(jaxds.Params(confusion, (classes * subtypes.T).ravel()), answers)


def test_ebcc(backend):
    data = ragged()
    start = ebcc.start_subtypes(data, jaxds.vote(data), ebcc.draw(data, 4, 0))
    start = jax.tree.map(np.asarray, start)
    with backend():
        found = ebcc.advance(data, tile(data), start, steps=1)[0]
    assert gap(found.counts, ebcc_step(start, one_hot(data))) < 1e-10


def bwa_step(means, answers, error):
    """One step on `means`, z as (task, class). `answers` is y as (task, worker, class)."""
    answered = answers.sum(axis=2, keepdims=True)
    squares = np.sum(answered * (means[:, None] - answers) ** 2, axis=0)
    precision = (bwa.PRIOR_LABELS + answered.sum(axis=0)) / (bwa.PRIOR_LABELS * error + squares)
    weighted = means.mean(axis=0) + np.sum(precision * answers, axis=1)
    return weighted / (1 + np.sum(precision * answered, axis=1))


def test_bwa(backend):
    answers, shares = one_hot(EVEN), np.asarray(jaxds.vote(EVEN))
    error = np.sum(answers.sum(axis=1) * (1 - shares), axis=0) / len(EVEN) * 4 * (1 - 1 / 3)
    with backend():
        found = bwa._fit(EVEN, 0.0, 1).params[0]
    np.testing.assert_allclose(found, bwa_step(shares, answers, error), atol=1e-5)


def test_ordinal(backend):
    with backend():
        found = implied_params(run_grades(Source(EVEN)).crowd, EVEN)
    counts, tasks = em.e_step(found, one_hot(EVEN))
    crowd = np.einsum("nmj,nk->jk", one_hot(EVEN), jaxds.vote(EVEN)) + 1 / 9
    counts = counts + 4 * crowd / crowd.sum()
    # At the maximum of a log-linear model, each feature has the mean that was observed.
    distance = np.subtract.outer(np.arange(3), np.arange(3))
    residuals = counts - found.confusion * counts.sum(axis=1, keepdims=True)
    for feature in (distance, np.abs(distance), distance**2):
        assert np.abs(np.sum(residuals * feature, axis=(1, 2))).max() < 1e-2
    np.testing.assert_allclose(found.prior, (tasks + 1) / (tasks + 1).sum(), atol=1e-4)
