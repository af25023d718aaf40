"""Symmetric NMF with imputed co-occurrences."""

import ast
import inspect
from importlib import import_module

import jax
import numpy as np
import pytest
from oracle import annotations, assert_valid, crowd, gap

import jaxds
from experiments.measures import match_classes

nmf = import_module("jaxds.baselines.sym_nmf")


def half_observed(seed, workers=24, classes=3):
    """Exact tables of half of the pairs. Each worker has a zero a column, and none is perfect."""
    rng = np.random.default_rng(seed)
    confusion = rng.dirichlet(np.ones(classes), (workers, classes)).mT + np.eye(classes)
    absent = (np.arange(classes) + rng.integers(1, classes, (workers, 1, classes))) % classes
    np.put_along_axis(confusion, absent, 0, axis=1)
    actual = jaxds.Params(confusion / confusion.sum(1, keepdims=True), rng.dirichlet([8] * classes))
    pairs = np.transpose(np.triu_indices(workers, 1))
    first, second = rng.permutation(pairs)[: len(pairs) // 2].T
    tables = np.zeros((workers, workers, classes, classes))
    tables[first, second] = 1e12 * jaxds.implied_pairs(actual)[first, second]
    return actual, tables


@pytest.mark.parametrize("paper", [False, True])
def test_exact_moments_with_half_of_the_pairs_missing_give_the_model(paper):
    for seed in range(5):
        actual, tables = half_observed(seed)
        start = jaxds.Params(np.tile(np.eye(3) / 2 + 1 / 6, (24, 1, 1)), np.full(3, 1 / 3))
        found = jaxds.sym_nmf(jaxds.Moments.from_dense(tables), start, paper=paper)
        assert found.converged
        assert gap(found.params, actual) < 1e-5


@pytest.mark.slow
def test_a_few_wrong_tables_do_little_harm_under_jit():
    actual, tables = half_observed(0)
    first, second = np.argwhere(tables.any(axis=(2, 3)))[::30].T
    tables[first, second] = 1e12 * np.eye(3)[::-1] / 3
    found = jax.jit(jaxds.sym_nmf)(jaxds.Moments.from_dense(tables)).params
    assert match_classes(found.confusion, actual.confusion)[1] < 1e-4


def imputation_step(factors, pairs):
    """`pairs` is (worker, partner, answer, partner's answer), with zeros where it is missing."""
    misfit = pairs - np.einsum("mik,ljk->mlij", factors, factors)
    weight = pairs.any(axis=(2, 3)) / np.sqrt(np.sum(misfit**2, axis=(2, 3)) + nmf.SOFTENING**2)
    pull = np.einsum("ml,mlij,ljk->mik", weight, misfit, factors)
    return nmf._move(factors, pull, np.einsum("ml,ljk,ljh->mkh", weight, factors, factors))


def test_the_sparse_step_is_the_dense_one():
    data, _, start = crowd(tasks=12, depth=3)
    moments = jaxds.cooccurrence(data)
    first, second, _ = moments.observed_tables()
    counts = np.asarray(moments.to_dense())
    pairs, factors = counts / counts.sum(axis=(2, 3), keepdims=True).clip(1), start.confusion / 2
    found, _ = jax.jit(nmf.impute)(
        factors, first, second, pairs[first, second], np.ones(len(first))
    )
    np.testing.assert_allclose(found, imputation_step(factors, pairs), atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [1, 3])
@pytest.mark.parametrize("rows", [[(0, 0, 0), (1, 1, 0)], [(0, 0, 0), (0, 1, 0), (1, 2, 0)]])
def test_workers_without_partners_get_valid_matrices(rows, classes):
    assert_valid(jaxds.sym_nmf(jaxds.cooccurrence(annotations(rows, (3, 4, classes)))).params)


def test_it_is_written_with_public_names_only():
    imports = [
        x for x in ast.walk(ast.parse(inspect.getsource(nmf))) if isinstance(x, ast.ImportFrom)
    ]
    names = {name.name for x in imports if x.module.startswith("jaxds") for name in x.names}
    assert "cooccurrence" in names
    assert names <= set(jaxds.__all__)


def test_too_many_tables_are_refused(monkeypatch):
    monkeypatch.setattr(nmf, "MAX_ENTRIES", 28 * 9 - 1)
    with pytest.raises(jaxds.NotApplicableError, match="28 pairs of workers"):
        jaxds.fit(crowd()[0], "sym-nmf")
