"""Crowds whose hidden states are not the answers, and what their labels identify."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest
from jax.flatten_util import ravel_pytree

import jaxds
from jaxds import parts
from tests.core import state_models as models

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
CASES = "random effect", "latent classes", "chain", "numbers"


def drawn(name, seed=0):
    crowd, like = models.case(name)
    data, truth = jaxds.simulate(jax.random.key(seed), crowd, like=like)
    return crowd, data.in_numpy(), np.asarray(truth)


def scores(crowd, fitted, errors):
    if isinstance(part := fitted.answers, models.Probit):  # a loading's sign means nothing
        fitted = fitted._replace(answers=part._replace(loading=abs(part.loading)))
    true, found, error = (ravel_pytree(x)[0] for x in (crowd, fitted, errors))
    return ((found - true) / error)[error > 0]


@pytest.mark.parametrize("name", CASES)
def test_a_users_model_is_recovered_tabled_saved_and_used_again(name, tmp_path):
    crowd, data, truth = drawn(name)
    result = jaxds.fit(data, jax.tree.map(lambda x: 0.7 * x, crowd))
    assert (result.converged, result.warnings) == (True, ())
    z = scores(crowd, result.crowd, result.standard_errors)
    assert np.abs(z).max() < 3.5
    assert 0.3 < np.std(z) < 2
    assert np.corrcoef(result.positions, truth)[0, 1] > 0.6
    assert result.to_polars().height == len(data.tasks)
    assert result.to_polars("workers").height == len(data.workers)
    result.save(tmp_path / "model.jaxds")
    again = jaxds.load(tmp_path / "model.jaxds").predict(data)
    np.testing.assert_allclose(again.probabilities, result.probabilities, atol=1e-9)
    known = {task: result.classes[truth[task]] for task in range(50)}
    assert list(jaxds.fit(data, crowd, gold=known).labels[:50]) == list(known.values())


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_their_intervals_cover(name):
    crowd, like = models.case(name)
    z = []
    for key in jax.random.split(jax.random.key(1), 100):
        data = jaxds.simulate(key, crowd, like=like)[0]
        fitted = jaxds.fit_crowd(data, crowd, tol=1e-6).params
        z.append(scores(crowd, fitted, jaxds.standard_errors(data, fitted)))
    assert np.mean(np.abs(z) < 1.96) > 0.92
    assert np.std(z) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_their_gradients_match_finite_differences(name):
    crowd, data, _ = drawn(name)
    push = np.random.default_rng(0).normal(size=len(data))

    def estimate(h):
        return ravel_pytree(jaxds.fit_crowd(data, crowd, 1 + h * push).params.answers)[0].sum()

    difference = (estimate(1e-4) - estimate(-1e-4)) / 2e-4
    np.testing.assert_allclose(jax.grad(estimate)(0.0), difference, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_they_are_cross_validated_and_have_a_log_density(name):
    crowd, data, _ = drawn(name)
    assert 0.2 < jaxds.cross_validate(data, crowd, folds=2) < 1.6
    density = jaxds.LogDensity(data, crowd=crowd)
    np.testing.assert_allclose(density(density.position(crowd)), jaxds.log_likelihood(crowd, data))


def test_a_chain_matches_the_sum_over_all_paths():
    crowd = models.case("chain")[0]
    data = models.design(7, 3, position="task")
    data = jaxds.simulate(jax.random.key(0), crowd, like=data)[0]
    emitted, moves = np.exp(crowd.evidence(data)), np.exp(crowd.truth.log_transition())
    paths = np.array(list(itertools.product((0, 1), repeat=7)))
    chances = emitted[range(7), paths].prod(1) * moves[paths[:, :-1], paths[:, 1:]].prod(1) / 2
    np.testing.assert_allclose(jaxds.log_likelihood(crowd, data), np.log(chances.sum()))
    np.testing.assert_allclose(jaxds.posterior(crowd, data)[:, 1], chances @ paths / chances.sum())


def test_a_chain_is_read_from_shuffled_rows_that_have_no_task_column(tmp_path):
    _, data, truth = drawn("chain")
    columns = {"night": data.task % 4, "epoch": data.task // 4, "scorer": data.worker}
    table = pl.DataFrame(columns | {"stage": data.answer}).sample(fraction=1, shuffle=True, seed=0)
    table.write_csv(path := tmp_path / "sleep.csv")
    read = jaxds.read(path, sequence="night", position="epoch")
    result = jaxds.fit(read, jaxds.Crowd(parts.Matrices.of(read), parts.Chain.of(read)))
    ordered = result.positions[np.argsort(4 * read.position + read.sequence)]
    vote = jaxds.fit(data, "vote").positions
    assert np.mean(ordered != truth) < 0.7 * np.mean(vote != truth)
    np.testing.assert_allclose(result.crowd.truth.transition.diagonal(), [0.88, 0.82], atol=0.05)
    result.save(tmp_path / "model.jaxds")
    assert list(jaxds.load(tmp_path / "model.jaxds").predict(path).labels) == list(result.labels)


def test_an_order_that_is_missing_or_ambiguous_is_refused():
    with pytest.raises(jaxds.InputError, match="same position in one sequence"):
        models.design(8, 2, position="epoch")
    with pytest.raises(jaxds.InputError, match="also needs position"):
        models.design(8, 2, sequence="night")
    with pytest.raises(jaxds.InputError, match="needs the order of the tasks"):
        jaxds.fit(models.design(8, 3), models.case("chain")[0])


def test_numbers_stay_unrounded_and_one_outlier_changes_little():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 1)) + rng.normal([-1, 0, 0, 1], 0.5, (300, 4))
    values[0, 0] = 750
    rows = [(n, m, values[n, m]) for n, m in np.ndindex(values.shape)]
    data = jaxds.read(rows, numeric=True)
    np.testing.assert_array_equal(data.value, values.ravel())
    raters = jaxds.fit(data, jaxds.Crowd(parts.Gaussian.of(data))).crowd.answers
    np.testing.assert_allclose(raters.bias, [-1, 0, 0, 1], atol=0.1)
    np.testing.assert_allclose(raters.noise**0.5, 0.5, atol=0.1)
    with pytest.raises(jaxds.InputError, match="worker 1 gave 'high' for task 0"):
        jaxds.read([(0, 0, 1.5), (0, 1, "high"), (1, 0, 2), (1, 1, 2)], numeric=True)


@pytest.mark.parametrize("criterion", ["likelihood", "pairs"])
def test_latent_classes_are_numbered_and_chosen_by_bic(criterion):
    crowd, data, _ = drawn("latent classes")
    result = jaxds.fit(data, jaxds.Crowd(crowd.answers), criterion=criterion)
    assert set(result.labels) == {0, 1}
    np.testing.assert_allclose(
        result.crowd.answers.confusion(), crowd.answers.confusion(), atol=0.1
    )
    one = jaxds.fit(data, jaxds.Crowd(models.Items(jnp.zeros((5, 3, 1)))), criterion=criterion)
    assert result.bic < one.bic
    assert one.aic == pytest.approx(2 * 15 - 2 * one.log_likelihood)


def test_restarts_leave_a_saddle_point_and_say_so(panel):
    stuck = jaxds.Crowd(Product(jnp.zeros(5), jnp.array(0.0)))
    best = jaxds.fit(panel, stuck, restarts=4)
    assert best.log_likelihood > jaxds.fit(panel, stuck).log_likelihood + 50
    assert any("of 4 starts ended at other optima" in note for note in best.notes)


def test_the_ready_random_effect_finds_shared_errors():
    _, data, _ = drawn("random effect")
    shared = jaxds.fit(data, parts.RandomEffect.crowd(data))
    assert shared.bic < jaxds.fit(data, "em").bic - 50
    assert shared.params.prior[1] == pytest.approx(0.401, abs=0.03)


@pytest.mark.parametrize(("sites", "identified"), [([-1.5, 0.7], True), ([-0.5], False)])
def test_two_tests_are_identified_in_two_populations_and_not_in_one(sites, identified):
    like = models.design(4000, 2, task_covariates="site")
    like = replace(like, task_covariates={"site": like.task_covariates["site"] % len(sites)})
    crowd = jaxds.Crowd(models.tests_of(2), models.Populations(jnp.array(sites)))
    data = jaxds.simulate(jax.random.key(0), crowd, like=like)[0]
    result = jaxds.fit(data, crowd)
    errors = jaxds.standard_errors(data, result.crowd, of=lambda x: x.answers.confusion()[:, 1, 1])
    assert (errors < 0.05).all() if identified else np.isinf(errors).all()
    assert [
        x.startswith("not identifiable: other values of answers.odds") for x in result.warnings
    ] == [True] * (not identified)
    low, high = result.to_polars("workers").select("accuracy_low", "accuracy_high")
    assert ((high - low < 0.15) == identified).all()


class Product(NamedTuple):
    skill: jax.Array
    scale: jax.Array

    def confusion(self):
        return models.binary(jax.nn.sigmoid(self.skill[:, None] * self.scale * jnp.array([-1, 1])))


class Softmax(NamedTuple):
    logits: jax.Array

    def confusion(self):
        return jax.nn.softmax(self.logits, axis=1)


@pytest.fixture
def panel():
    return jaxds.simulate(jax.random.key(0), jaxds.Crowd(models.tests_of(5)), 1000)[0]


def test_a_product_of_parameters_is_not_identified_but_its_value_is(panel):
    result = jaxds.fit(panel, jaxds.Crowd(Product(jnp.ones(5), jnp.array(1.0))))
    assert "answers.skill, answers.scale explain" in result.warnings[0]
    assert np.isinf(result.standard_errors.answers.skill).all()
    product = jaxds.standard_errors(panel, result.crowd, lambda x: x.answers[0] * x.answers[1])
    assert (product < 0.2).all()


def test_the_offset_of_a_softmax_gets_no_warning(panel):
    result = jaxds.fit(panel, jaxds.Crowd(Softmax(jnp.tile(jnp.eye(2), (5, 1, 1)))))
    assert result.warnings == ()
    assert (result.standard_errors.answers.logits < 0.3).all()


def test_standard_errors_are_those_of_the_inverse_hessian_also_under_jit(panel):
    crowd = jaxds.fit_crowd(panel, jaxds.Crowd(models.tests_of(5))).params
    point, unravel = ravel_pytree((crowd.answers, crowd.truth.odds))

    def loss(x):
        answers, odds = unravel(x)
        return -jaxds.log_likelihood(jaxds.Crowd(answers, crowd.truth._replace(odds=odds)), panel)

    exact = np.sqrt(np.linalg.inv(jax.hessian(loss)(point)).diagonal())
    errors = jax.jit(jaxds.standard_errors)(panel, crowd)
    np.testing.assert_allclose(ravel_pytree((errors.answers, errors.truth.odds))[0], exact, 1e-6)


@pytest.mark.slow
def test_a_spread_is_learnt():
    ratios = []
    for seed in range(20):
        skill = jnp.array(np.random.default_rng(seed).normal(1, 0.57, 30))
        true = models.Varying(jnp.array(1.0), jnp.array(0.0), skill)
        data = jaxds.simulate(jax.random.key(seed), jaxds.Crowd(true), 300, 5)[0]
        fitted = jaxds.fit_crowd(data, jaxds.Crowd(true._replace(skill=jnp.ones(30))), tol=1e-7)
        assert fitted.converged
        ratios.append(np.exp(fitted.params.answers.log_sd) / 0.57)
    assert np.median(np.abs(np.array(ratios) - 1)) < 0.3


def test_minibatches_have_one_shape_and_add_up():
    params = jaxds.random_params(jax.random.key(0), 8, 3)
    data = jaxds.simulate(jax.random.key(1), params, 103, 4)[0].in_numpy()
    data = jaxds.read(
        list(zip(data.task, data.worker, data.answer, strict=True))[3:], classes=range(3)
    )
    params, traces = jaxds.from_vote(data), []

    @jax.jit
    def step(batch):
        traces.append(1)
        return jaxds.log_likelihood(params, batch)

    total = sum(map(step, data.batches(25)))
    np.testing.assert_allclose(total, jaxds.log_likelihood(params, data))
    assert len(traces) == 1


@pytest.mark.slow
@pytest.mark.parametrize("method", [jaxds.baselines.spectral, jaxds.baselines.tensor_admm])
def test_the_tensor_baselines_work_under_jit_and_vmap(method):
    params = jaxds.random_params(jax.random.key(0), 6, 2)

    def estimate(key):
        return method(jaxds.simulate(key, params, 20_000, 4)[0], key)

    keys = jax.random.split(jax.random.key(1), 2)
    found = jax.jit(jax.vmap(estimate))(keys)
    np.testing.assert_allclose(found.confusion[0], params.confusion, atol=0.08)
    np.testing.assert_allclose(found.confusion[1], estimate(keys[1]).confusion, atol=1e-6)


class Copying(NamedTuple):
    """Each answer repeats the row before it with some probability."""

    logit: jax.Array

    def log_prob(self, data):
        alone = jnp.where(data.answer[:, None] == jnp.arange(2), 0.8, 0.2)
        copies = jax.nn.sigmoid(self.logit) * (data.worker == 1)[:, None]
        same = (data.answer == jnp.roll(data.answer, 1))[:, None]
        return jnp.log(copies * same + (1 - copies) * alone)


def test_answers_that_depend_on_each_other_are_fitted_but_not_simulated(panel):
    crowd = jaxds.Crowd(Copying(jnp.array(0.0)))
    assert jaxds.fit_crowd(panel, crowd).converged
    with pytest.raises(jaxds.NotApplicableError, match="one answer depends on another"):
        jaxds.simulate(jax.random.key(0), crowd, like=panel)
    with pytest.raises(jaxds.NotApplicableError, match="one answer depends on another"):
        jaxds.cross_validate(panel, crowd)


def test_simulate_refuses_what_fit_refuses_and_names_a_static_argument():
    class Unnormalised(Softmax):
        def confusion(self):
            return jnp.exp(self.logits)

    with pytest.raises(jaxds.InputError, match="must sum to 1"):
        jaxds.simulate(jax.random.key(0), jaxds.Crowd(Unnormalised(jnp.zeros((3, 2, 2)))), 10)
    with pytest.raises(jaxds.InputError, match="spammers sets the shape"):
        jax.vmap(lambda x: jaxds.random_params(jax.random.key(0), 5, 2, spammers=x))(jnp.arange(2))


def test_a_reported_field_of_whole_numbers_is_a_column(panel):
    class Grouped(NamedTuple):
        logits: jax.Array
        team: jax.Array
        reported = ("team",)
        confusion = Softmax.confusion

    part = Grouped(jnp.tile(jnp.eye(2), (5, 1, 1)), jnp.arange(5) % 2)
    workers = jaxds.fit(panel, jaxds.Crowd(part)).to_polars("workers").sort("worker")
    assert workers["team"].to_list() == [0, 1, 0, 1, 0]
