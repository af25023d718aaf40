"""The core on any crowd: its likelihood, its fit by either criterion, and their derivatives."""

from dataclasses import dataclass, replace
from itertools import product

import jax
import jax.numpy as jnp
import models
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from models import case

import jaxds
from jaxds import Crowd, parts
from jaxds._numerics.backend import on_numpy

SLOW = pytest.mark.slow


def test_the_likelihood_is_the_sum_over_every_class_of_every_task():
    data, _, true, _ = case("regression", tasks=3, workers=4, depth=3)
    confusion, priors = true.answers.confusion(), np.exp(true.truth.log_prob(data))
    joint = np.zeros((3, 3, 3))
    for truth in map(np.array, product(range(3), repeat=3)):
        answers = confusion[data.worker, data.answer, truth[data.task]].prod()
        joint[tuple(truth)] = answers * priors[np.arange(3), truth].prod()
    per_task = jaxds.log_likelihood(true, data, per_task=True)
    np.testing.assert_allclose(
        [per_task.sum(), jaxds.log_likelihood(true, data)], np.log(joint.sum())
    )
    np.testing.assert_allclose(jaxds.posterior(true, data)[1], joint.sum(axis=(0, 2)) / joint.sum())
    np.testing.assert_allclose(jaxds.log_likelihood(true, data.select([2])), per_task[2])


def test_simulated_answers_have_the_models_probabilities():
    data, truth, true, _ = case("drift", tasks=20_000)
    odds = true.answers.skill[data.worker]
    odds = odds + true.answers.trend[data.worker] * data.label_covariates["time"]
    right, chance = data.answer == truth[data.task], np.asarray(jax.nn.sigmoid(odds))
    for part in np.array_split(np.argsort(odds), 5):
        assert right[part].mean() == pytest.approx(chance[part].mean(), abs=0.01)
    np.testing.assert_array_equal(data.worker, models.design(tasks=20_000).worker)


def test_a_crowd_with_matrices_needs_no_design_and_others_say_that_they_do():
    key, (_, _, true, _) = jax.random.key(0), case("mace")
    assert jaxds.simulate(key, true, 50, 3)[0].describe().startswith("150 labels, 50 tasks")
    with pytest.raises(jaxds.InputError, match="like=data"):
        jaxds.simulate(key, case("drift")[2], 50)


@pytest.mark.parametrize("criterion", ["likelihood", "pairs"])
@pytest.mark.parametrize("solver", [None, pytest.param("optax", marks=SLOW)])
def test_full_matrices_as_a_crowd_give_the_papers_two_fits(criterion, solver):
    data = case("mace")[0]
    start, target = jaxds.from_vote(data), jaxds.from_vote(data, smoothing=50.0)
    crowd = Crowd(
        parts.Matrices.of(data)._replace(pseudo=3 * target.confusion),
        parts.Shares.of(data)._replace(pseudo=3 * target.prior),
    )
    if criterion == "pairs":
        expected = jaxds.fit_kl(jaxds.cooccurrence(data), start, smoothing=3.0, target=target)
    else:
        expected = jaxds.fit_em(data, start, smoothing=3.0, target=target)
    found = jaxds.fit_crowd(data, crowd, criterion=criterion, solver=solver)
    assert found.converged
    np.testing.assert_allclose(found.params.answers.confusion(), expected.params[0], atol=1e-7)
    np.testing.assert_allclose(found.params.truth.shares, expected.params.prior, atol=1e-7)


@pytest.mark.parametrize("name", ["OneCoin", "MACE", "GLAD", "Grades", "Matrices"])
def test_an_update_ends_where_the_gradient_is_zero(name):
    data = case("mace", classes=4)[0]
    with on_numpy():
        start = Crowd(getattr(parts, name).of(data), parts.Shares.of(data))
        found = jaxds.fit_crowd(data, start)
    assert found.converged

    def objective(answers):
        crowd = found.params._replace(answers=found.params.answers._replace(**answers))
        return jaxds.log_likelihood(crowd, data) + crowd.log_prior()

    held = (*getattr(start.answers, "fixed", ()), "classes")
    free = {name: x for name, x in found.params.answers._asdict().items() if name not in held}
    assert np.abs(ravel_pytree(jax.grad(objective)(free))[0]).max() < 2e-3


@SLOW
@pytest.mark.parametrize(
    ("name", "criterion"),
    [*product(["drift", "glad", "regression", "GLAD"], ["likelihood"]), ("mace", "pairs")],
)
def test_gradients_match_finite_differences(name, criterion):
    data, _, _, start = case(name.lower())
    start = Crowd(getattr(parts, name).of(data)) if name.isupper() else start
    rng = np.random.default_rng(0)

    @jax.jit
    def summary(weights):
        fitted = jaxds.fit_crowd(data, start, *weights, criterion=criterion).params
        return jnp.sin(fitted.answers[0]).sum() + jaxds.posterior(fitted, data)[:9, 0].sum()

    ones = np.ones(len(data)), np.ones(len(data.tasks))
    gradient = jax.grad(summary)(ones)
    for at in range(2):
        step = [1e-3 * rng.normal(size=len(x)) * (at == own) for own, x in enumerate(ones)]
        ends = [
            summary(tuple(x + sign * s for x, s in zip(ones, step, strict=True)))
            for sign in (1, -1)
        ]
        np.testing.assert_allclose(gradient[at] @ step[at], (ends[0] - ends[1]) / 2, rtol=1e-4)


@SLOW
@pytest.mark.parametrize("name", ["drift", "glad", "regression"])
@pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
def test_intervals_cover_the_true_parameters(name, optimised):
    like, covered = models.design(tasks=300, workers=10, depth=8), []
    true, start = models.true_and_start(name, like)

    def informed(crowd):
        """GLAD's eases rest on eight labels each."""
        tested = (
            crowd.answers[0],
            getattr(crowd.answers, "trend", ()),
            getattr(crowd.truth, "weights", ()),
        )
        return ravel_pytree(tested)[0]

    for seed in range(100):
        data, _ = jaxds.simulate(jax.random.key(seed), true, like=like)
        result = jaxds.fit(data, start)
        miss = np.abs(informed(result.crowd) - informed(true))
        covered.append(miss <= 1.96 * informed(result.standard_errors))
    assert 0.9 <= np.mean(covered) <= 0.985, np.mean(covered, axis=0)


@SLOW
@pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
def test_the_standard_errors_of_the_pairs_are_the_scatter_of_their_fits():
    like, crowd = (
        models.design(tasks=600, workers=10, depth=8),
        Crowd(parts.MACE.of(models.design(workers=10))),
    )
    true = models.true_and_start("mace", like)[0]
    draws = [jaxds.simulate(jax.random.key(seed), true, like=like)[0] for seed in range(100)]
    fit = jax.jit(lambda data: jaxds.fit_crowd(data, crowd, criterion="pairs").params)
    scatter = np.std([fit(data).answers.knows for data in draws], axis=0)
    errors = jaxds.fit(draws[0], crowd, criterion="pairs").standard_errors
    assert np.mean(errors.answers.knows / scatter) == pytest.approx(1, abs=0.12)


@SLOW
def test_pooled_workers_learn_their_groups_and_their_spread():
    like, rng = models.design(tasks=2500, workers=60), np.random.default_rng(0)
    like = replace(like, worker_covariates={"team": np.arange(60) % 2})
    means = np.array([1.5, 3.0])[:, None, None] * (np.eye(3) - 1 / 3)
    spread = 0.8
    true = parts.Pooled.of(like, "team")._replace(
        means=means, log_spread=np.log(spread), deviations=rng.normal(size=(60, 3, 3))
    )
    data, _ = jaxds.simulate(jax.random.key(0), Crowd(true), like=like)
    found = jaxds.fit_crowd(data, Crowd(parts.Pooled.of(data, "team")), tol=1e-4).params.answers
    assert float(np.exp(found.log_spread)) == pytest.approx(spread, rel=0.3)
    np.testing.assert_allclose(found.means, means, atol=0.5)  # 3 standard errors


@SLOW
def test_low_rank_beats_full_matrices_on_workers_who_differ_in_one_way():
    like, rng = models.design(tasks=600, workers=60, classes=4), np.random.default_rng(0)
    true = parts.LowRank(2 * np.eye(4), rng.normal(size=(60, 1)), rng.normal(size=(1, 4, 4)))
    data, _ = jaxds.simulate(jax.random.key(0), Crowd(true), like=like)
    low, full = (
        np.abs(
            jaxds.fit_crowd(data, Crowd(x), tol=1e-6).params.answers.confusion() - true.confusion()
        )
        for x in (parts.LowRank.of(data, 1), parts.Matrices.of(data))
    )
    assert low.mean() < 0.7 * full.mean()


@SLOW
def test_the_parts_for_the_truth_recover_what_made_it():
    data, _, true, start = case("regression", tasks=4000)
    priors = np.exp(true.truth.log_prob(data))
    data = replace(data, task_covariates=data.task_covariates | {"squared": priors**2})
    regression = Crowd(start.answers, parts.Regression.of(data, "size"))
    found = jax.jit(lambda: jaxds.fit_crowd(data, regression))().params.truth
    np.testing.assert_allclose([found.intercept, found.weights[0]], true.truth.weights, atol=0.15)
    given = Crowd(start.answers, parts.GivenPrior.of(data, "squared", learnt=True))
    assert jaxds.fit_crowd(data, given).params.truth.trust.item() == pytest.approx(0.5, abs=0.05)


def test_a_given_prior_is_the_cores_task_prior():
    data, _, true, _ = case("regression")
    priors = np.exp(true.truth.log_prob(data))
    data, params = replace(data, task_covariates={"p": priors}), jaxds.from_vote(data)
    crowd = Crowd(parts.Matrices.of(data), parts.GivenPrior.of(data, "p"))
    expected = jaxds.posterior(params, data, task_prior=priors)
    np.testing.assert_allclose(jaxds.posterior(crowd, data), expected, atol=1e-9)


@SLOW
def test_a_dataclass_with_settings_and_functions_fits_in_float32_and_under_vmap():
    @jax.tree_util.register_dataclass
    @dataclass
    class Coins:
        odds: jax.Array
        classes: int
        link: object = jax.nn.sigmoid

        def confusion(self):
            right = self.link(self.odds)[:, None, None]
            return jnp.where(jnp.eye(self.classes), right, (1 - right) / (self.classes - 1))

    data = case("mace")[0]
    expected = jaxds.fit(data, "one-coin", smoothing=0.0).crowd.answers.odds
    with jax.enable_x64(False):
        start = Crowd(Coins(jnp.ones(8), 3))
        odds = jax.vmap(lambda w: jaxds.fit_crowd(data, start, None, w).params.answers.odds)
        found = odds(jnp.ones((2, 400)) * jnp.array([[1.0], [3.0]]))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, [expected, expected], atol=1e-3)


@pytest.mark.parametrize("solver", ["optax", pytest.param(optax.sgd(0.002, 0.985), marks=SLOW)])
def test_minimise_takes_any_pytree(solver):
    def solve(target):
        def loss(x):
            return (x["a"] - target) ** 2 + 1e4 * jnp.sum((x["b"][0] - x["a"] ** 2) ** 2) / x["n"]

        start = {"b": (jnp.zeros(3), "unused"), "a": 0.5, "n": 1000}
        return jaxds.minimise(loss, start, solver=solver, history=True, max_steps=5000)

    found = solve(2.0)
    assert found.converged
    assert found.params["b"][1] == "unused"
    assert found.params["n"] == 1000
    np.testing.assert_allclose(found.params["b"][0], 4, atol=1e-6)
    assert found.history.objective[0] > 1 > 1e-9 > found.history.objective[-1]
    assert jax.grad(lambda x: solve(x).params["b"][0][1])(2.0) == pytest.approx(4, rel=1e-5)


def test_a_log_density_peaks_at_the_fit():
    data = case("mace")[0]
    with on_numpy():
        fitted = jaxds.fit_crowd(data, start := Crowd(parts.MACE.of(data))).params
    density = jaxds.LogDensity(data, start)
    position = density.position(fitted)
    assert len(position) == 8 + 8 * 2 + 2
    assert density(position) == pytest.approx(
        jaxds.log_likelihood(fitted, data) + fitted.log_prior()
    )
    assert np.abs(jax.grad(density)(position)).max() < 1e-6
    draws = density.params(np.stack([position, 2 * position]))
    np.testing.assert_allclose(draws.answers.knows[1], 2 * fitted.answers.knows)


@pytest.mark.parametrize(
    ("name", "change", "criterion", "message"),
    [
        ("drift", lambda x: x, "pairs", "pairs needs confusion matrices, and Drift has no"),
        ("regression", lambda x: x, "pairs", "cannot fit a truth that differs"),
        ("mace", lambda x: x, "triples", "unknown criterion 'triples'"),
        ("mace", lambda x: x.answers, "likelihood", r"goes into Crowd\(answers\)"),
        ("mace", lambda x: Crowd(np.ones(3)), "likelihood", "cannot model the answers"),
        ("mace", lambda x: Crowd(x.answers, x.answers), "likelihood", "cannot model the truth"),
        (
            "mace",
            lambda x: Crowd(models.MACE(*(y[:5] for y in x.answers))),
            "likelihood",
            r"confusion returned the shape \(5, 3, 3\), and these labels need \(8, 3, states\)",
        ),
    ],
)
def test_a_model_that_cannot_be_fitted_says_why(name, change, criterion, message):
    data, _, _, start = case(name)
    for fit in (jaxds.fit_crowd, jaxds.fit):
        with pytest.raises(jaxds.InputError, match=message):
            fit(data, change(start), criterion=criterion)


def test_arguments_of_the_wrong_kind_are_named():
    data = case("mace")[0]
    params, moments = jaxds.from_vote(data), jaxds.cooccurrence(data)
    for call, message in [
        (lambda: jaxds.fit_kl(data, params), r"not Annotations.*jaxds.cooccurrence\(data\)"),
        (lambda: jaxds.spa(data), "expected Moments"),
        (lambda: jaxds.fit_em(moments, params), "expected Annotations, not Moments"),
        (lambda: jaxds.posterior(jaxds.fit_em(data, params), data), "not Solution"),
    ]:
        with pytest.raises(jaxds.InputError, match=message):
            call()
