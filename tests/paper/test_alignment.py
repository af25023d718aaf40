"""MultiSPA with the paper's settings: one order of the classes, and the authors' rule."""

import numpy as np
import pytest

import jaxds
from experiments import synthetic
from experiments.crowds import ask
from experiments.measures import label_error, match_classes
from jaxds._numerics.backend import on_numpy_alone
from jaxds.estimators.alignment import agreement, agreement_product, align

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")


def uniform_crowd(seed, workers, classes):
    """Two perfect workers among others whose columns are uniform on the simplex."""
    rng = np.random.default_rng(seed)
    confusion = rng.dirichlet(np.ones(classes), (workers, classes)).mT
    confusion[:2] = np.eye(classes)
    return jaxds.Params(confusion, rng.dirichlet(np.full(classes, 3)))


@pytest.mark.parametrize(
    ("workers", "classes"),
    [(12, 3), *(pytest.param(*x, marks=pytest.mark.slow) for x in [(5, 3), (25, 2), (12, 7)])],
)
def test_exact_moments_give_all_workers_one_order(workers, classes):
    for seed in range(20):
        actual = uniform_crowd(seed, workers, classes)
        found = jaxds.spa(jaxds.expected_moments(actual), paper=True)
        assert match_classes(found.confusion, actual.confusion)[1] < 1e-10


def test_groups_that_share_no_task_are_named_apart():
    rng = np.random.default_rng(0)
    actual = uniform_crowd(0, 16, 3)
    actual.confusion[:] = 0.3 * np.eye(3) + 0.7 * actual.confusion
    actual.confusion[[3, 12]] = np.roll(actual.confusion[[3, 12]], 1, axis=1)
    shuffled = np.stack([rng.permutation(3) for _ in range(16)])
    columns = np.take_along_axis(actual.confusion, shuffled[:, None], axis=2)
    team = np.arange(16) // 8
    with on_numpy_alone():
        tables = jaxds.implied_pairs(actual) * (team[:, None] == team)[..., None, None]
        order = align(jaxds.Moments.from_dense(tables), columns, columns.mT)
    np.testing.assert_array_equal(order, shuffled.argsort(axis=1))


def test_the_sparse_product_is_that_of_the_dense_matrix():
    rng = np.random.default_rng(0)
    columns, rows = uniform_crowd(0, 6, 3).confusion, rng.random((6, 3, 3))
    data, _ = ask(rng, columns, 30, np.argwhere(rng.random((30, 6)) < 0.3).T)
    with on_numpy_alone():
        moments = jaxds.cooccurrence(data)
        expected = np.einsum("mlpq,lqk->mpk", agreement(columns, moments.to_dense()), rows)
        np.testing.assert_allclose(agreement_product(moments, columns)(rows), expected, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["case 1", "case 2"])
def test_aligning_by_the_pairs_is_nearly_as_good_as_by_the_truth(case):
    errors = []
    for seed in range(5):
        actual, data, truth = synthetic.draw(case, 0.2, 10_000, seed)
        fits = synthetic.multispa(data, actual)
        for params in fits["spa"], fits["spa, matched"]:
            order, _ = match_classes(params.confusion, actual.confusion)
            errors.append(label_error(jaxds.posterior(params, data)[:, order], truth))
    assert np.mean(errors[::2]) < np.mean(errors[1::2]) + 3


@pytest.mark.slow
def test_eq_10_runs_as_written_where_the_authors_rule_leaves_too_few():
    rng = np.random.default_rng(0)
    actual = uniform_crowd(0, 5, 3).confusion
    result = jaxds.fit(
        ask(rng, actual, 20_000, np.indices((20_000, 5)).reshape(2, -1))[0], "spa", paper=True
    )
    assert any("SPA used every table" in note for note in result.notes)
    order, mse = match_classes(result.params.confusion, actual)
    assert mse < 0.02
    for found, own in zip(result.params.confusion, actual, strict=True):
        np.testing.assert_array_equal(match_classes(found[None], own[None])[0], order)
