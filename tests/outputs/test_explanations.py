"""Every explanation adds up to its task's label and probability, whatever the method."""

from dataclasses import replace

import numpy as np
import pytest
from fits import quiet_fit

import jaxds
from jaxds._numerics.backend import on_numpy
from jaxds.analysis.explanation import KNOWN, REMAINDER, TASK_PRIOR, explain

TWO_CLASSES = "eigen-ratio", "ghosh-svd"


def panel(classes, tasks=120):
    """Workers who share mistakes. One copies another, and one answers twice."""
    rng = np.random.default_rng(classes)
    truth = np.arange(tasks) % classes
    seen = np.where(rng.random(tasks) < 0.25, rng.integers(classes, size=tasks), truth)
    views = np.where(np.arange(9) < 4, seen[:, None], truth[:, None])
    answers = np.where(
        rng.random(views.shape) < 0.35, rng.integers(classes, size=views.shape), views
    )
    answers[:, 1] = answers[:, 0]
    asked = np.argwhere(rng.random(answers.shape) < 0.8).tolist()
    return jaxds.read([(n, min(m, 7), int(answers[n, m])) for n, m in asked]), truth


@on_numpy()
def check_adds_up(result):
    """Rebuild every task's probabilities from the terms alone. Returns the explanation."""
    tasks, classes = np.arange(len(result.data.tasks)), len(result.data.classes)

    def summed(why):
        return np.bincount(why.task, why.weights, len(tasks)) + sum(why.terms.values())

    leads = np.column_stack(
        [summed(explain(result, tasks, np.full(len(tasks), k))) for k in range(classes)]
    )
    assert leads.min() > -1e-6  # no class is ahead of the label
    if result.method == "vote":
        votes = np.bincount(result.data.task, result.data.share)[:, None]
        rebuilt = (1 + leads.sum(axis=1, keepdims=True) / votes) / classes - leads / votes
    else:
        rebuilt = np.exp(-leads) / np.exp(-leads).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(rebuilt, result.probabilities, atol=1e-6)
    why = explain(result, tasks)
    np.testing.assert_allclose(summed(why), why.total, atol=1e-6)
    second = np.sort(result.probabilities)[:, -2]
    np.testing.assert_allclose(result.probabilities[tasks, why.rival], second, atol=1e-8)
    return why


@pytest.mark.parametrize(
    "method",
    [pytest.param(x, marks=() if m.numpy else pytest.mark.slow) for x, m in jaxds.METHODS.items()],
)
def test_every_method_adds_up(method):
    result = quiet_fit(panel(2 if method in TWO_CLASSES else 3)[0], method, max_steps=30)
    why = check_adds_up(result)
    if result.exact and method not in ("bwa", "ebcc"):  # these two do not add answers
        assert not why.terms[REMAINDER].any()


@pytest.mark.parametrize("ordered", [False, True])
def test_each_step_of_auto_has_its_term_and_none_remains(ordered):
    rng, truth = np.random.default_rng(0), np.arange(400) % 3
    careless = rng.random((400, 8)) < np.where(rng.random((400, 1)) < 0.3, 0.9, 0.15)
    answers = np.where(careless, rng.integers(3, size=careless.shape), truth[:, None])
    data = jaxds.read(answers, layout="matrix")
    gold = dict(enumerate(truth[:40].tolist()))
    why = check_adds_up(quiet_fit(data, "auto", gold=gold, gold_sample="random", ordered=ordered))
    assert [name for name, x in why.terms.items() if not x.any()] == [TASK_PRIOR, REMAINDER]
    assert (np.isinf(why.terms[KNOWN]) == (np.arange(400) < 40)).all()


@pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
def test_a_tasks_own_prior_has_its_term():
    data, truth = panel(3)
    why = check_adds_up(jaxds.fit(data, task_prior=0.1 + 0.7 * np.eye(3)[truth]))
    assert why.terms[TASK_PRIOR].mean() > 0.5
    assert not why.terms[REMAINDER].any()


def test_what_the_model_does_not_explain_goes_to_the_remainder():
    result = quiet_fit(panel(2)[0], "auto")
    shifted = result.probabilities * [1, np.e]
    result = replace(result, probabilities=shifted / shifted.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(check_adds_up(result).terms[REMAINDER], 2 * result.positions - 1)


def test_a_task_of_hundreds_of_answers_has_a_finite_total():
    rows = [(n, m, n % 2) for n in range(6) for m in range(600)]
    for method in ("em", "auto"):
        assert np.isfinite(check_adds_up(quiet_fit(jaxds.read(rows), method)).total).all()


def test_the_tables_of_one_task_add_up():
    result = quiet_fit(panel(3)[0], "auto")
    p, label = result.probabilities[5], result.positions[5]
    brief, full = result.explain(5), result.explain(5, full=True, against=int(p.argmin()))
    assert brief["weight"].sum() + brief["other_terms"][0] == pytest.approx(brief["total"][0])
    assert brief["total"][0] == pytest.approx(np.log(p[label] / np.sort(p)[1]))
    assert full["weight"].sum() == pytest.approx(np.log(p[label] / p.min()))
    assert (full["term"][0], full["term"][-1]) == ("class share", "mix with the vote")
    assert result.report.answers(np.flatnonzero(result.data.task == 5)).height == brief.height
    with pytest.raises(jaxds.InputError, match="no class 'z'"):
        result.explain(5, against="z")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dog", "trec", "judgebench"])
def test_real_sets_add_up(data_dir, name):
    result = quiet_fit(jaxds.read(data_dir / name / "labels.csv"), "auto")
    assert not check_adds_up(result).terms[REMAINDER].any()
