"""Flags, agreement, explanations, frames and plots, against known truth."""

import itertools
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from fits import quiet_fit

import jaxds
from jaxds.checks.agreement import agreement
from jaxds.checks.flags import describe_flags, flag_workers
from jaxds.report.catalogue import TABLES

# The worked example of Krippendorff, "Computing Krippendorff's Alpha-Reliability" (2011).
RATINGS = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
SPAMMER, CONSTANT, FLIPPER, COPIER, NEWCOMER = range(8, 13)


@pytest.fixture(scope="module")
def crowd():
    """Eight sound workers and one of each kind, with integer names and boolean classes."""
    rng = np.random.default_rng(0)
    truth = rng.random(600) < 0.3
    accuracy = np.array([*np.linspace(0.9, 0.7, 8), 0.5, 0, 0.2, 0, 0.8])
    answers = truth[:, None] ^ (rng.random((600, 13)) > accuracy)
    answers[:, CONSTANT], answers[:, COPIER] = False, answers[:, 7]
    asked = rng.random(answers.shape) < 0.6
    asked[:, NEWCOMER] = np.arange(600) < 3
    rows = [(n, m, bool(answers[n, m])) for n, m in np.argwhere(asked).tolist()]
    return quiet_fit(jaxds.read(rows), "em"), rows, accuracy


def test_each_kind_of_worker_is_flagged_and_no_other(crowd):
    result = crowd[0]
    workers = result.to_polars("workers")
    assert dict(workers.drop_nulls().select("worker", "flags").iter_rows()) == {
        SPAMMER: "spammer (uninformative)",
        CONSTANT: "spammer (constant)",
        FLIPPER: "flipper (worse than chance)",
        COPIER: "copier",
        7: "copier",
        NEWCOMER: "too few labels",
    }
    assert set(workers["worker"][-3:]) == {SPAMMER, CONSTANT, FLIPPER}
    flags = flag_workers(result.data, result.params, result.probabilities)
    few, faults = describe_flags(result.data.workers, flags)
    told = [line.partition(". ")[0] for line in faults + few]
    assert [int(line.rpartition(" ")[2]) for line in told] == [CONSTANT, SPAMMER, FLIPPER, NEWCOMER]
    for worker, low, high in workers.select("worker", "^accuracy_.*$").iter_rows():
        assert worker > 7 or low - 0.02 < crowd[2][worker] < high + 0.02
    assert set(result.to_polars("copies").row(0)[:2]) == {7, COPIER}


@pytest.mark.parametrize(("accuracy", "prior"), [(0.5, [1 / 3] * 3), (0.98, [0.98, 0.01, 0.01])])
def test_weak_crowds_and_rare_classes_raise_no_flag(accuracy, prior):
    rng = np.random.default_rng(1)
    truth = rng.choice(3, (150, 1), p=prior)
    wrong = rng.integers(1, 3, (150, 60)) * (rng.random((150, 60)) > accuracy)
    data = jaxds.read((truth + wrong) % 3, layout="matrix")
    matrix = np.where(np.eye(3), accuracy, (1 - accuracy) / 2)
    params = jaxds.Params(np.tile(matrix, (60, 1, 1)), np.array(prior))
    assert not np.any(flag_workers(data, params, np.eye(3)[truth[:, 0]]))


def test_alpha_matches_the_published_example():
    rows = [
        (task, worker, int(mark))
        for worker, marks in enumerate(RATINGS)
        for task, mark in enumerate(marks)
        if mark != "."
    ]
    for data in (jaxds.read(rows), jaxds.read(rows * 2), jaxds.read(rows * 2, repeats="all")):
        assert agreement(data).alpha == pytest.approx(0.743, abs=5e-4)
        assert agreement(data, ordered=True).alpha == pytest.approx(0.815, abs=5e-4)


def test_alpha_is_undefined_without_pairs():
    found = agreement(jaxds.read([("s", "a", "x"), ("s", "a", "y"), ("t", "b", "y")]))
    assert str(found) == "undefined, because no task has two workers"


def test_ordered_fits_get_the_ordinal_alpha(crowd):
    assert replace(crowd[0], options={"ordered": True}).report.agreement.scale == "ordinal"


def test_weights_add_up_to_the_log_odds(crowd):
    result, rows, _ = crowd
    for at, task in enumerate(result.data.tasks[:2]):
        why, label = result.explain(task), result.positions[at]
        given = {(worker, answer) for name, worker, answer in rows if name == task}
        assert set(why.select("worker", "answer").iter_rows()) == given
        odds = np.log(result.probabilities[at] / result.params.prior)
        assert why["weight"].sum() == pytest.approx(odds[label] - odds[1 - label])
    with pytest.raises(jaxds.InputError, match="no task 'nothing'"):
        result.explain("nothing")


def test_the_vote_is_explained_in_votes():
    rows = [("t", "a", "x"), ("t", "b", "x"), ("t", "c", "y"), ("t", "c", "y")]
    why = quiet_fit(jaxds.read(rows), "vote").explain("t")
    assert why["weight"].to_list() == [1, 1, -0.5, -0.5]


def test_disagreements_and_overlap_match_a_count(crowd):
    result, rows, _ = crowd
    table = pl.DataFrame(rows, ["task", "worker", "label"], orient="row")
    share = dict(table.group_by("task").agg(pl.col("label").mean()).iter_rows())
    labels = zip(result.data.tasks, result.labels, strict=True)
    expected = {task for task, label in labels if abs(share[task] - label) > 0.5}
    assert set(result.to_polars("disagreements")["task"]) == expected != set()
    seen = {m: {task for task, worker, _ in rows if worker == m} for m in result.data.workers}
    overlap = result.to_polars("overlap").rows()
    assert overlap == [(a, b, len(seen[a] & seen[b])) for a, b in itertools.combinations(seen, 2)]


def test_frames_keep_the_names_types(crowd):
    pytest.importorskip("pandas")
    result = crowd[0]
    for frame in (result.to_polars(), result.to_pandas()):
        assert repr(frame["task"].to_list()) == repr(list(result.data.tasks))
        assert repr(frame["label"].to_list()) == repr(list(result.labels))
    for name in TABLES.keys() - {"groups", "differences", "changes", "outcomes"}:
        assert result.to_pandas(name).shape == result.to_polars(name).shape
    with pytest.raises(jaxds.InputError, match="unknown table"):
        result.to_polars("nothing")


def test_notebook_display_escapes_names(crowd):
    result = crowd[0]
    shown = replace(result, data=replace(result.data, classes=("<b>x</b>", "a&b")))._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in shown
    assert "<b>" not in shown


def test_plots_show_the_tables(crowd):
    figures = pytest.importorskip("matplotlib.figure")
    result = replace(crowd[0], data=replace(crowd[0].data, classes=("$\\no$", "yes")))
    report, figure = result.report, figures.Figure()
    axes = figure.subplots(4)
    bars = report.plot_classes(axes[0]).patches
    assert [bar.get_width() for bar in bars] == pytest.approx(result.params.prior)
    dots = np.concatenate([line.get_xdata() for line in report.plot_workers(axes[1]).lines])
    np.testing.assert_allclose(np.sort(dots), np.sort(result.params.accuracy))
    matrix = result.params.confusion[result.data.workers.index(FLIPPER)]
    np.testing.assert_allclose(
        report.plot_confusion(FLIPPER, axes[2]).images[0].get_array(), matrix.T
    )
    assert report.plot_overlap(axes[3]).images[0].get_array().shape == (13, 13)
    figure.draw_without_rendering()  # this fails if a name is typeset as mathematics
