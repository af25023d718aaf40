"""Very many classes and few labels, where `auto` gives each worker one accuracy."""

import tracemalloc

import numpy as np
import pytest
from oracle import annotations

import jaxds
from jaxds.fitting import running

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
ACCURACY = np.array([0.95, 0.9, 0.8, 0.8, 0.7, 0.7, 0.6, 0.6, 0.6, 0.0])
CLASSES, TASKS = 500, 1000
TRUTH = np.arange(TASKS) % CLASSES


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    task, worker = np.arange(TASKS).repeat(4), rng.random((TASKS, 10)).argsort()[:, :4].ravel()
    right = rng.random(len(task)) < ACCURACY[worker]
    answer = np.where(right, TRUTH[task], rng.integers(CLASSES, size=len(task)))
    return annotations(np.c_[task, worker, answer], (TASKS, 10, CLASSES))


def test_the_fit_beats_the_vote_and_holds_few_matrices(data):
    tracemalloc.start()
    result = jaxds.fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * result.params.confusion.nbytes  # EM would hold forty
    truth = dict(enumerate(TRUTH))
    assert result.score(truth).error < jaxds.fit(data, "vote").score(truth).error - 0.01
    assert "too few labels for full matrices" in result.warnings[0]
    np.testing.assert_allclose(result.params.confusion.sum(axis=1), 1)


def test_workers_get_intervals_and_flags(data):
    workers = jaxds.fit(data).to_polars("workers").sort("worker")
    low, high = workers["accuracy_low"].to_numpy(), workers["accuracy_high"].to_numpy()
    assert np.sum((low <= ACCURACY + 0.01) & (high >= ACCURACY)) >= 9
    assert np.median(high - low) < 0.4
    assert workers["flags"].to_list() == [None] * 9 + ["spammer (uninformative)"]


def test_the_model_is_saved_explained_and_corrected_by_gold(data, tmp_path):
    result = jaxds.fit(data)
    result.save(tmp_path / "model.jaxds")
    again = jaxds.load(tmp_path).predict(data)
    np.testing.assert_allclose(again.probabilities, result.probabilities, atol=1e-12)
    odds = np.log(np.sort(result.probabilities[7])[-2:])
    assert result.explain(7, full=True)["weight"].sum() == pytest.approx(odds[1] - odds[0])
    known = jaxds.fit(data, gold={task: TRUTH[task] for task in range(0, TASKS, 25)})
    assert np.mean(known.positions != TRUTH) < np.mean(result.positions != TRUTH) + 0.005


def test_copies_are_still_found(data):
    own = data.worker == 6
    rows = np.c_[data.task, data.worker, data.answer]
    copied = annotations(np.r_[rows, rows[own] + [0, 4, 0]], (TASKS, 11, CLASSES))
    assert jaxds.fit(copied).to_polars("copies").select("worker", "partner").rows() == [(6, 10)]


def test_common_classes_are_learnt_and_chance_differences_are_not(data):
    np.testing.assert_allclose(jaxds.fit(data).params.prior, 1 / CLASSES, rtol=1e-3)
    answer = np.where(data.task < TASKS / 4, 0, data.answer)
    skewed = annotations(np.c_[data.task, data.worker, answer], data.shape)
    assert jaxds.fit(skewed).params.prior[0] == pytest.approx(0.25, abs=0.01)


def test_the_memory_guard_allows_for_a_history(monkeypatch):
    def job(seed):
        rng = np.random.default_rng(seed)
        task, worker = np.arange(700).repeat(3), rng.random((700, 100)).argsort(axis=1)[:, :3]
        answer = np.where(rng.random(2100) < 0.8, task % 150, rng.integers(150, size=2100))
        return jaxds.read(np.c_[task, worker.ravel(), answer], layout="long")

    earlier, expected = jaxds.Model.of(jaxds.fit(job(0))), []
    monkeypatch.setattr(running, "require_memory", lambda size, *_: expected.append(size))
    tracemalloc.start()
    try:
        jaxds.fit(job(1), history=earlier, max_steps=12)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < expected[0] < 2 * peak
