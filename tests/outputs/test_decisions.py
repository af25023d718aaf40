"""History, leaving workers out and costs: what a weekly job adds to a fit."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import jaxds
from jaxds.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
TEAM = {"ace": 0.97, "poor1": 0.62, "poor2": 0.62, "b": 0.85, "c": 0.85, "d": 0.8}


def week(seed, tasks, accuracy):
    """Everyone answers every task. Returns the rows and the truth."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=tasks)
    rows = [
        (f"t{seed}-{n}", name, "xy"[truth[n] ^ (rng.random() > right)])
        for n in range(tasks)
        for name, right in accuracy.items()
    ]
    return rows, np.array(["x", "y"])[truth]


def write(path, rows):
    pl.DataFrame(rows, ["task", "worker", "label"], orient="row").write_csv(path)
    return str(path)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("week") / "model.jaxds"
    jaxds.fit(week(0, 400, TEAM)[0]).save(path)
    return path


def outvoted(tasks):
    """The two poor workers agree against the good one on every other task."""
    return [
        (n, name, "xy"[(n // 2 + (name != "ace" and n % 2)) % 2])
        for n in range(tasks)
        for name in ("ace", "poor1", "poor2")
    ], ["xy"[n // 2 % 2] for n in range(tasks)]


@pytest.mark.parametrize("method", ["auto", "em", "spa-em"])
@pytest.mark.parametrize("tasks", [4, 12])
def test_a_worker_known_to_be_good_outweighs_two_poor_ones(saved, method, tasks):
    rows, by_ace = outvoted(tasks)
    assert list(jaxds.fit(rows, method).labels) != by_ace
    result = jaxds.fit(rows, method, history=saved)
    assert list(result.labels) == by_ace
    ace = result.to_polars("workers").row(0, named=True)
    assert (ace["worker"], ace["flags"]) == ("ace", None)
    assert (0.5 if method == "auto" else 0.85) < ace["accuracy_low"] < ace["accuracy"]
    assert ace["accuracy"] > 0.9


def test_history_settles_two_workers(saved):
    rows, by_ace = outvoted(8)
    result = jaxds.fit([row for row in rows if row[1] != "poor2"], history=saved)
    assert (list(result.labels), result.warnings) == (by_ace, ())


def test_a_worker_who_was_away_keeps_its_history(saved, tmp_path):
    others = {name: right for name, right in TEAM.items() if name != "ace"}
    jaxds.fit(week(1, 50, others)[0], history=saved).save(tmp_path / "second")
    rows, by_ace = outvoted(8)
    assert list(jaxds.fit(rows, history=tmp_path / "second").labels) == by_ace


def test_what_changed_is_named_and_nothing_else(saved, tmp_path):
    assert jaxds.fit(week(2, 150, TEAM)[0], history=saved).to_polars("changes").is_empty()
    labels = write(tmp_path / "new.csv", week(3, 200, TEAM | {"b": 0.5, "new": 0.85})[0])
    assert main(["fit", labels, "--history", str(saved), "--out", str(tmp_path)]) == 0
    changes = pl.read_csv(tmp_path / "changes.csv")
    assert changes.select("worker", "change").rows() == [
        ("b", "accuracy fell"),
        ("b", "new flag"),
        ("new", "new worker"),
    ]
    assert changes.row(0)[-2:] == pytest.approx((0.85, 0.5), abs=0.08)
    # The fallen worker's good past no longer counts, now or next week.
    record = jaxds.load(tmp_path).record
    assert record.counts[record.workers.index("b")].sum() == pytest.approx(200)
    assert main(["fit", labels, "--history", str(tmp_path), "--out", str(tmp_path)]) == 2


def test_predict_shows_a_new_spammer_and_spares_the_fits_files(saved, tmp_path, capsys):
    labels = write(tmp_path / "new.csv", week(4, 200, TEAM | {"bot": 0.5})[0])
    (tmp_path / "workers.csv").write_text("of the fit")
    assert main(["predict", str(saved), labels, "--out", str(tmp_path)]) == 0
    last = pl.read_csv(tmp_path / "predictions-workers.csv").row(-1, named=True)
    assert (last["worker"], last["flags"]) == ("bot", "spammer (uninformative)")
    assert last["accuracy"] == pytest.approx(0.5, abs=0.08)
    assert "'bot'" in capsys.readouterr().err.partition("warning")[2]
    assert (tmp_path / "workers.csv").read_text() == "of the fit"


def test_the_weekly_commands_import_no_jax(saved, tmp_path):
    labels = write(tmp_path / "new.csv", week(4, 30, TEAM)[0])
    flags = "--history", saved, "--leave-out-flagged", "spammer", "--out", tmp_path
    command = sys.executable, "-X", "importtime", "-m", "jaxds", "queue", labels, "--budget", "9"
    said = subprocess.run([*command, *flags], capture_output=True, text=True, check=True).stderr
    assert " polars\n" in said
    assert " jax\n" not in said


def test_leaving_out_equals_a_fit_without_those_rows():
    rows = week(5, 200, TEAM | {"bot": 0.5})[0]
    expected = jaxds.fit([row for row in rows if row[1] != "bot"])
    for options in ({"leave_out": ["bot", "gone"]}, {"leave_out_flagged": "spammer"}):
        result = jaxds.fit([*rows, ("alone", "bot", "x")], **options)
        assert result.data.workers == expected.data.workers
        assert list(result.labels) == [*expected.labels, None]
        np.testing.assert_allclose(result.probabilities[:-1], expected.probabilities, atol=1e-3)
        assert any("'alone'" in warning for warning in result.warnings)
        assert any("'gone'" in x for x in result.warnings) == ("leave_out" in options)


def test_one_of_a_group_of_copies_stays():
    rows = week(6, 200, TEAM)[0]
    rows += [(task, "twin", label) for task, name, label in rows[:900] if name == "d"]
    assert set(jaxds.fit(rows, leave_out_flagged=["copier"]).data.workers) == set(TEAM)


def test_costs_move_the_threshold_and_go_with_the_model(tmp_path):
    rows = week(7, 200, {"a": 0.75, "b": 0.7, "c": 0.8})[0]
    (tmp_path / "costs.csv").write_text("truth,label,cost\ny,x,9\n")
    for costs in (tmp_path / "costs.csv", {("y", "x"): 9}, np.array([[0, 1], [9, 0]])):
        result = jaxds.fit(rows, "em", costs=costs)
        table = result.to_polars()
        p = table["p_y"].to_numpy()
        assert table["least_cost_label"].to_list() == np.where(p > 0.1, "y", "x").tolist()
        np.testing.assert_allclose(table["expected_cost"], np.minimum(9 * p, 1 - p))
    assert (table["least_cost_label"] != table["label"]).any()
    result.save(tmp_path / "model")
    again = jaxds.load(tmp_path / "model").predict(rows).to_polars()
    assert again["least_cost_label"].equals(table["least_cost_label"])


@pytest.mark.parametrize(
    ("flags", "costs", "message"),
    [
        (["--leave-out", "a,b", "--leave-out", "c"], "", "leaves no label"),
        (["--leave-out-flagged", "lazy"], "", "'lazy'"),
        (["--leave-out", "a", "--stream"], "", "--leave-out cannot be streamed"),
        (["--history", "nowhere.jaxds"], "", "nowhere.jaxds"),
        (["--costs"], "truth,label,cost\nx,y,1\nx,z,2\n", "line 3: 'z' is not a class"),
        (["--costs"], "truth,label,cost\nx,y,-1\n", "line 2: a cost is a finite number"),
        (["--costs"], "truth,label,cost\nx,y,\n", "line 2: a cost is a finite number"),
        (["--costs"], "truth,label,cost\nx,y,1\nx,y,2\n", "line 3: a second cost"),
        (["--costs"], "a,b\nx,y\n", "needs the columns truth, label and cost"),
    ],
)
def test_a_bad_decision_is_refused_by_name(flags, costs, message, tmp_path, capsys):
    labels = write(tmp_path / "labels.csv", week(8, 10, dict.fromkeys("abc", 0.8))[0])
    (tmp_path / "costs.csv").write_text(costs)
    flags = [*flags, str(tmp_path / "costs.csv")] if costs else flags
    assert main(["fit", labels, *flags, "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_history_of_other_classes_or_another_type_is_refused(saved):
    with pytest.raises(jaxds.InputError, match="the history has the classes 'x', 'y'"):
        jaxds.fit([(1, "ace", "cat"), (1, "b", "dog")], history=saved)
    with pytest.raises(jaxds.InputError, match="not dict"):
        jaxds.fit(outvoted(4)[0], history={})


def test_a_saved_model_keeps_the_ban(tmp_path):
    team = TEAM | {"liar1": 0.3, "liar2": 0.3}
    jaxds.fit(week(0, 200, team)[0], leave_out=["liar1", "liar2", "away"]).save(tmp_path / "m")
    rows = week(1, 100, team | {"away": 0.3, "new": 0.8})[0]
    predicted = jaxds.load(tmp_path / "m").predict(rows)
    assert predicted.data.workers == (*TEAM, "new")
    assert any("Left out 3 workers as the model's fit did" in note for note in predicted.notes)
    clean = [row for row in rows if row[1] in predicted.data.workers]
    expected = jaxds.load(tmp_path / "m").predict(clean)
    np.testing.assert_allclose(predicted.probabilities, expected.probabilities)
    assert expected.predict(rows).data.workers == predicted.data.workers


@pytest.mark.parametrize("never", [1e3, 1e9, 1e15])
def test_one_huge_cost_leaves_the_other_choices_exact(never):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=(400, 1))
    answers = np.where(rng.random((400, 3)) < 0.6, truth, rng.integers(3, size=(400, 3)))
    costs = np.array([[0, 1, never], [3, 0, 1], [1, 2, 0]])
    result = jaxds.fit(answers, costs=costs)
    expected = (result.probabilities @ costs).argmin(axis=1)
    assert result.to_polars()["least_cost_label"].to_list() == expected.tolist()


def test_all_that_is_not_accepted_is_listed_when_the_aim_is_out_of_reach():
    rows, truth = week(0, 400, TEAM)
    result = jaxds.fit(rows, gold={f"t0-{n}": truth[n] for n in range(0, 400, 8)}, accept=0.999)
    assert result.accepted.sum() == 50
    assert result.to_polars("relabel").height == 350


def test_a_known_task_keeps_its_label_when_its_workers_are_left_out():
    rows = [*week(0, 100, TEAM)[0], ("known", "gone", "x"), ("unknown", "gone", "x")]
    result = jaxds.fit(rows, gold={"known": "y"}, accept=0.9, leave_out="gone")
    last = result.to_polars().select("task", "label", "accepted").tail(2).rows()
    assert last == [("known", "y", True), ("unknown", None, False)]
    assert "confidence" in result.report.html()


def test_a_full_panel_leaves_its_unsure_tasks_to_a_person(tmp_path, capsys):
    assert main(["queue", write(tmp_path / "in.csv", week(0, 200, TEAM)[0]), "--budget", "20"]) == 0
    told = capsys.readouterr().err
    assert "for a person to check" in told
    assert "0 known workers" not in told


def test_a_worker_who_was_left_out_stays_out_of_later_fits_until_readmitted(tmp_path):
    rows = [(task, f"w{worker}", "ab"[task % 2]) for task in range(30) for worker in range(5)]
    away = [row for row in rows if row[1] != "w0"]
    jaxds.fit(rows, leave_out="w0").save(path := tmp_path / "first")
    second = jaxds.fit(away, history=path, leave_out="w1")
    assert jaxds.fit(rows, history=second).data.workers == ("w2", "w3", "w4")
    back = jaxds.fit(rows, history=second, readmit="w0")
    assert jaxds.fit(rows, history=back).data.workers == ("w0", "w2", "w3", "w4")
    with pytest.raises(jaxds.InputError, match="cannot readmit 'w3'"):
        jaxds.fit(rows, history=second, readmit="w3")
