"""A user's function as a method, and what `fit` says under a transformation."""

import pickle
from functools import partial

import jax
import numpy as np
import pytest
from oracle import crowd

import jaxds

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
DATA, _, CROWD = crowd()


def em(data, weights=None, task_weights=None, *, rounds=1, smoothing=1.0):
    params = CROWD
    for _ in range(rounds):
        params = jaxds.em_step(params, data, weights, task_weights, smoothing=smoothing)
    return params


def test_a_function_gets_its_options_and_its_result_is_like_any_other(tmp_path):
    result = jaxds.fit(DATA, em, rounds=3, smoothing=2.0, tol=0.1)
    expected = jaxds.posterior(em(DATA, rounds=3, smoothing=2.0), DATA)
    np.testing.assert_allclose(result.probabilities, expected)
    assert (result.method, result.options) == ("own em", {"smoothing": 2.0, "rounds": 3})
    assert "tol has no effect on the method own em" in result.warnings
    result.save(tmp_path / "model")
    np.testing.assert_allclose(jaxds.load(tmp_path / "model").predict(DATA).probabilities, expected)
    assert pickle.loads(pickle.dumps(result)).method == "own em"
    bound = jaxds.fit(DATA, partial(em, rounds=3), smoothing=2.0)
    np.testing.assert_allclose(bound.probabilities, expected)


def test_a_function_may_return_a_solution_or_probabilities():
    result = jaxds.fit(DATA, lambda data, **given: jaxds.Solution(CROWD, False, given["n"], 1), n=7)
    assert (result.converged, result.steps) == (False, 7)
    result, vote = jaxds.fit(DATA, jaxds.vote), jaxds.fit(DATA, "vote")
    np.testing.assert_allclose(result.probabilities, vote.probabilities)
    np.testing.assert_allclose(result.params.confusion, vote.params.confusion)


@pytest.mark.slow
def test_a_function_that_takes_weights_has_an_influence():
    effect = jaxds.influence(lambda params, _: params.prior[0], jaxds.fit(DATA, em, rounds=2))
    expected = jax.grad(lambda weights: em(DATA, weights, rounds=2).prior[0])(np.ones(len(DATA)))
    np.testing.assert_allclose(effect.labels, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "returned NoneType"),
        (np.zeros(300), r"probabilities of shape \(300,\)"),
        (CROWD._replace(confusion=CROWD.confusion.mT), "do not sum to 1"),
        (CROWD._replace(prior=np.full(3, np.nan)), "a prior with entries"),
    ],
)
def test_an_unusable_result_is_named(returned, message):
    with pytest.raises(jaxds.InputError, match=message):
        jaxds.fit(DATA, lambda data: returned)


@pytest.mark.parametrize("method", ["vote", em])
def test_a_misspelt_option_is_refused(method):
    with pytest.raises(TypeError, match="unexpected keyword argument 'round'"):
        jaxds.fit(DATA, method, round=2)


@pytest.mark.parametrize(
    "call",
    [
        lambda: jax.jit(jaxds.fit)(DATA),
        lambda: jax.jit(jaxds.fit)(np.ones((5, 3), int)),
        lambda: jax.grad(lambda x: jaxds.fit(DATA, "em", smoothing=x).params.prior[0])(1.0),
        lambda: jax.grad(lambda x: jaxds.fit(jaxds.soft_labels(x)))(np.ones((5, 3, 2)) / 2),
        lambda: jax.jit(lambda: jaxds.fit(DATA, "vote", backend="jax"))(),
    ],
)
def test_a_transformation_around_fit_is_pointed_to_the_core(call):
    with pytest.raises(jaxds.InputError, match=r"The core can: moments = jaxds\.cooccurrence"):
        call()


def rigid(data, weights=None, task_weights=None):
    """A method whose workers are far worse than EM finds them."""
    found = jaxds.from_vote(data, weights, task_weights)
    return found._replace(confusion=0.5 * found.confusion + 0.5 / 3)


@pytest.mark.parametrize(
    "method", [pytest.param(rigid, marks=pytest.mark.slow), lambda x: rigid(x)]
)
def test_the_intervals_of_a_function_are_of_that_function(method):
    result = jaxds.fit(DATA, method)
    found = jaxds.intervals(result, draws=30).accuracy
    np.testing.assert_allclose(found.estimate, result.params.accuracy)
    assert (found.high < jaxds.fit(DATA, "em").params.accuracy).mean() > 0.5
    assert ((found.standard_error > 0.003) & (found.standard_error < 0.03)).all()


def test_a_function_gets_the_task_prior_that_it_names(tmp_path):
    priors = np.random.default_rng(0).dirichlet(np.ones(3), 300)
    method = lambda data, task_prior: jaxds.posterior(CROWD, data, task_prior=task_prior)  # noqa: E731
    result = jaxds.fit(DATA, method, task_prior=priors)
    np.testing.assert_allclose(result.probabilities, method(DATA, priors))
    result.save(tmp_path / "model")
    assert jaxds.load(tmp_path / "model").options == {"task_prior": True}
