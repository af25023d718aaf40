"""Judges beside people, and agreement as a paper reports it."""

import io
import json
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.stats import false_discovery_control, ttest_1samp

import jaxds
from jaxds.analysis.reliability import agreement_measures
from jaxds.checks.agreement import agreement
from jaxds.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
MODELS = "gemini_flash", "gemini_pro", "gpt-4o", "llama-31", "gpt-4o-mini", "mistral-v03"


def answers(accuracies, truth, rng, classes=3, missing=0.0):
    shape = len(truth), np.shape(accuracies)[-1]
    found = np.where(
        rng.random(shape) < accuracies, truth[:, None], rng.integers(classes, size=shape)
    )
    return np.where(rng.random(shape) < missing, np.nan, found)


def long(matrix, prefix, names=None):
    task, worker = np.nonzero(~np.isnan(matrix))
    label = matrix[task, worker].astype(int)
    table = {"task": task, "worker": [f"{prefix}{x}" for x in worker]}
    return pl.DataFrame(table | {"label": label if names is None else np.array(names)[label]})


def job(tasks=300, seed=0, judges=(0.95, 0.6, 0.1), missing=0.2):
    truth = (rng := np.random.default_rng(seed)).integers(3, size=tasks)
    return answers(judges, truth, rng), answers([0.9, 0.8, 0.7, 0.5], truth, rng, missing=missing)


@pytest.mark.parametrize(
    ("name", "flags", "rates", "advantages"),
    [
        ("framing", ["--margin", "0.15"], [1, 1, 1, 0.5, 1, 0.25], [83, 91, 92, 80, 87, 80]),
        ("summeval", ["--margin", "0.2", "--ordered"], [0] * 6, [46, 44, 48, 58, 54, 62]),
    ],
)
def test_the_figures_of_calderon_and_others(name, flags, rates, advantages, data_dir, capsys):
    if not (folder := data_dir / name).is_dir():
        pytest.skip(f"JAXDS_DATA has no {name}")
    files = str(folder / "labels.csv"), "--people", str(folder / "people.csv.gz")
    assert main(["judges", *files, *flags]) == 0
    rows = pl.read_csv(io.StringIO(capsys.readouterr().out)).rows_by_key("judge", unique=True)
    assert [rows[x][0] for x in MODELS] == rates
    assert [round(100 * rows[x][1]) for x in MODELS] == advantages


@pytest.mark.parametrize("ordered", [False, True])
def test_the_test_is_the_papers_step_by_step(ordered):
    judges, people = job()
    judges[:100, 1], people[25:, 3] = np.nan, np.nan  # the last person has too few tasks

    def score(answer, others):
        return -np.sqrt(np.mean((answer - others) ** 2)) if ordered else np.mean(answer == others)

    found = jaxds.judges(long(judges, "j"), long(people, "p"), margin=0.1, ordered=ordered)
    for number, judge in enumerate(judges.T):
        p_values, advantages = [], []
        for person in range(3):
            scores = [
                (score(answer, others), score(row[person], others))
                for answer, row in zip(judge, people, strict=True)
                if len(others := np.delete(row, person)[~np.isnan(np.delete(row, person))])
                and not np.isnan(answer + row[person])
            ]
            own, theirs = np.round(scores, 9).T
            lead = 1.0 * (theirs >= own) - (own >= theirs)
            p_values.append(ttest_1samp(lead, 0.1, alternative="less").pvalue)
            advantages.append(np.mean(own >= theirs))
        row = found.to_polars().row(by_predicate=pl.col("judge") == f"j{number}", named=True)
        assert row["winning_rate"] == np.mean(false_discovery_control(p_values, method="by") < 0.05)
        assert row["advantage_probability"] == pytest.approx(np.mean(advantages))
    assert found.to_pandas()["can_replace"].tolist()[::2] == [True, False]


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_no_judge_passes_that_a_constant_answer_would_match(ordered, seed):
    truth = (rng := np.random.default_rng(seed)).choice(3, 400, p=[0.04, 0.92, 0.04])
    people, constant = answers([0.9] * 3, truth, rng), np.ones(400)
    nearly = np.where(rng.random(400) < 0.02, 0, constant)
    judges = long(np.c_[truth, constant, nearly], "j")
    result = jaxds.judges(judges, long(people, "p"), ordered=ordered)
    table = result.to_polars().sort("judge")
    assert table["winning_rate"].to_list() == [1, 1, 1]  # as published
    assert table["can_replace"].to_list() == [True, False, False]
    assert "'j1' fails despite its winning rate: it is not significantly better" in repr(result)


@pytest.mark.parametrize("ordered", [False, True])
def test_skipped_tasks_count_against_a_judge(ordered):
    truth, hard = (rng := np.random.default_rng(0)).integers(3, size=600), np.arange(600) < 200
    people = long(answers(np.where(hard, 0.7, 0.98)[:, None] * np.ones(4), truth, rng), "p")
    poor = answers(np.where(hard, 0.2, 0.99)[:, None], truth, rng)
    skipping = np.where(hard[:, None], np.nan, poor)
    result = jaxds.judges(long(np.c_[skipping, poor, truth], "j"), people, ordered=ordered)
    table = result.to_polars()
    assert table["judge", "skipped"].rows() == [("j2", 0), ("j1", 0), ("j0", 200)]
    assert table["agreement"].is_sorted(descending=True)
    assert table["winning_rate", "can_replace", "beats_constant"].row(2) == (1, False, True)
    assert "'j0' did not answer up to 200 of the people's 600 tasks" in result.warnings[0]
    # The verdict does not depend on whether another judge answered those tasks.
    alone, named = long(skipping, "j"), ["p0", "p1", "p2", "p3"]
    for sources in (alone, people), (pl.concat([alone, people]), named):
        row = jaxds.judges(*sources, ordered=ordered).to_polars()
        assert row["can_replace", "skipped"].row(0) == (False, 200)
        assert row["agreement"].item() == pytest.approx(table["agreement"][2])


def test_the_best_panel_is_found_and_scored_on_other_tasks():
    judges, people = job(1000, judges=(0.3, 0.6, 0.1, 0.65, 0.6, 0.2), missing=0)

    def agreeing(panel):
        votes = np.sum(judges[:, panel, None] == np.arange(3), axis=1)
        tied = votes == votes.max(axis=1, keepdims=True)
        shares = np.mean(people[..., None] == np.arange(3), axis=1)
        return np.mean(np.sum(tied * shares, axis=1) / tied.sum(axis=1))

    panels = jaxds.judges(long(judges, "j"), long(people, "p")).to_polars("panels")
    for size, names, value, *_ in panels.rows():
        best = max(combinations(range(6), size), key=agreeing)
        assert names == ", ".join(f"j{x}" for x in best)
        assert value == pytest.approx(agreeing(best), abs=0.02)
    judges, people = job(100, judges=[0.0] * 12, missing=0)  # the best of these is lucky
    panels = jaxds.judges(long(judges, "j"), long(people, "p")).to_polars("panels")
    assert max(map(agreeing, combinations(range(12), 4))) > 0.38 > 0.36 > panels["agreement"].mean()


def test_one_file_of_words_with_the_people_named(tmp_path, capsys):
    judges, people = job(missing=0)
    grades = ["poor", "fair", "good"]
    both = pl.concat([long(judges, "=j", grades), long(people, "p", grades)])
    both.with_columns(prompt=pl.col("task") // 5).write_csv(path := tmp_path / "in.csv")
    flags = "--ordered", "--classes", ",".join(grades), "--cluster", "prompt", "--out", tmp_path
    assert main(list(map(str, ["judges", path, "--people", "p0,p1,p2,p3", *flags]))) == 0
    assert "a spreadsheet would run '=j0'" in capsys.readouterr().err
    best = pl.read_csv(tmp_path / "judges.csv").row(0, named=True)
    gaps = judges[:, 0] - people.mean(axis=1)
    assert (best["bias"], best["rmse"]) == pytest.approx((gaps.mean(), np.sqrt(np.mean(gaps**2))))
    observed = np.mean(judges[:, :1] == people)
    chance = sum(np.mean(judges[:, 0] == k) * np.mean(people == k) for k in range(3))
    assert best["kappa"] == pytest.approx((observed - chance) / (1 - chance))
    alphas = pl.read_csv(tmp_path / "agreement.csv").filter(pl.col("measure").str.contains("alpha"))
    apart = [agreement(jaxds.read(long(x, "w")), ordered=True).alpha for x in (people, judges)]
    assert alphas["among"].to_list() == ["people", "judges", "all"]
    assert alphas["value"][:2].to_list() == pytest.approx(apart)


def test_what_cannot_be_compared_is_told():
    judges, people = (long(x, "w") for x in job())
    with pytest.warns(jaxds.JaxdsWarning, match="no winning rate for 'w0'"):
        lone = jaxds.judges(judges, people.filter(worker="w0")).to_polars()
    assert lone["winning_rate"].null_count() == lone["agreement"].count() == 3
    with pytest.warns(jaxds.JaxdsWarning, match="tasks of the people that no judge answered"):
        jaxds.judges(judges.filter(pl.col("task") > 50), people)
    for others, options, cause in [
        (people.with_columns(pl.col("task") + 1000), {}, "none of the judges' tasks"),
        (people.with_columns(pl.col("label") + 5), {}, "Write the classes alike"),
        (["w0", "nobody"], {}, "must be some of the workers"),
        (people, {"margin": 20}, "such as 0.2"),
    ]:
        with pytest.raises(jaxds.InputError, match=cause):
            jaxds.judges(judges, others, **options)


@pytest.mark.usefixtures("in_numpy")
def test_kappa_and_raw_agreement_are_those_of_worked_examples():
    """Two textbook examples: ten subjects with fourteen raters, and two readers of proposals."""
    counts = [[0, 0, 0, 0, 14], [0, 2, 6, 4, 2], [0, 0, 3, 5, 6], [0, 3, 9, 2, 0], [2, 2, 8, 1, 1]]
    counts += [[7, 7, 0, 0, 0], [3, 2, 6, 3, 0], [2, 5, 3, 2, 2], [6, 5, 2, 1, 0], [0, 2, 2, 3, 7]]
    many = np.array([np.arange(5.0).repeat(row) for row in counts])
    found = agreement_measures(jaxds.read(long(many, "w")), False)
    assert found["Fleiss' kappa"].estimate == pytest.approx(0.210, abs=5e-4)
    assert found["raw agreement"].estimate == pytest.approx(0.378, abs=5e-4)
    two = np.repeat([[1.0, 1], [1, 0], [0, 1], [0, 0]], [20, 5, 10, 15], axis=0)
    table = jaxds.fit(long(two, "w"), "vote").to_polars("agreement")
    assert table.filter(measure="Cohen's kappa")["value"].item() == pytest.approx(0.4)
    perfect = agreement_measures(jaxds.read(long(two[:, [0, 0]], "w")), False)
    assert all(0.8 < x.low < 0.95 < x.estimate == pytest.approx(x.high) for x in perfect.values())


@pytest.mark.parametrize("how", ["memory", "stream", "repeats"])
def test_fleiss_kappa_gives_every_task_the_same_weight(how, tmp_path):
    """Hard tasks have ten raters, easy ones two, and some one. The formulas are Gwet's."""
    truth, hard = (rng := np.random.default_rng(0)).integers(3, size=300), np.arange(300) < 100
    matrix = answers(np.where(hard, 0.4, 0.95)[:, None] * np.ones(10), truth, rng)
    matrix[~hard, 2:], matrix[270:, 1], matrix[270:, 0] = np.nan, np.nan, 0
    counts = np.sum(matrix[..., None] == np.arange(3), axis=1)
    raters = counts.sum(axis=1, keepdims=True)
    observed = np.mean(np.sum(counts * (counts - 1) / (raters * (raters - 1)).clip(1), 1)[:270])
    chance = np.sum(np.mean(counts / raters, axis=0) ** 2)
    rows = long(matrix, "w")
    pl.concat([rows, rows[:500]] if how == "repeats" else [rows]).write_csv(tmp_path / "in.csv")
    flags = "--method", "vote", "--stream" if how == "stream" else "--no-stream"
    assert main(["fit", str(tmp_path / "in.csv"), *flags, "--out", str(tmp_path / "out")]) == 0
    measures = json.loads((tmp_path / "out/summary.json").read_text())["agreement"]["measures"]
    values = {row["measure"]: row["value"] for row in measures}
    assert values["raw agreement"] == pytest.approx(observed, abs=1e-4)
    assert values["Fleiss' kappa"] == pytest.approx((observed - chance) / (1 - chance), abs=1e-4)


@pytest.mark.parametrize(("ordered", "workers"), [(False, 2), (False, 4), (True, 4)])
@pytest.mark.usefixtures("in_numpy")
def test_the_errors_of_agreement_are_the_jackknifes(ordered, workers):
    truth = (rng := np.random.default_rng(1)).choice(4, 200, p=[0.1, 0.1, 0.2, 0.6])
    data = jaxds.read(long(answers([0.9, 0.5, 0.7, 0.7][:workers], truth, rng, 4, 0.15), "w"))
    found, tasks = agreement_measures(data, ordered), np.arange(len(data.tasks))
    without = [agreement_measures(data.select(tasks != x), ordered) for x in tasks]
    for name, interval in found.items():
        error = np.std([x[name].estimate for x in without]) * np.sqrt(len(tasks) - 1)
        assert interval.standard_error == pytest.approx(error, rel=0.03)
        assert interval.high - interval.low == pytest.approx(2 * 1.96 * error, rel=0.05)
