"""Known answers that were drawn by group, in rounds or unevenly, and tasks that share documents."""

import io
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm
from test_known import biased_panel, draw, holds

import jaxds
from experiments import designs
from jaxds.analysis.gold_plan import answers_needed, draw_tasks
from jaxds.analysis.intervals import Grouping
from jaxds.analysis.prediction_powered import corrected, corrected_means
from jaxds.cli import main
from jaxds.fitting.acceptance import Checked, choose_threshold

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")


def kinds(result):
    words = "lie together", "the probability 1", "least sure", "a promise of", "than chance does"
    return [next((x for x in words if x in warning), warning) for warning in result.warnings]


def frame(tasks, truth, **columns):
    return pl.DataFrame({"task": tasks, "label": truth[tasks], **columns})


@pytest.fixture(scope="module")
def study():
    return designs.load("simulated")


def test_the_corrected_outcome_is_the_formula_and_its_variance_that_over_clusters():
    rng = np.random.default_rng(0)
    y = 1.0 * (rng.random((6000, 1)) < rng.random(60).repeat(100)[:, None])
    f, pi = 0.3 + 0.3 * y * (rng.random(y.shape) < 0.9), np.repeat([1, 0.5, 0.1], 2000)
    checked = np.concatenate([rng.permutation(2000) < 2000 * x for x in (1, 0.5, 0.1)])
    grouping = Grouping(np.zeros(6000, int), 1, np.arange(6000) // 100)
    drawn = checked & (pi < 1)
    line = f + np.average((y - f)[drawn], weights=1 / pi[drawn] - 1, axis=0)  # λ is cut to 1
    z = line + (checked / pi)[:, None] * (y - line)
    np.testing.assert_allclose(corrected(f, y, checked / pi, np.ones(6000), grouping)[0], z)
    found = corrected_means(f, y, checked / pi, np.ones(6000), grouping, 0).interval()
    assert found.estimate.item() == pytest.approx(z.mean())
    error = z.reshape(60, 100).mean(axis=1).std() / np.sqrt(60)
    assert found.standard_error.item() == pytest.approx(error, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("design", list(designs.DESIGNS)[1:])
def test_intervals_hold_however_the_gold_was_drawn(design):
    pytest.importorskip("statsmodels")
    (found,) = designs.trials("simulated", design, list(range(50)))
    assert min(value for name, value in found.items() if "width" not in name) >= 88


def test_an_oversampled_group_is_weighted_or_else_noticed():
    data, truth = biased_panel(2000)
    truth[:200] = 1  # the judges miss that the first tasks are all positive
    rng, by = np.random.default_rng(0), dict(enumerate((np.arange(2000) < 200).tolist()))
    tasks = np.r_[rng.permutation(200)[:100], 200 + rng.permutation(1800)[:100]]
    told = frame(tasks, truth, probability=np.repeat([0.5, 1 / 18], 100))
    stated, grouped = jaxds.fit(data, gold=told), jaxds.fit(data, gold=told[:, :2], by=by)
    assert holds(stated.report.shares, truth.mean())[1]
    np.testing.assert_allclose(stated.report.shares, grouped.report.shares, atol=0.02)
    assert stated.warnings == grouped.warnings == ()
    unsaid = jaxds.fit(data, gold=told[:, :2])
    assert not holds(unsaid.report.shares, truth.mean())[1]
    assert "lie together" in kinds(unsaid)
    for gold, options in ((told[:100], {}), (told[100:, :2], {"by": by})):
        partial = jaxds.fit(data, gold=gold, accept=0.6, **options)
        assert f"only about {90 if options else 10}% of the tasks" in partial.warnings[0]
        assert not partial.accepted[~partial.is_gold].any()


def test_tasks_picked_on_purpose_speak_only_for_themselves_and_teach_nothing():
    data, truth = biased_panel(2000)
    first = jaxds.fit(data, gold=(gold := draw(truth, 150, 0)))
    wrong = np.flatnonzero(first.positions != truth)[:100]
    both = frame(np.r_[list(gold), wrong], truth, probability=[None] * 150 + [1.0] * 100)
    second = jaxds.fit(data, gold=both)
    np.testing.assert_array_equal(second.positions[wrong], truth[wrong])
    others = ~second.is_gold
    np.testing.assert_allclose(second.probabilities[others], first.probabilities[others])
    assert second.warnings == ()
    assert second.to_polars("outcomes")["z_1"][wrong].to_list() == pytest.approx(truth[wrong])
    assert kinds(jaxds.fit(data, gold=both[150:])) == ["the probability 1"]
    census = jaxds.fit(data, gold=frame(np.arange(2000), truth, probability=1))
    assert census.report.shares.estimate[1] == pytest.approx(truth.mean())


def test_a_round_of_the_least_sure_tasks_is_noticed_where_the_votes_do_not_show_it():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=3000)
    answers = truth[:, None] ^ (rng.random((3000, 12)) < [0.15, 0.15, *[0.5] * 10])
    data = jaxds.read(answers, layout="matrix")
    first = jaxds.fit(data, gold=(gold := draw(truth, 150, 0)))
    unsure = np.argsort(first.confidence)[:60]
    second = jaxds.fit(data, gold=gold | dict(zip(unsure, truth[unsure], strict=True)))
    assert "least sure" in set(kinds(second)) - set(kinds(first))
    assert second.report.gold is None


@pytest.mark.parametrize("start", [0, 700])
def test_a_run_of_rows_is_noticed_and_backs_no_promise(start):
    data, truth = biased_panel()
    result = jaxds.fit(data, gold=frame(np.arange(start, start + 200), truth), accept=0.7)
    assert kinds(result) == ["lie together", "a promise of"]
    assert "These intervals may be too narrow" in repr(result.report)


@pytest.mark.parametrize("fault", [None, "shuffled", "rotated"])
def test_gold_that_is_out_of_step_gets_a_warning(fault, study):
    tasks = np.random.default_rng(0).permutation(2000)[:100]
    said = {None: study.truth[tasks], "shuffled": np.sort(study.truth[tasks])}
    said["rotated"] = (study.truth[tasks] + 2) % 4
    result = jaxds.fit(study.blind.data, "em", gold=dict(zip(tasks, said[fault], strict=True)))
    assert ("than chance does" in kinds(result)) == (fault is not None)


@pytest.mark.parametrize("flags", [[], ["--stream"]])
def test_gold_files_as_users_give_them(flags, tmp_path, capsys):
    data, truth = biased_panel(600)
    labels = pl.DataFrame({"task": data.task, "worker": data.worker, "label": data.answer})
    labels.write_csv(tmp_path / "in.csv")
    tasks = np.r_[0:300:3, 300:600:10]
    gold = frame(tasks, truth, probability=np.repeat([1 / 3, 0.1], [100, 30]))
    gold[:100].write_csv(tmp_path / "a.csv", separator=";", decimal_comma=True)
    rows = [f"{truth[x]},10%,{x}" for x in tasks[100:]] + ["1,10%,x1", "0,10%,x2", ",10%,x3"]
    (tmp_path / "b.csv").write_text("\n".join(["Verdict,Probability,ID", *rows]))
    files = [x for name in "ab" for x in ("--gold", str(tmp_path / f"{name}.csv"))]
    assert main(["fit", str(tmp_path / "in.csv"), *files, "--out", str(tmp_path), *flags]) == 0
    told = capsys.readouterr().err
    assert "warning: left out 2 known answers whose task is not in the labels: 'x1', 'x2'" in told
    shares = json.loads((tmp_path / "summary.json").read_text())["shares"]
    expected = jaxds.fit(data, gold=gold).report.shares
    assert shares[1]["share_low"] == pytest.approx(expected.low[1], abs=1e-4)


@pytest.mark.parametrize(
    ("probability", "cause"),
    [
        ([0.5, 0.0], "row 1.*: the column 'probability' has 0.0"),
        ([20.0, 0.5], "above 0 and at most 1"),
        (["0.5", "high"], "has 'high'"),
        ([0.5, None], "task 1 has no probability"),
    ],
)
def test_mistaken_probabilities_are_refused(probability, cause):
    data, truth = biased_panel(20)
    with pytest.raises(jaxds.InputError, match=cause):
        jaxds.fit(data, gold=frame([0, 1], truth, probability=probability))


@pytest.mark.parametrize("size", [5, 38])
def test_a_draw_takes_each_task_with_the_probability_that_it_states(size):
    result, seen, stated = jaxds.fit(biased_panel(40)[0]), np.zeros(40), np.zeros(40)
    for seed in range(2000):
        tasks, stated[tasks] = draw_tasks(result, size, seed)
        assert len(set(tasks)) == size
        seen[tasks] += 1 / 2000
    np.testing.assert_allclose(seen, stated, atol=0.035)
    assert np.corrcoef(stated, result.confidence)[0, 1] < -0.5


def test_drawn_files_show_the_task_and_come_back_in_rounds(tmp_path, capsys):
    data, truth = biased_panel(800)
    table = pl.DataFrame(data.answer.reshape(800, 5), [f"judge{x}" for x in range(5)])
    texts = [f"text {x}, of some length" for x in range(800)]
    table.with_columns(id=np.arange(800), text=pl.Series(texts), truth=1).write_csv(
        path := tmp_path / "in.csv"
    )
    gold, rounds = [], []
    for size in (150, 20):
        flags = "--draw-gold", str(size), "--show", "id,text,truth", *gold
        assert main(["queue", str(path), *flags]) == 0
        out, told = capsys.readouterr()
        drawn = pl.read_csv(io.StringIO(out))
        own = ["id", "text", "input_truth"]
        assert drawn.columns == ["task", "label", "probability", "draw_round", *own]
        assert drawn["text"].to_list() == [texts[x] for x in drawn["task"]]
        assert "±5 takes" in told
        with pytest.raises(jaxds.InputError, match="fill in the column 'label'"):
            jaxds.fit(path, gold=drawn)
        rounds.append(drawn.with_columns(label=truth[drawn["task"]]))
        rounds[-1].write_csv(file := tmp_path / f"{size}.csv")
        gold += ["--gold", str(file)]
    first, both = jaxds.fit(path, gold=rounds[0]), jaxds.fit(path, gold=gold[1::2])
    assert (both.is_gold.sum(), both.warnings) == (170, ())
    np.testing.assert_allclose(
        jaxds.fit(path, gold=pl.concat(rounds)).report.shares, both.report.shares
    )
    assert both.report.shares.standard_error[0] < 1.1 * first.report.shares.standard_error[0]
    with_first_rows = jaxds.fit(path, gold=[frame(np.arange(100), truth), rounds[0]])
    assert with_first_rows.report.gold.picked.sum() == 100
    half = rounds[0].with_columns(label=pl.when(pl.int_range(150) < 60).then("label"))
    assert jaxds.fit(path, gold=half).warnings == ()


def test_the_answers_that_a_width_takes_give_that_width(study):
    rng = np.random.default_rng(0)
    result = designs.even(study, rng)
    (needed,) = answers_needed(result, result.report.gold, 0.04)
    shares = designs.uneven(study, rng, (needed,)).report.shares
    assert np.max(shares.high - shares.low) / 2 == pytest.approx(0.04, rel=0.1)
    share = study.blind.probabilities.mean(axis=0).max()
    least, most = answers_needed(study.blind, None, 0.04)
    assert (
        least < most == pytest.approx(norm.isf(0.025) ** 2 * share * (1 - share) / 0.04**2, abs=15)
    )
    assert answers_needed(result, result.report.gold, 0.01) is None


@pytest.mark.parametrize("known", [300, 1000])
def test_a_threshold_is_seldom_found_where_accuracy_is_just_under_the_aim(known):
    rng = np.random.default_rng(0)
    others, found = rng.uniform(0.8, 1, 20_000), 0
    for _ in range(500):
        right, each = rng.random(known) < 0.895, np.arange(known)
        checked = Checked(rng.uniform(0.8, 1, known), right, np.ones(known), each)
        found += choose_threshold(checked, others, 0.9) is not None
    assert found <= 50


def test_a_threshold_weighs_the_known_tasks():
    """The few tasks that stand for most of the job are right far less often."""
    right = np.r_[np.ones(500), np.arange(100) < 80]
    checked = Checked(np.full(600, 0.9), right, np.ones(600), np.arange(600))
    others = np.full(10_000, 0.9)
    assert choose_threshold(checked, others, 0.9) == 0.9
    assert (
        choose_threshold(checked._replace(weight=np.repeat([2, 90], [500, 100])), others, 0.9)
        is None
    )


def twin_systems(seed, shared):
    """Most tasks of a document have one class. It belongs to one of two equal systems, or both."""
    rng, task = np.random.default_rng(seed), np.arange(1200)
    document = task // 40
    truth = rng.integers(2, size=30)[document] ^ (rng.random(1200) < 0.1)
    answers = truth[:, None] ^ (rng.random((1200, 3)) < 0.15)
    table = pl.DataFrame(answers, ["a", "b", "c"])
    return table.with_columns(
        task=task, document=document, system=(task if shared else document) % 2
    ), truth


@pytest.mark.parametrize("known", [0, 150])
def test_clusters_keep_equal_systems_equal_and_pair_them(known):
    def gap(seed, shared):
        table, truth = twin_systems(seed, shared)
        gold = draw(truth, known, seed) if known else None
        result = jaxds.fit(table, "em", gold=gold, by="system", cluster="document")
        unaware = replace(result, data=replace(result.data, clusters={}))
        return [x.to_polars("differences").row(0)[4:6] for x in (result, unaware)], unaware

    apart = np.array([gap(seed, False)[0] for seed in range(20)])
    clustered, independent = np.mean(apart.prod(axis=2) < 0, axis=0)
    assert clustered >= 0.9 > 0.7 > independent
    (paired, unpaired), unaware = gap(0, True)
    assert np.ptp(paired) < np.ptp(unpaired) * 1.1 < np.ptp(apart[0, 0]) / 2
    assert "taken as independent" in repr(unaware.report)


def test_grades_are_compared_by_their_means_and_many_comparisons_hold_together(tmp_path, capsys):
    data, truth, system, document = designs.simulated()
    table = pl.DataFrame({"task": data.task, "worker": data.worker, "label": 10 * data.answer})
    table = table.with_columns(system=system[data.task], half=document[data.task] % 2)
    table.with_columns(length=pl.col("task") / 4, note=pl.col("worker")).write_csv(
        tmp_path / "in.csv"
    )
    frame(np.arange(2000), 10 * truth).write_csv(tmp_path / "gold.csv")
    flags = ["--by", "system,half", "--ordered", "--keep-columns", "--out", str(tmp_path)]
    assert (
        main(["fit", str(tmp_path / "in.csv"), "--gold", str(tmp_path / "gold.csv"), *flags]) == 0
    )
    told = capsys.readouterr().err
    assert "of the 28 differences between groups are clear of zero" in told
    groups, gaps, labels, outcomes = (
        pl.read_csv(tmp_path / f"{x}.csv") for x in ("groups", "differences", "labels", "outcomes")
    )
    first, last = (10 * truth[(system == x) & (document % 2 == 0)] for x in (0, 3))
    assert groups.row(0, named=True)["mean"] == pytest.approx(first.mean())
    row = gaps.filter(group="0 | 0", other="3 | 0").row(0, named=True)
    assert (row["class"], row["difference"]) == (None, pytest.approx(first.mean() - last.mean()))
    error = np.sqrt((first.var() + last.var()) / 250)
    for name, tail in (("alone", 0.025), ("difference", 0.025 / 28)):
        half = (row[f"{name}_high"] - row[f"{name}_low"]) / 2
        assert half == pytest.approx(norm.isf(tail) * error, rel=0.03)
    assert labels.columns[-3:] == ["system", "half", "length"]
    assert labels["length"].to_list() == outcomes["length"].to_list() == [*np.arange(2000) / 4]
    np.testing.assert_allclose(outcomes["grade"], 10 * truth, atol=1e-9)


def test_a_share_near_zero_keeps_a_short_interval():
    """The model's probabilities vary, and so does the estimate, which no binomial's would at 0."""
    rng, y = np.random.default_rng(0), np.zeros((500, 1))
    for _ in range(20):
        f, weights = rng.random(y.shape) ** 8 / 3, 5.0 * (rng.permutation(500) < 100)
        found = corrected_means(
            f, y, weights, np.ones(500), Grouping(np.zeros(500, int), 1), 1
        ).interval()
        assert found.low.item() < 0.001 < 0.02 < found.high.item() < 0.06
