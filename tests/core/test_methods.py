"""What every method in the table owes its users."""

import functools
import inspect
import warnings
from pkgutil import resolve_name

import jax
import numpy as np
import pytest
from oracle import assert_valid, crowd

import jaxds
from experiments.hard_cases import CASES
from jaxds.checks.overlap import worker_groups
from jaxds.checks.scores import score
from jaxds.estimators.recipes import run_crowd

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
ORDER_BLIND = ["auto", "spa", "spa-kl", "spa-em", "em", "vote"]
NOT_IDENTIFIABLE = {
    "one_worker": "not identifiable: one worker",
    "one_label_per_task": "not identifiable: no task has two workers",
    "two_workers": "not identifiable: two workers, three are needed",
    "one_class": "only one class seen",
    "disconnected_teams": "6 groups of workers share no task",
}


@functools.cache
def hard_case(name, seed=0):
    case = CASES[name](np.random.default_rng([seed, *name.encode()]))
    return jaxds.read(np.vstack([case["rows"], case["extra"]]), layout="long"), case["truth"]


@pytest.mark.parametrize("method", jaxds.METHODS)
def test_every_method_learns_something_and_repeats_itself(method):
    data, truth, _ = crowd(classes=2)
    result, again = jaxds.fit(data, method), jaxds.fit(data, method)
    assert_valid(result.params)
    np.testing.assert_allclose(result.probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(result.probabilities, again.probabilities)
    assert score(result.probabilities, truth).error < 0.2


@pytest.mark.parametrize(
    ("method", "paper"), [*((m, False) for m in ORDER_BLIND), ("spa", True), ("spa-kl", True)]
)
def test_names_and_order_change_nothing(method, paper):
    data, _ = jaxds.simulate(jax.random.key(0), crowd(workers=40)[2], 300, 5, skew=1.0)
    rows = np.c_[data.task, data.worker, data.answer].tolist()
    rng = np.random.default_rng(0)
    task, worker, label = (rng.permutation(size).tolist() for size in data.shape)
    renamed = [(task[n], worker[m], label[j]) for n, m, j in rng.permutation(rows)]
    assert label != sorted(label)
    a, b = (jaxds.fit(jaxds.read(x, layout="long"), method, paper=paper) for x in (rows, renamed))
    tasks = [b.data.tasks.index(task[n]) for n in a.data.tasks]
    workers = [b.data.workers.index(worker[m]) for m in a.data.workers]
    np.testing.assert_allclose(b.probabilities[np.ix_(tasks, label)], a.probabilities, atol=1e-6)
    np.testing.assert_allclose(
        b.params.confusion[np.ix_(workers, label, label)], a.params.confusion, atol=1e-6
    )


# Each case compiles anew. These are the ones with empty cells or tiny shares.
EDGES = "one_worker", "unanimous", "one_class", "class_used_once", "rare_class"


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in EDGES else pytest.mark.slow) for name in CASES]
)
@pytest.mark.slow
def test_hard_cases_end_well_in_float32(name, request):
    if name in ("deep_tasks", "honeypot", "many_classes"):
        request.getfixturevalue("optimised")
    data, _ = hard_case(name)
    with jax.enable_x64(False):
        moments = jaxds.cooccurrence(data)
        start = jaxds.spa(moments)
        fits = jaxds.fit_kl(moments, start), jaxds.fit_em(data, start)
        for params in (start, *(fit.params for fit in fits)):
            assert_valid(params)
            probabilities = np.asarray(jaxds.posterior(params, data))
            assert probabilities.dtype == np.float32
            np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
        assert all(fit.converged for fit in fits)


@pytest.mark.parametrize("name", [*NOT_IDENTIFIABLE, "control", "unanimous"])
def test_a_model_that_is_not_identifiable_says_so(name):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = jaxds.fit(hard_case(name)[0], "vote")
    assert [str(x.message) for x in caught if x.category is jaxds.JaxdsWarning] == list(
        result.warnings
    )
    if name in NOT_IDENTIFIABLE:
        assert any(NOT_IDENTIFIABLE[name] in warning for warning in result.warnings)
    else:
        assert not result.warnings


def test_only_an_odd_cycle_checks_a_group():
    pairs = ["ab", "bc", "ca", "de", "ef", "fg", "gd", "h", "ijk"]
    data = jaxds.read([(task, worker, "x") for task in pairs for worker in task], layout="long")
    group, checked = worker_groups(data)
    assert group.tolist() == [0, 0, 0, 1, 1, 1, 1, 2, 3, 3, 3]
    assert checked.tolist() == [True] * 3 + [False] * 5 + [True] * 3


def test_scores_by_hand():
    probabilities = np.array([[0.5, 0.5], [0.95, 0.05], [0.95, 0.05], [1, 0], [0.2, 0.8]])
    found = score(probabilities, np.array([0, 0, 1, -1, 2]))
    loss = -np.log([0.5, 0.95, 0.05, 1e-12]).mean()
    np.testing.assert_allclose(found, (4, 2.5 / 4, loss, (0 + 0.9 + 0.8) / 4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "unknown method 'best': choose auto, spa"),
        ({"solver": "newton"}, "unknown solver 'newton'"),
        ({"smoothing": -1}, "smoothing must be"),
        ({"smoothing": float("nan")}, "smoothing must be"),
        ({"max_steps": 0}, "max_steps must be"),
        ({"repeats": "some"}, "repeats"),
        ({"method": "spa-kl", "weighting": "task"}, "unknown weighting 'task'"),
        ({"method": "spa-kl", "paper": True, "solver": "optax"}, "multiplicative or mirror"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(jaxds.InputError, match=message):
        jaxds.fit(crowd()[0], **options)


def test_an_early_stop_and_an_unused_option_are_told():
    result = jaxds.fit(crowd()[0], "em", max_steps=2, solver="mirror")
    assert not result.converged
    assert any("not converged after 2 steps" in warning for warning in result.warnings)
    assert "solver has no effect on the method em" in result.warnings


@pytest.mark.parametrize("steps", [3, 60])
def test_ebcc_keeps_to_its_limit_of_steps(steps):
    with pytest.warns(jaxds.JaxdsWarning, match=f"not converged after {steps} steps"):
        result = jaxds.fit(crowd(tasks=40)[0], "ebcc", max_steps=steps, tol=0)
    assert (result.steps, result.converged) == (steps, False)


@pytest.mark.parametrize("seed", [1_700_000_000, np.int32(2**31 - 1)])
def test_ebcc_takes_any_seed(seed):
    data, truth, _ = crowd(tasks=40)
    assert np.mean(jaxds.fit(data, "ebcc", seed=seed).positions == truth) > 0.7


def test_only_a_method_with_the_solver_is_refused_for_the_memory_of_its_history(monkeypatch):
    data = crowd(tasks=20, workers=20, classes=40)[0]
    monkeypatch.setattr("jaxds._numerics.machine.memory_limit", lambda: 15 * 8 * 20 * 40**2)
    for method in ("vote", "bwa"):
        assert jaxds.fit(data, method).probabilities.shape == (20, 40)
    with pytest.raises(jaxds.TooLargeError, match="20 workers, 40 classes and 80 labels need"):
        jaxds.fit(data, "em")


@pytest.mark.parametrize("name", jaxds.METHODS)
def test_a_method_declares_the_options_that_its_function_takes(name):
    method = jaxds.METHODS[name]
    passed_on = {"spa-em": "em", "mace": None, "glad": None}.get(name, name)
    function = (
        resolve_name(f"jaxds.{jaxds.METHODS[passed_on].location}") if passed_on else run_crowd
    )
    taken = set(inspect.signature(function).parameters) - {"data", "crowd"}
    taken -= {"history"} if name == "glad" else set()
    taken |= {"gold", "prior", "max_steps"} if name == "one-coin" else set()  # it passes them on
    assert taken - {"source", "options"} == method.options
    assert ("source" in taken) == method.differentiable


def test_an_option_that_does_nothing_with_these_labels_is_told():
    def unused(result):
        return {x.split()[0] for x in result.warnings if "has no effect" in x}

    data, rng = crowd()[0], np.random.default_rng(0)
    assert unused(jaxds.fit(data, paper=True)) == {"paper"}
    graded = [jaxds.fit(data, ordered=True, smoothing=x) for x in (None, 200.0)]
    assert not unused(graded[1])
    assert np.abs(graded[0].params.confusion - graded[1].params.confusion).max() > 0.02

    truth = rng.uniform(0, 100, 300)
    ratings = [(n, m, truth[n] + rng.normal(0, 5)) for n in range(300) for m in range(4)]
    result = jaxds.fit(ratings, ordered=True, features=truth[:, None], smoothing=1.0)
    assert unused(result) == {"features", "smoothing"}
    assert result.classifier is None
    assert not any("features" in x for x in result.notes)

    rows = np.c_[data.task, data.worker, data.answer]
    rules = jaxds.read(rows[data.answer == data.worker % 3], layout="long")
    result = jaxds.fit(rules, history=jaxds.fit(rules))
    assert unused(result) == {"history"}
    assert not any("history" in x for x in result.notes)
