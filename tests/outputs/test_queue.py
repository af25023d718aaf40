"""The relabelling queue, the sample to check, and the advice about workers."""

import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from fits import quiet_fit

import jaxds
from jaxds.analysis import relabel
from jaxds.cli import main
from jaxds.parts.matrices import as_crowd

ACCURACY = {f"w{at}": x for at, x in enumerate(np.linspace(0.86, 0.78, 10))}
ACCURACY |= {"bot": 0.5, "flip": 0.15, "weak": 0.63}


@pytest.fixture(scope="module")
def rows():
    """Three answers a task, and a lucky worker who got its 16 right."""
    rng = np.random.default_rng(0)
    drawn = [
        (f"t{n}", str(name), "xy"[n % 2 ^ (rng.random() > ACCURACY[name])])
        for n in range(4000)
        for name in rng.choice(list(ACCURACY), 3, replace=False)
    ]
    return drawn + [(f"t{n}", "lucky", "xy"[n % 2]) for n in range(16)]


@pytest.fixture(scope="module")
def result(rows):
    return quiet_fit(jaxds.read(rows), "em", smoothing=0.5)


@pytest.mark.parametrize(("budget", "cap"), [(1, None), (300, None), (300, 35), (2500, 100)])
def test_a_queue_keeps_its_budget_and_cap_and_asks_nobody_twice(rows, result, budget, cap):
    queue = result.report.queue(budget, cap=cap)
    assert queue.height == budget
    asked = queue.drop_nulls("worker").select("task", "worker")
    assert asked["worker"].value_counts()["count"].max() <= (cap or max(budget // 5, 1))
    assert not {"bot", "flip"} & set(asked["worker"])
    answered = {row[:2] for row in rows}
    assert len(set(asked.rows()) - answered) == asked.height
    others = set(queue.drop_nulls("alternative").select("task", "alternative").rows())
    assert others
    assert not others & (answered | set(asked.rows()))
    assert queue["worker"].has_nulls() == (budget > 1200)  # more than all who are trusted may take


def test_workers_are_chosen_by_the_lower_end_of_their_interval(result):
    confusion = result.params.confusion.copy()
    confusion[result.data.workers.index("lucky")] = [[0.99, 0.01], [0.01, 0.99]]
    result = replace(result, crowd=as_crowd(result.params._replace(confusion=confusion)))
    assert result.to_polars("workers")["worker"][0] == "lucky"
    assert set(result.report.queue(60, cap=20)["worker"]) < {"w0", "w1", "w2", "w3", "w4"}


def test_known_answers_leave_the_choice_of_workers_to_the_model(rows):
    data = jaxds.read(rows)
    result = quiet_fit(data, "auto", gold=dict(zip(data.tasks, "xyxy", strict=False)))
    queue = result.report.queue(100)
    assert not queue["worker"].has_nulls()
    assert not set(queue["task"]) & set(data.tasks[:4])
    assert set(result.report.draw_gold(3996)["task"]) == set(data.tasks[4:])


def test_the_table_has_the_least_confident_tenth_and_is_balanced(result):
    table = result.to_polars("relabel")
    unsure = result.to_polars().sort("confidence", maintain_order=True)["task"]
    unsure = unsure.head(len(unsure) // 10)
    assert sorted(table["task"]) == sorted(unsure)
    assert table["gain_bits"].is_sorted(descending=True)
    assert table["worker"].value_counts()["count"].max() <= table.height / 5


def test_the_advice_names_whom_to_stop_and_retrain(result):
    actions = result.to_polars("actions")
    assert dict(actions.select("worker", "action").rows()) == {
        "bot": "stop",
        "flip": "retrain",
        "weak": "retrain",
    }


def test_the_command_writes_files_that_go_back_in(rows, tmp_path, capsys):
    labels = tmp_path / "labels.csv"
    pl.DataFrame(rows[:1500], ["task", "worker", "label"], orient="row").write_csv(labels)
    assert main(["queue", str(labels), "--budget", "50", "--cap", "9"]) == 0
    printed, said = capsys.readouterr()
    assert "None gets more than 9" in said
    flags = "--budget", "50", "--cap", "9", "--draw-gold", "40", "--out", str(tmp_path)
    assert main(["queue", str(labels), *flags]) == 0
    assert pl.read_csv(tmp_path / "queue.csv").equals(pl.read_csv(io.StringIO(printed)))
    sample = pl.read_csv(tmp_path / "to-check.csv")
    filled = sample.with_columns(label=pl.Series(["xy"[int(x[1:]) % 2] for x in sample["task"]]))
    assert jaxds.read(labels).source == "labels.csv"
    with pytest.warns(jaxds.JaxdsWarning):
        assert jaxds.fit(labels, gold=filled).report.gold.known.sum() == 40
    for bad in ([], ["--budget", "0"], ["--draw-gold", "501"], list(flags[:6])):
        assert main(["queue", str(labels), *bad]) == 2


@pytest.mark.parametrize("options", [{"budget": 0}, {"budget": 2.5}, {"budget": 5, "cap": -1}])
def test_a_bad_budget_is_refused(result, options):
    with pytest.raises(jaxds.InputError, match=f"{list(options)[-1]} must be a whole number"):
        result.report.queue(**options)


@pytest.mark.slow
def test_the_queue_beats_random_relabelling_and_active_lab():
    pytest.importorskip("cleanlab")
    from experiments import relabelling

    trials = [relabelling.trial(case, 1000, 100) for case in relabelling.CASES]
    frame = pl.DataFrame([row for trial in trials for row in trial])
    error = dict(frame.group_by("strategy").agg(pl.col("error").mean()).rows())
    assert error["queue"] < min(error["random"], error["ActiveLab"])
    assert frame.filter(strategy="queue")["largest load"].max() <= frame["cap"][0]


@pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
def test_a_long_list_has_workers_for_its_least_confident_tasks(rows, monkeypatch):
    monkeypatch.setattr(relabel, "_PLANNED", 20)
    result = jaxds.fit(rows)
    table = result.to_polars("relabel")
    assert table.height > 20
    assert table["gain_bits"].null_count() == table.height - 20
    assert table["confidence"][:20].max() <= table["confidence"][20:].min()
