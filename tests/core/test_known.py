"""What random known answers promise, even where the model is wrong, and other gold does not."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

import jaxds
from experiments.crowds import annotations
from experiments.job_cases import JOBS
from jaxds.analysis.intervals import Grouping
from jaxds.analysis.prediction_powered import corrected_means
from jaxds.checks.scores import score
from jaxds.cli import main
from jaxds.fitting.gold_draw import judge_gold

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
JUDGES = Path(__file__).parent / "judges"


def biased_panel(tasks=1500, seed=0, share=0.3):
    """Five judges who all miss a third of the positive tasks, which no model of them can see."""
    rng = np.random.default_rng(seed)
    truth = rng.binomial(1, share, tasks)
    seen = truth * (rng.random(tasks) > 1 / 3)
    answers = seen[:, None] ^ (rng.random((tasks, 5)) < np.linspace(0.05, 0.3, 5))
    task, worker = np.indices(answers.shape).reshape(2, -1)
    return annotations(task, worker, answers.ravel(), (tasks, 5, 2)), truth


def draw(truth, size, seed):
    drawn = np.random.default_rng(seed).choice(len(truth), size, replace=False)
    return dict(zip(drawn.tolist(), truth[drawn].tolist(), strict=True))


def holds(interval, value):
    return (interval.low <= value) & (value <= interval.high)


@pytest.mark.parametrize(("method", "draws"), [("auto", 40), ("em", 20)])
def test_figures_hold_where_the_model_is_wrong(method, draws):
    data, truth = biased_panel()
    accuracy = np.bincount(data.worker, data.answer == truth[data.task]) / len(truth)
    assert not holds(jaxds.fit(data, method).report.shares, truth.mean())[1]
    covered, widths = [], []
    for seed in range(draws):
        result = jaxds.fit(data, method, gold=draw(truth, 100, seed))
        workers, shares = result.report.accuracy, result.report.shares
        error = score(result.probabilities, np.where(result.is_gold, -1, truth)).error
        found = holds(shares, truth.mean())[1], holds(result.report.gold.error(), error)
        covered.append([*found, holds(workers, accuracy).mean()])
        own = binomtest(int(truth[result.is_gold].sum()), 100).proportion_ci(method="wilson")
        widths.append((shares.high - shares.low)[1] / (own.high - own.low))
    assert (np.mean(covered, axis=0) >= 0.85).all()
    assert np.mean(widths) < 0.9


def test_prediction_powered_inference_is_unbiased_and_falls_back_on_the_gold():
    rng, group = np.random.default_rng(0), np.arange(400_000) // 1000
    y = rng.random((len(group), 1)) < 0.3
    weights = 10.0 * (rng.random(len(y)) < 0.1)
    for f in (0.5 + 0.4 * y, rng.random(y.shape)):  # far too high, and useless
        found = corrected_means(f, y, weights, np.ones(len(y)), Grouping(group, 400), 0).interval()
        assert found.estimate.mean() == pytest.approx(0.3, abs=0.006)
        assert holds(found, 0.3).mean() > 0.92
    assert (found.high - found.low).mean() == pytest.approx(0.177, abs=0.005)


def test_a_worker_with_no_known_task_keeps_the_range_from_the_labels():
    data, truth = biased_panel(300)
    late = replace(data, worker=np.where((data.worker == 4) & (data.task >= 100), 5, data.worker))
    gold = dict(enumerate(truth[:100].tolist()))
    result = jaxds.fit(replace(late, workers=range(6)), gold=gold, gold_sample="random")
    row = result.to_polars("workers").row(by_predicate=pl.col("worker") == 5, named=True)
    assert 0.25 < row["accuracy_high"] - row["accuracy_low"] < 0.5
    assert 0.5 < row["accuracy"] < 0.8


def test_one_judge_gets_an_interval_no_wider_than_the_golds_own(tmp_path, capsys):
    files = JUDGES / "one_judge.csv", "--gold", JUDGES / "one_judge_gold.csv", "--out", tmp_path
    assert main(["fit", *map(str, files)]) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    (passed,) = (row for row in summary["shares"] if row["class"] == "pass")
    assert 0.74 <= passed["share_low"] < passed["share"] < passed["share_high"] <= 0.87
    assert summary["panel"]["independent"] == 1
    assert f"{passed['share_low']:.1%} to" in capsys.readouterr().err
    assert f"{summary['label_error']['high']:.1%}" in (tmp_path / "report.html").read_text("utf-8")


def test_only_known_answers_show_what_a_panel_with_shared_errors_is_worth():
    labels, truth = JUDGES / "shared_errors.csv", JUDGES / "shared_errors_truth.csv"
    assert "labels alone cannot reveal it" in repr(jaxds.diagnose(labels))
    worth = jaxds.fit(labels, gold=truth).report.gold.worth()
    wrong = pl.read_csv(labels).drop("task").to_numpy() != pl.read_csv(truth)[:, 1:].to_numpy()
    correlation = np.corrcoef(wrong.T)[np.triu_indices(6, 1)].mean()
    assert worth.correlation == pytest.approx(correlation, abs=0.005)
    assert worth.low < worth.independent == pytest.approx(2.1, abs=0.05)


def test_accepted_labels_meet_the_aim():
    data, truth = biased_panel(3000)
    met, shares = [], []
    for seed in range(20):
        result = jaxds.fit(data, gold=draw(truth, 400, seed), accept=0.8)
        assert result.accepted[result.is_gold].all()
        accepted = result.accepted & ~result.is_gold
        met.append(np.sum((result.positions == truth)[accepted]) >= 0.8 * accepted.sum())
        shares.append(accepted.mean())
    assert np.mean(met) >= 0.9
    assert np.mean(shares) > 0.7


def test_a_threshold_leaves_the_unsure_tasks_out_and_is_saved_with_the_model(tmp_path, capsys):
    files = JUDGES / "one_judge.csv", "--gold", JUDGES / "one_judge_gold.csv", "--out", tmp_path
    assert main(["fit", *map(str, files), "--accept", "0.9", "--gold-sample", "random"]) == 0
    table = pl.read_csv(tmp_path / "labels.csv").filter(pl.col("confidence") < 1)
    assert table["accepted"].to_list() == (table["label"] == "pass").to_list()
    accepted = table["accepted"].sum() + 150  # with the known ones
    assert f"accepted {accepted} of the 500 tasks" in capsys.readouterr().err
    again = jaxds.load(tmp_path).predict(JUDGES / "one_judge.csv").to_polars()
    assert again["accepted"].to_list() == (again["label"] == "pass").to_list()


def test_with_too_little_gold_it_says_how_much_would_do():
    data, truth = biased_panel(3000)
    result = jaxds.fit(data, gold=draw(truth, 10, 0), accept=0.8)
    np.testing.assert_array_equal(result.accepted, result.is_gold)
    needed = int(re.search(r"About (\d+) known answers", result.warnings[-1])[1])
    assert 10 < needed < 1000
    noise = np.random.default_rng(0).integers(2, size=len(truth))
    hopeless = jaxds.fit(data, gold=draw(noise, 600, 0), accept=0.9)
    assert "lower it" in hopeless.warnings[-1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"accept": 0.9}, "--accept needs known answers"),
        ({"accept": 0.9, "gold": {0: 0}, "method": "vote"}, "a method that takes them"),
        ({"accept": 95, "gold": {0: 0}}, "a share between 0 and 1"),
        ({"gold_sample": "some", "gold": {0: 0}}, "choose random, selected"),
    ],
)
def test_mistaken_options_are_refused(options, cause):
    with pytest.raises(jaxds.InputError, match=cause):
        jaxds.fit(biased_panel(20)[0], **options)


@pytest.mark.parametrize("method", ["auto", "em", "spa-kl"])
@pytest.mark.parametrize("name", ["gold_is_corrections", "gold_is_one_class"])
def test_selected_gold_is_noticed_fixes_its_tasks_and_harms_no_other(name, method):
    case = JOBS[name](np.random.default_rng(0))
    data, known = jaxds.read(case["rows"], layout="long"), case["known"]
    gold = dict(zip(known.tolist(), case["truth"][known].tolist(), strict=True))
    result, blind = jaxds.fit(data, method, gold=gold, accept=0.9), jaxds.fit(data, method)
    assert "the gold is no random sample" in result.warnings[0]
    np.testing.assert_array_equal(result.labels[known], case["truth"][known])
    others = ~result.is_gold
    np.testing.assert_allclose(result.probabilities[others], blind.probabilities[others])
    assert result.report.gold is None
    assert not result.accepted[others].any()
    np.testing.assert_allclose(result.report.shares, blind.report.shares, atol=0.02)


def test_the_kind_of_gold_can_be_declared():
    data, truth = biased_panel()
    result = jaxds.fit(data, gold=draw(truth, 100, 0), gold_sample="selected")
    assert (result.report.gold, result.warnings) == (None, ())
    positives = dict.fromkeys(np.flatnonzero(truth)[:100].tolist(), 1)
    result = jaxds.fit(data, gold=positives, gold_sample="random")
    assert result.report.gold is not None
    assert "although --gold-sample says so" in result.warnings[0]


@pytest.mark.parametrize("size", [3, 30, 300])
@pytest.mark.usefixtures("in_numpy")
def test_random_gold_is_seldom_doubted(size):
    (data, truth), rng = biased_panel(share=0.03), np.random.default_rng(0)
    draws = (np.where(rng.permutation(1500) < size, truth, -1) for _ in range(500))
    auto = jaxds.METHODS["auto"]
    assert sum(bool(judge_gold(data, auto, {"gold": gold})[2]) for gold in draws) <= 4


def two_systems():
    (first, low), (second, high) = biased_panel(1000, 1, 0.3), biased_panel(1000, 2, 0.6)
    answers = np.concatenate([first.answer, second.answer])
    data = annotations(*np.indices((2000, 5)).reshape(2, -1), answers, (2000, 5, 2))
    return data, np.concatenate([low, high]), {task: "ab"[task // 1000] for task in range(2000)}


def test_groups_get_shares_and_differences_that_hold():
    data, truth, by = two_systems()
    shares, covered = truth.reshape(2, -1).mean(axis=1), []
    for seed in range(20):
        result = jaxds.fit(data, gold=draw(truth, 200, seed), by=by)
        groups, gap = (
            result.to_polars(x).filter(**{"class": 1}) for x in ("groups", "differences")
        )
        covered += [*((groups["share_low"] <= shares) & (groups["share_high"] >= shares))]
        covered.append(
            gap["difference_low"][0] <= shares[0] - shares[1] <= gap["difference_high"][0]
        )
        assert gap["difference_high"][0] < 0
    assert groups.select("group", "tasks").rows() == [("a", 1000), ("b", 1000)]
    assert np.mean(covered) >= 0.9


def test_without_gold_a_group_and_a_prediction_have_their_own_shares_not_the_prior():
    def crowd(seed, share):
        rng = np.random.default_rng(seed)
        truth = rng.binomial(1, share, 3000)
        answers = truth[:, None] ^ (rng.random((3000, 3)) < 0.2)
        return annotations(
            *np.indices((3000, 3)).reshape(2, -1), answers.ravel(), (3000, 3, 2)
        ), truth

    (old, _), (new, truth) = crowd(0, 0.2), crowd(1, 0.7)
    # The pairs of three workers leave the matrices of `auto` a bias.
    for result, bias in ((jaxds.fit(old), 0.17), (jaxds.fit(old, "em", prior=[0.8, 0.2]), 0.04)):
        row = result.predict(new).to_polars("classes").row(1, named=True)
        assert row["share"] == pytest.approx(truth.mean(), abs=bias)
        assert row["share_low"] < truth.mean() < row["share_high"]
    grouped = jaxds.fit(new, by=dict(enumerate(truth.tolist())))
    shares = grouped.to_polars("groups").filter(**{"class": 1}).sort("group")["share"]
    np.testing.assert_allclose(shares, [0, 1], atol=0.04)
    assert "A bias toward one group would not show" in repr(grouped.report)


@pytest.mark.parametrize("flags", [[], ["--stream"]])
def test_the_truth_also_scores_the_vote(flags, tmp_path, capsys):
    data, truth = biased_panel(200)
    labels = pl.DataFrame({"task": data.task, "worker": data.worker, "label": data.answer})
    labels.write_csv(tmp_path / "labels.csv")
    pl.DataFrame({"task": range(200), "label": truth}).write_csv(tmp_path / "truth.csv")
    main(["fit", str(tmp_path / "labels.csv"), "--truth", str(tmp_path / "truth.csv"), *flags])
    wrong = (data.answer.reshape(-1, 5).sum(axis=1) > 2) != truth
    assert f"the vote errs on {wrong.mean():.2%}" in capsys.readouterr().err


def systems_table():
    rows = [
        (n, "ab"[n % 2], m, int(n % 2 or (n + m) % 5 == 0)) for n in range(60) for m in range(3)
    ]
    return pl.DataFrame(rows, ["task", "system", "worker", "label"], orient="row")


@pytest.mark.parametrize("layout", ["long", "wide", "prompts"])
def test_groups_come_from_a_column_of_any_layout(layout, tmp_path, capsys):
    table = systems_table()
    if layout == "wide":
        table = table.with_columns(pl.format("w{}", "worker").alias("worker"))
        table = table.pivot("worker", values="label")
    if layout == "prompts":  # both systems answer the same prompts
        table = table.with_columns(pl.col("task") // 2)
    table.write_csv(path := tmp_path / "in.csv")
    flags = ["--task", "task,system"] * (layout == "prompts")
    assert main(["fit", str(path), "--by", "system", "--out", str(tmp_path), *flags]) == 0
    told = capsys.readouterr().err
    assert "180 labels, 60 tasks, 3 workers, 2 classes" in told
    assert "The share of '1' in 'a' less that in 'b' is -9" in told
    groups = pl.read_csv(tmp_path / "groups.csv")
    assert groups.select("group", "tasks", "class").rows()[1::2] == [("a", 30, 1), ("b", 30, 1)]
    assert main(["predict", str(tmp_path), str(path), "--by", "system", *flags]) == 0
    assert "in 'a' less that in 'b'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("by", "cause"),
    [
        ("model", "no column 'model', which was given as the group"),
        ("worker", "task 0 is in the group 1 here, and in 0 before"),
        ({"x": "a"}, "names no task of the data"),
    ],
)
def test_mistaken_groups_are_refused(by, cause):
    with pytest.raises(jaxds.InputError, match=cause):
        jaxds.fit(systems_table(), by=by)


@pytest.mark.parametrize("flag", ["--by=system", "--keep-columns"])
def test_a_group_or_a_kept_column_that_is_a_formula_gets_the_warning(flag, tmp_path, capsys):
    table = systems_table().with_columns(pl.col("system").replace("a", "=3+3"))
    table.write_csv(path := tmp_path / "in.csv")
    assert main(["fit", str(path), flag, "--out", str(tmp_path)]) == 0
    assert "a spreadsheet would run '=3+3' as a formula" in capsys.readouterr().err


def test_every_question_compares_its_groups(tmp_path, capsys):
    table = systems_table().select(pl.exclude("label"), tone="label", topic=1 - pl.col("label"))
    table.write_csv(path := tmp_path / "in.csv")
    assert main(["fit", str(path), "--by", "system", "--all-questions"]) == 0
    assert capsys.readouterr().err.count("in 'a' less that in 'b'") == 2
