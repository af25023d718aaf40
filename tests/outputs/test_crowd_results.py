"""All that `jaxds.fit` derives from a user's model."""

import pickle
import subprocess
import sys
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import jax
import models
import numpy as np
import polars as pl
import pytest
from jax.flatten_util import ravel_pytree
from models import case

import jaxds
from jaxds import Crowd, parts
from jaxds.estimators import curvature

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
SLOW = pytest.mark.slow
NAMES = ["drift", *(pytest.param(x, marks=SLOW) for x in ("glad", "mace", "regression"))]


@cache
def fitted(name):
    data, _, _, start = case(name)
    return jaxds.fit(data, start)


def as_frame(data, workers="w{}", tasks="t{}"):
    return pl.DataFrame(
        {
            "task": [tasks.format(x) for x in data.task],
            "worker": [workers.format(x) for x in data.worker],
            "label": data.answer,
            "time": data.label_covariates["time"],
            "size": data.task_covariates["size"][data.task],
        }
    )


@pytest.mark.parametrize("name", NAMES)
def test_the_result_is_the_fitted_crowds_posterior_and_explains_itself(name):
    result = fitted(name)
    assert result.converged
    assert not result.warnings
    np.testing.assert_allclose(result.probabilities, jaxds.posterior(result.crowd, result.data))
    why, odds = result.explain(7, full=True), np.sort(np.log(result.probabilities[7]))
    assert why["weight"].sum() == pytest.approx(odds[-1] - odds[-2])
    assert "rest of the method" not in why["term"].to_list()
    assert "<html" in result.report.html()


@SLOW
@pytest.mark.parametrize("name", ["glad", "regression"])
def test_standard_errors_are_those_of_the_hessian(name, monkeypatch):
    result = fitted(name)
    point, unravel = ravel_pytree(result.crowd)

    def objective(x):
        crowd = unravel(x)
        crowd = (
            crowd
            if name == "regression"
            else crowd._replace(truth=crowd.truth._replace(pseudo=0.0))
        )
        return -jaxds.log_likelihood(crowd, result.data) - crowd.log_prior()

    expected = unravel(
        np.linalg.pinv(jax.jit(jax.hessian(objective))(point), 1e-10).diagonal() ** 0.5
    )
    assert jax.tree.structure(result.standard_errors) == jax.tree.structure(result.crowd)
    for found in (result.standard_errors, None)[: 1 + (name == "glad")]:
        if found is None:  # as a model with very many parameters gets them
            monkeypatch.setattr(curvature, "DENSE", 0)
            found = replace(result).standard_errors
        np.testing.assert_allclose(found.answers[0], expected.answers[0], rtol=1e-3)
        np.testing.assert_allclose(found.truth[0], expected.truth[0], rtol=1e-3)
        if name == "glad":
            np.testing.assert_allclose(found.answers[1], expected.answers[1], rtol=0.05)


@SLOW
def test_a_parameter_that_no_label_informs_has_an_infinite_error():
    data, _, _, start = case("drift")
    time = data.label_covariates["time"] * (data.worker != 2)
    errors = jaxds.fit(replace(data, label_covariates={"time": time}), start).standard_errors
    assert np.isinf(errors.answers.trend).tolist() == [x == 2 for x in range(8)]
    with pytest.raises(jaxds.NotApplicableError, match=r"jaxds\.intervals"):
        jaxds.fit(data, "bwa").standard_errors  # noqa: B018


@pytest.mark.parametrize("method", ["mace", "glad"])
def test_known_answers_teach_the_fit_and_choose_a_threshold(method):
    data, truth, *_ = case("mace", tasks=1500)
    known = jaxds.fit(data, method, gold=dict(enumerate(truth.tolist())))
    right = np.bincount(data.worker, data.answer == truth[data.task]) / data.load
    np.testing.assert_allclose(known.params.accuracy, right, atol=0.01)
    flipped = jaxds.fit(data, method, gold=dict(enumerate((truth + 1) % 3)), gold_sample="random")
    assert flipped.params.accuracy.max() < 0.4
    gold = dict(enumerate(truth[:500].tolist()))
    result = jaxds.fit(data, method, gold=gold, gold_sample="random", accept=0.95)
    accepted = result.accepted & ~result.is_gold
    assert accepted.sum() > 300
    assert np.mean(result.labels[accepted] == truth[accepted]) >= 0.95


@SLOW
def test_a_result_with_sandwich_errors_can_be_sent_to_another_process():
    data = jaxds.simulate(jax.random.key(0), jaxds.random_params(jax.random.key(1), 5, 2), 200)[0]
    result = jaxds.fit(data, Crowd(parts.OneCoin.of(data)), criterion="pairs")
    errors = result.standard_errors.answers.odds
    copy = pickle.loads(pickle.dumps(result))
    np.testing.assert_array_equal(copy.standard_errors.answers.odds, errors)


@SLOW
def test_influence_predicts_a_refit():
    result = fitted("drift")
    effect = jaxds.influence(lambda _, probabilities: probabilities[:, 0].mean(), result)
    weights = 1 + 1e-4 * (result.data.worker == 3)
    crowd = jaxds.fit_crowd(result.data, result.crowd, weights).params
    change = jaxds.posterior(crowd, result.data, weights)[:, 0].mean() - effect.value
    assert float(change) / 1e-4 == pytest.approx(effect.workers[3], rel=0.01, abs=1e-5)
    found = jaxds.intervals(result).accuracy
    np.testing.assert_allclose(found.estimate, result.params.accuracy)
    assert ((found.low < found.estimate) & (found.high < found.estimate + 0.1)).all()


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_crowd_predicts_for_any_order_and_new_workers_and_tasks(name, tmp_path):
    data, _, _, start = case(name, tasks=8 if name == "glad" else 400)  # as many as workers
    frame = as_frame(data)
    result = jaxds.fit(jaxds.read(frame, label_covariates="time", task_covariates="size"), start)
    result.save(tmp_path / "model")
    model = jaxds.load(tmp_path / "model")
    again = model.predict(frame.reverse())
    assert not again.warnings
    np.testing.assert_allclose(again.probabilities[::-1], result.probabilities, atol=1e-5)

    others = model.predict(as_frame(data.select([0, 1]), workers="new{}", tasks="more{}"))
    assert any("unseen by the model" in x for x in others.notes)
    load = result.data.load
    if name == "drift":
        average = [np.full(8, np.average(x, weights=load)) for x in result.crowd.answers]
        crowd = result.crowd._replace(answers=models.Drift(*average))
        np.testing.assert_allclose(others.probabilities, jaxds.posterior(crowd, data)[:2])
    assert others.explain("more1").height == 5


def test_without_its_class_a_saved_crowd_refuses_to_label(tmp_path):
    result = fitted("drift")
    result.save(tmp_path / "model")
    as_frame(result.data, "{}", "{}").write_csv(tmp_path / "new.csv")
    command = [sys.executable, "-m", "jaxds", "predict", tmp_path / "model", tmp_path / "new.csv"]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "the class models.Drift is not defined here" in refused.stderr

    class Moved(NamedTuple):
        skill: object
        trend: object
        log_prob = models.Drift.log_prob

    model = jaxds.load(tmp_path / "model", Crowd(Moved(None, None)))
    np.testing.assert_allclose(model.predict(result.data).probabilities, result.probabilities)
    with pytest.raises(jaxds.InputError, match="another model"):
        jaxds.load(tmp_path / "model", case("mace")[3])
    with pytest.raises(jaxds.InputError, match="no label covariate 'time'"):
        model.predict(replace(result.data, label_covariates={}))


@SLOW
def test_a_crowd_that_closes_over_its_rows_is_fitted_but_not_applied_to_others():
    data, _, _, start = case("drift")

    class Closed(models.Drift):
        def log_prob(self, _data):
            return super().log_prob(replace(_data, label_covariates=data.label_covariates))

    result = jaxds.fit(data, crowd := Crowd(Closed(*start.answers)))
    np.testing.assert_allclose(result.probabilities, fitted("drift").probabilities)
    assert result.explain(3).height == 5
    assert jaxds.cross_validate(data, crowd) == pytest.approx(jaxds.cross_validate(data, start))
    with pytest.raises(jaxds.InputError, match="cannot label other tasks"):
        result.predict(data.select([0]))


@SLOW
def test_text_covariates_keep_their_meaning_in_new_files():
    data, truth, *_ = case("mace")
    frame = as_frame(data).with_columns(topic=np.array(["art", "law", "sport"])[truth[data.task]])
    data = jaxds.read(frame, task_covariates="topic")
    result = jaxds.fit(data, Crowd(parts.MACE.of(data), parts.Regression.of(data)))
    sport = result.predict(frame.filter(topic="sport"))
    np.testing.assert_allclose(sport.probabilities, result.probabilities[truth == 2])
    with pytest.raises(jaxds.InputError, match=r"never seen these values.*'topic': 'food'"):
        result.predict(frame.with_columns(topic=pl.lit("food")))


@SLOW
def test_an_equinox_network_is_a_part(tmp_path):
    eqx = pytest.importorskip("equinox")

    class Network(eqx.Module):
        layers: eqx.nn.MLP

        def log_prob(self, data):
            return jax.nn.log_softmax(jax.vmap(self.layers)(data.task_covariates["size"][:, None]))

        def log_prior(self):
            return -sum((x.weight**2).sum() + (x.bias**2).sum() for x in self.layers.layers) / 8

    data, _, true, start = case("regression", tasks=1500)
    layers = eqx.nn.MLP(1, 3, 4, 1, jax.nn.tanh, key=jax.random.key(0))
    result = jaxds.fit(data, crowd := Crowd(start.answers, Network(layers)))
    priors = (np.exp(x.truth.log_prob(data)) for x in (result.crowd, true))
    assert np.abs(np.subtract(*priors)).mean() < 0.03
    result.save(tmp_path / "model")
    again = jaxds.load(tmp_path / "model", crowd).predict(data)
    np.testing.assert_allclose(again.probabilities, result.probabilities)


@pytest.mark.parametrize("criterion", ["likelihood", "pairs"])
@pytest.mark.parametrize("own", [False, pytest.param(True, marks=SLOW)])
def test_a_crowd_with_matrices_streams(own, criterion, tmp_path):
    data, truth, _, start = case("mace")
    as_frame(data).write_csv(path := tmp_path / "labels.csv")
    options = {"criterion": criterion, "gold": {f"t{n}": truth[n] for n in range(40)}}
    whole = jaxds.fit(path, start if own else "mace", **options)
    streamed = jaxds.fit_stream(path, tmp_path / "out", start if own else "mace", **options)
    assert streamed.model.converged
    np.testing.assert_allclose(streamed.model.params.confusion, whole.params.confusion, atol=1e-5)
    np.testing.assert_allclose(
        streamed.model.crowd.answers.knows, whole.crowd.answers.knows, atol=1e-4
    )
    with pytest.raises(jaxds.InputError, match="cannot be streamed"):
        jaxds.fit_stream(path, tmp_path / "other", case("drift")[3])


def test_a_history_counts_as_the_earlier_labels_would():
    data = case("mace", tasks=800)[0]
    early, late = data.select(np.arange(780)), data.select(np.arange(780, 800))
    whole, before = jaxds.fit(data, "mace"), jaxds.fit(early, "mace")
    gaps = [
        np.abs(jaxds.fit(late, "mace", history=x).params.confusion - whole.params.confusion).max()
        for x in (before, None)
    ]
    assert gaps[0] < 0.005 < 0.05 < gaps[1]
    told = jaxds.fit(late, "glad", history=before).warnings
    assert "history has no effect on the method glad" in told


def test_workers_can_be_left_out_of_a_users_crowd():
    data = case("mace")[0]
    own = jaxds.fit(data, Crowd(parts.MACE.of(data), parts.KnownShares.of(data)), leave_out=[2, 5])
    np.testing.assert_allclose(
        own.probabilities, jaxds.fit(data, "mace", leave_out=[2, 5]).probabilities
    )


def test_matrices_with_swapped_axes_are_refused():
    class Swapped(models.MACE):
        def confusion(self):
            return super().confusion().mT

    data, _, true, _ = case("mace")
    with pytest.raises(jaxds.InputError, match=r"Swapped sum to .* over the answers"):
        jaxds.fit(data, Crowd(Swapped(*true.answers)))


@pytest.mark.parametrize("method", ["mace", "glad"])
def test_the_built_in_crowds_start_without_jax(method, tmp_path):
    as_frame(case("mace")[0]).write_csv(path := tmp_path / "labels.csv")
    command = [sys.executable, "-X", "importtime", "-m", "jaxds", "fit", path, "--method", method]
    run = subprocess.run([*command, "--out", tmp_path / "out"], capture_output=True, check=True)
    imported = {line.split()[-1] for line in run.stderr.splitlines()}
    assert b"polars" in imported
    assert b"jax" not in imported


@SLOW
def test_a_start_in_float32_is_fitted_in_float64_and_by_the_core_as_it_is():
    data, _, _, start = case("drift")
    start = jax.tree.map(np.float32, start)
    found = jaxds.fit(data, start).crowd.answers.trend
    np.testing.assert_array_equal(found, fitted("drift").crowd.answers.trend)
    single = jaxds.fit_crowd(data, start).params.answers.trend
    assert single.dtype == np.float32
    np.testing.assert_allclose(single, found, atol=1e-3)


def test_workers_on_a_later_axis_are_found_among_three_workers_and_three_classes():
    class Biased(NamedTuple):
        skill: jax.Array  # (class, worker)
        bias: jax.Array  # (answer,)

        def log_prob(self, data):
            logits = self.skill.T[:, None] * np.eye(3) + self.bias[:, None]
            return jax.nn.log_softmax(logits, axis=1)[data.worker, data.answer]

        def log_prior(self):
            return -(self.skill**2).sum() / 8 - (self.bias**2).sum()

    answers = np.random.default_rng(0).choice(3, (60, 3), p=[0.2, 0.3, 0.5])
    answers[:40, 0] = answers[:40, 1]
    rows = [(task, f"w{worker}", answers[task, worker]) for task, worker in np.ndindex(60, 3)]
    table = pl.DataFrame(rows, ["task", "worker", "label"], orient="row")
    result = jaxds.fit(table, Crowd(Biased(np.ones((3, 3)), np.zeros(3))))
    predicted = result.predict(table.filter(pl.col("worker") != "w0").reverse())
    skill, bias = result.crowd.answers
    odds = np.exp(skill.T[:, None] * np.eye(3) + bias[:, None])
    confusion = odds / odds.sum(axis=1, keepdims=True)
    joint = result.crowd.truth.shares * confusion[1, answers[:, 1]] * confusion[2, answers[:, 2]]
    found = predicted.to_polars().sort("task").select("p_0", "p_1", "p_2")
    np.testing.assert_allclose(found, joint / joint.sum(axis=1, keepdims=True), atol=1e-6)


def test_a_models_own_parameters_reach_the_tables_even_where_sizes_coincide():
    class Own(NamedTuple):
        accuracy: jax.Array  # of workers, under a name that the table has already
        ease: jax.Array

        def log_prob(self, data):
            return parts.GLAD(*self).log_prob(data)

        def log_prior(self):
            return parts.GLAD(*self).log_prior()

    data = jaxds.read(np.random.default_rng(0).choice(2, (12, 12), p=[0.3, 0.7]))
    result = jaxds.fit(data, Crowd(Own(np.ones(12), np.ones(12))))
    tasks, workers = result.to_polars(), result.to_polars("workers").sort("worker")
    assert (tasks.columns[-2:], workers.columns[-2:]) == (
        ["p_1", "ease"],
        ["flags", "model_accuracy"],
    )
    np.testing.assert_array_equal(tasks["ease"], result.crowd.answers.ease)
    np.testing.assert_array_equal(workers["model_accuracy"], result.crowd.answers.accuracy)
    glad, mace = jaxds.fit(data, "glad"), jaxds.fit(data, "mace")
    np.testing.assert_allclose(glad.to_polars()["difficulty"], np.exp(-glad.crowd.answers.ease))
    competence = mace.to_polars("workers").sort("worker")["competence"]
    np.testing.assert_allclose(competence, mace.crowd.answers.competence)


@SLOW
def test_a_streamed_fit_with_a_gradient_that_is_not_a_number_has_not_converged(tmp_path):
    class Broken(models.MACE):
        def log_prior(self):
            return -jax.numpy.sqrt(jax.numpy.sum(self.habit**2))  # no gradient at the start

    data, _, _, start = case("mace")
    as_frame(data).write_csv(path := tmp_path / "labels.csv")
    streamed = jaxds.fit_stream(path, tmp_path / "out", Crowd(Broken(*start.answers)))
    assert not streamed.model.converged
    assert any("converged" in x for x in streamed.warnings)


@pytest.mark.parametrize("is_text", [False, True])
def test_a_covariate_that_changes_between_text_and_numbers_is_refused(is_text):
    def labels(as_text):
        data = case("regression")[0]
        size = (data.task_covariates["size"] > 0)[data.task].astype(int)
        columns = {"task": data.task, "worker": data.worker, "label": data.answer}
        table = pl.DataFrame(
            columns | {"size": np.array(["small", "large"])[size] if as_text else size}
        )
        return jaxds.read(table, task_covariates="size")

    data = labels(is_text)
    result = jaxds.fit(data, Crowd(jaxds.parts.MACE.of(data), jaxds.parts.Regression.of(data)))
    np.testing.assert_allclose(result.predict(data).probabilities, result.probabilities)
    with pytest.raises(
        jaxds.InputError, match=r"fitted with (text|numbers) in the covariate 'size'"
    ):
        result.predict(labels(not is_text))
