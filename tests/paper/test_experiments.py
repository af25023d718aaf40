"""The experiments: their quick mode from end to end, resumption, and their measures."""

import gzip
from functools import partial
from importlib import import_module

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom

import jaxds
from experiments import (
    ablations,
    amt,
    criteria,
    identifiability,
    leaderboard,
    published,
    real_sets,
    runner,
    synthetic,
    theory,
    times,
    uci,
)
from experiments.__main__ import main
from experiments.crowds import annotations, keep_each
from experiments.display import spread_table
from experiments.latex import latex_tables
from experiments.measures import (
    UNGUARDED,
    label_error,
    match_classes,
    renamed_error,
    timed_fit,
    unguarded_em,
)


def forget_loaded_sets():
    for load in (leaderboard.load, real_sets.load):
        load.cache_clear()


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    """Simulated files under the names of the real sets that quick mode reads."""
    rng = np.random.default_rng(0)

    def crowd(name, tasks):
        truth = rng.integers(2, size=tasks)
        answers = truth[:, None] ^ (rng.random((tasks, 12)) < 0.15)
        labels = "".join(f"{n},{m},{answer}\n" for (n, m), answer in np.ndenumerate(answers))
        known = "".join(f"{n},{y}\n" for n, y in [("a", "b"), *enumerate(truth)])
        return {
            f"{name}/labels.csv": f"task,worker,label\n{labels}".encode(),
            f"{name}/truth.csv": known.encode(),
        }

    files = crowd("bluebird", 60)
    features = rng.integers(3, size=(600, 8))
    nursery = "".join(
        ",".join(map(str, [*row, int(row[0] + row[1] > 2)])) + "\n" for row in features
    )
    header = "parents,has_nurs,form,children,housing,finance,social,health,class\n"
    files["uci/nursery.csv.gz"] = gzip.compress((header + nursery).encode())
    for name, content in (files | crowd("dog", 60) | crowd("rte", 400)).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    monkeypatch.setenv("JAXDS_DATA", str(tmp_path))
    forget_loaded_sets()
    yield
    forget_loaded_sets()


@pytest.mark.parametrize("name", sorted(runner.EXPERIMENTS.keys() - {"known", "evidence"}))
def test_quick_mode_differs_from_the_full_one_only_in_its_data(name):
    """Tuning is left out: it has one method, and its size is that of its grid of constants."""
    of_data = {"name", "busiest", "case", "p", "shares", "tasks", "size", "depth", "seed", "seeds"}
    of_data.add("share")

    def calls(quick):
        jobs = import_module(f"experiments.{name}").jobs(runner.Settings(quick=quick))
        return {
            (job.func, *((key, str(x)) for key, x in job.keywords.items() if key not in of_data))
            for job in jobs
        }

    assert calls(quick=True) == calls(quick=False)


@pytest.mark.usefixtures("stand_ins")
def test_an_experiment_writes_its_table_and_figure_and_is_not_run_twice(tmp_path):
    command = ["amt", "--quick", "--methods", "vote", "--out", str(tmp_path)]
    assert main(command) == 0
    assert "(21.29)" in (tmp_path / "amt.md").read_text("utf-8")
    assert (tmp_path / "amt.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "amt.pdf").read_bytes().startswith(b"%PDF")
    assert "Majority vote" in (tmp_path / "amt.svg").read_text("utf-8")
    assert "Majority vote & " in (tmp_path / "amt.tex").read_text("utf-8")
    before = (tmp_path / "amt.csv").read_bytes()  # its timings would differ in a second run
    assert main(command) == 0
    assert (tmp_path / "amt.csv").read_bytes() == before


@pytest.mark.slow
@pytest.mark.usefixtures("stand_ins")
def test_quick_mode_runs_every_method_and_writes_every_table_and_figure(tmp_path):
    pytest.importorskip("sklearn")
    pytest.importorskip("crowdkit")
    out = tmp_path / "out"
    assert main(["--quick", "--out", str(out)]) == 0
    for name in runner.EXPERIMENTS:
        assert "| --- |" in (out / f"{name}.md").read_text("utf-8")
    for name in runner.EXPERIMENTS.keys() - {"known", "designs", "evidence", "uci", "ranges"}:
        assert f"![{name}]({name}.png)" in (out / f"{name}.md").read_text("utf-8")
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")

    def ran(name, column="method"):
        return set(pl.read_csv(out / f"{name}.csv", infer_schema=False)[column])

    assert ran("amt") == {*amt.METHODS, None}  # the rounds have no method
    assert ran("leaderboard") == {*jaxds.METHODS, "crowd-kit"}
    assert ran("synthetic") > {*published.UNIFORM_PRIOR, "spa-kl, matched", UNGUARDED}
    assert ran("uci") > {*published.UCI, UNGUARDED, uci.LONGER, uci.OTHER_LISTS}
    header = (out / "uci.csv").read_text("utf-8").splitlines()[0]
    assert header == "name,seed,encoding,train_share,p,method,error,seconds,paper"
    assert ran("ablations", "variant") > set().union(*ablations.VARIANTS.values())
    assert pl.read_csv(out / "amt.csv")["error"].max() < 10
    errors = dict(pl.read_csv(out / "uci.csv").select("method", "error").iter_rows())
    assert errors["single best"] <= errors["vote"] < errors["single worst"]


def test_a_run_goes_on_after_an_interruption_and_a_torn_line(tmp_path):
    calls, journal = [], tmp_path / "squares.jsonl"

    def square(x):
        calls.append(x)
        if calls == [0, 1, 2]:
            raise KeyboardInterrupt
        yield {"square": x * x}

    jobs = [partial(square, x=x) for x in range(4)]
    with pytest.raises(KeyboardInterrupt):
        runner.collect(jobs, journal)
    journal.write_text(journal.read_text()[:-5])
    assert runner.collect(jobs, journal).rows() == [(0, 0), (1, 1), (2, 4), (3, 9)]
    assert runner.collect(jobs[::-1], journal)["square"].to_list() == [9, 4, 1, 0]
    assert calls == [0, 1, 2, 1, 2, 3]
    runner.collect(jobs[1:2], journal, fresh=True)
    runner.collect(jobs, journal)
    assert calls[6:] == [1]


@pytest.mark.usefixtures("stand_ins")
@pytest.mark.parametrize("name", ["amt", pytest.param("synthetic", marks=pytest.mark.slow)])
def test_a_users_function_gets_a_row_with_its_options_and_always_runs(name, tmp_path):
    seen = []

    def mine(data, power):
        seen.append(power)
        shares = jaxds.vote(data) ** power
        return shares / shares.sum(axis=1, keepdims=True)

    settings = runner.Settings(quick=True, trials=1, methods=[partial(mine, power=2), "vote"])
    for _ in range(2):
        assert "| mine(power=2) |" in runner.run(name, settings, tmp_path)
    assert seen == [2, 2]
    assert main([name, "--quick", "--methods", "jaxds:vote", "--out", str(tmp_path)]) == 0
    assert "| vote() |" in (tmp_path / f"{name}.md").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.usefixtures("stand_ins")
def test_the_times_replace_only_the_marked_part_of_the_page(tmp_path):
    (page := tmp_path / "page.md").write_text(times.PAGE.read_text("utf-8"), "utf-8")
    table = times.write(page, ["em"], ["bluebird"])
    before, after = (x.read_text("utf-8").split("<!--") for x in (times.PAGE, page))
    assert "(0.02)" in table
    assert after == [before[0], f" times -->\n{table}", before[2]]


def test_tables_in_latex():
    lines = latex_tables("### In %\n\n| a | b |\n| --- | --: |\n| MV-D&S | 1 ± 2 |\n").splitlines()
    assert {r"\caption{In \%}", r"\begin{tabular}{lr}", r"MV-D\&S & 1 $\pm$ 2 \\"} < set(lines)


def test_missing_data_and_wrong_options_end_with_a_message(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("JAXDS_DATA", str(tmp_path / "nowhere"))
    assert main(["amt", "--out", str(tmp_path)]) == 2
    assert "amt: error: JAXDS_DATA names" in capsys.readouterr().err
    for arguments in (
        ["nothing"],
        ["--methods", "guess"],
        ["--methods", "jaxds:guess"],
        ["--p", "2"],
        ["--trials", "0"],
    ):
        with pytest.raises(SystemExit, match="2"):
            main(arguments)


def test_spas_error_falls_as_the_root_of_the_shared_tasks(tmp_path):
    sizes = theory.SHARED[0], theory.SHARED[-2]
    jobs = [partial(theory.by_shared_tasks, size=n, seed=s) for n in sizes for s in range(10)]
    lines = runner.collect(jobs, tmp_path / "journal").partition_by("line")
    assert [theory.slope(line) for line in lines] == pytest.approx([-0.5, -0.5], abs=0.1)


def test_twins_have_the_same_tables_and_a_sufficiently_scattered_crowd_has_none():
    scattered = identifiability.eliminators(np.random.default_rng(0))
    assert (scattered / scattered.sum(axis=2, keepdims=True)).max() <= 0.8  # no anchor
    for blur, least, most in ((0, 0, 1e-12), (0.3, 0.05, 1)):
        actual = (1 - blur) * scattered + blur / 3
        confusion, prior = map(np.stack, zip(*identifiability.twins(actual, 0), strict=True))
        tables = np.einsum("tmik,tk,tljk->tmlij", confusion[::50], prior[::50], confusion[::50])
        assert np.abs(tables - np.einsum("mik,ljk->mlij", actual, actual) / 3).max() < 1e-12
        np.testing.assert_allclose(confusion.sum(axis=2), 1)
        assert confusion.min() > -1e-11
        assert least <= np.abs(confusion - actual).max() <= most


@pytest.mark.slow
def test_the_kl_fit_recovers_a_sufficiently_scattered_crowd_that_spa_does_not():
    (row,) = identifiability.by_blur(0.0, seed=0)
    assert row[identifiability.SCATTERING] == pytest.approx(1)
    assert row[identifiability.FIT] < 1e-4
    assert row[identifiability.SPA] > 0.05


def test_misleading_tasks_keep_the_stated_matrices_and_make_errors_agree():
    def gaps(misleading):
        actual, data, truth = criteria.draw("MACE", 0, 40_000, 2, 0.2, misleading)
        counts = np.zeros_like(actual)
        np.add.at(counts, (data.worker, data.answer, truth[data.task]), 1)
        chances = actual[data.worker, :, truth[data.task]]
        agree = np.mean(data.answer[::2] == data.answer[1::2])
        errors = counts / counts.sum(axis=1, keepdims=True) - actual
        return np.abs(errors).mean(), agree - np.sum(chances[::2] * chances[1::2], axis=1).mean()

    (plain, independent), (spoilt, dependent) = gaps(0.0), gaps(0.6)
    assert max(plain, spoilt) < 0.015
    assert abs(independent) < 0.006 < dependent


def test_changes_are_paired_by_trial_or_by_task():
    def rows(name, trials):
        for reference, variant in trials:
            for label, errors in (("old", reference), ("new", variant)):
                found = {ablations.ERROR: np.mean(errors), "by task": np.array(errors)}
                row = ablations.paired(found, {"by task": np.array(reference)})
                yield {"name": name, "ablation": "A", "variant": label, **row}

    two = rows("two", [([0, 0], [0, 2]), ([50, 50], [53, 53])])
    table = ablations.tabulate_changes(pl.DataFrame([*two, *rows("one", [([0, 9], [4, 9])])]))
    assert "| A: old | 25.00 | 4.50 |" in table
    assert "| against that: new | +2.00 ± 1.00 | +2.00 ± 2.00 |" in table


def test_the_name_paper_stands_for_the_papers_experiments(monkeypatch):
    ran = []
    monkeypatch.setattr("experiments.__main__.run", lambda name, *_, **__: ran.append(name))
    assert main(["paper", "amt", "known"]) == 0
    assert ran == ["uci", "amt", "synthetic", "theory", "identifiability", "dispatch", "known"]


def test_the_measures_on_cases_worked_by_hand():
    beliefs = np.array([[0.5, 0.5], [0.9, 0.1], [0.2, 0.8], [0.2, 0.8]])
    assert label_error(beliefs, np.array([0, 0, 0, -1])) == pytest.approx(50)
    assert renamed_error(beliefs[1:], np.array([1, 0, 1])) == pytest.approx(100 / 3)
    actual = np.stack([np.eye(3), np.eye(3)])
    order, mse = match_classes(actual[:, :, [1, 2, 0]], actual)
    assert (order.tolist(), mse) == ([2, 0, 1], 0)
    assert match_classes(np.full((2, 3, 3), 1 / 3), actual)[1] == pytest.approx(2 / 3)


def test_the_synthetic_cases_have_their_defining_property():
    perfect, dominant, skewed = (synthetic.draw(case, 0.5, 6000, 0) for case in synthetic.CASES)
    assert (perfect[0].confusion == np.eye(3)).all(axis=(1, 2)).sum() == 1
    for seed in range(10):  # with one worker, that is the special one
        assert synthetic.draw("case 2", 1, 9, seed, 1)[0].confusion.argmax(1).tolist() == [
            [0, 1, 2]
        ]
    np.testing.assert_allclose(np.bincount(dominant[2]) / 6000, 1 / 3, atol=0.02)
    np.testing.assert_allclose(np.bincount(skewed[2]) / 6000, [1 / 6, 2 / 3, 1 / 6], atol=0.02)


@pytest.mark.slow
def test_categories_are_coded_in_the_order_of_their_first_rows(monkeypatch):
    """The dropped class has the first row, as in Nursery. Only this order is linearly separable."""
    pytest.importorskip("sklearn")
    health = ["good", "fair", "poor"] * 100
    classes = ["recommend", *("refuse" if x == "poor" else "accept" for x in health[1:])]
    table = pl.DataFrame({"health": health, "class": classes})
    monkeypatch.setattr(jaxds.datasets, "load_uci", lambda _: table)
    answers, truth = uci.ensemble.__wrapped__("nursery", 0, "ordinal", 0.2, ("linear SVM",))
    assert len(truth) == 240
    np.testing.assert_array_equal(answers[:, 0], truth)


def test_a_table_has_the_spread_and_the_published_figure_with_all_its_digits():
    frame = pl.DataFrame({"method": "spa, matched", "p": ["a", "a", "b", "c"], "x": [1.0, 3, 5, 7]})
    figures = published.by_column({"spa": (0.0, 0.152, None)}, "abc")
    row = spread_table(frame, "method", "p", "x", 2, figures).splitlines()[-1]
    assert row == "| MultiSPA, matched | 2.00 ± 1.41 (0.00) | 5.00 (0.152) | 7.00 |"


def test_each_answer_is_kept_independently():
    depth = np.bincount(keep_each(np.random.default_rng(0), 50_000, 10, 0.2)[0], minlength=50_000)
    shares = np.bincount(depth, minlength=11) / 50_000
    np.testing.assert_allclose(shares, binom.pmf(range(11), 10, 0.2), atol=0.006)


def test_one_unanswered_task_breaks_em_only_without_a_guard():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=300)
    answers = truth[:, None] ^ (rng.random((300, 5)) < 0.25)
    task, worker = np.indices(answers.shape).reshape(2, -1)
    whole, gap = (annotations(task, worker, answers.ravel(), (n, 5, 2)) for n in (300, 301))
    expected = timed_fit(gap, "em", paper=True)[0].probabilities[:300].argmax(axis=1)
    assert np.mean(expected == truth) > 0.85
    np.testing.assert_array_equal(unguarded_em(whole)[1].argmax(axis=1), expected)
    assert not unguarded_em(gap)[1].argmax(axis=1).any()


def test_the_best_rotation_undoes_a_change_that_keeps_the_tables():
    actual = synthetic.draw("case 2", 1, 9, 0)[0]
    twins = identifiability.twins(actual.confusion, 0)
    twin = max(twins, key=lambda twin: np.abs(twin.confusion - actual.confusion).max())
    assert np.abs(twin.confusion - actual.confusion).max() > 0.005
    for found, expected in zip(synthetic.best_rotation(twin, actual), actual, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.slow
def test_multispa_kl_comes_near_the_published_synthetic_figures():
    rows = []
    for seed in range(5):
        actual, data, _ = synthetic.draw("case 1", 0.5, 10_000, seed)
        for name, params in synthetic.multispa(data, actual).items():
            rows.append(
                {"method": name, "mse": match_classes(params.confusion, actual.confusion)[1]}
            )
    means = dict(pl.DataFrame(rows).group_by("method").agg(pl.col("mse").mean()).iter_rows())
    assert 0.0004 / 2 < means["spa-kl, matched"] < 0.0004 * 2
    assert 0.0004 / 2 < means["spa-kl"] < 0.0004 * 2


@pytest.mark.slow
@pytest.mark.usefixtures("data_dir")
def test_multispa_kl_comes_near_the_published_errors_on_nursery():
    pytest.importorskip("sklearn")
    runs = (uci.fit_longer("nursery", seed, "ordinal", 0.2, [1, 0.2]) for seed in range(3))
    rows = pl.DataFrame([row for run in runs for row in run])
    errors = [rows.filter(p=p)["error"].mean() for p in (1, 0.2)]
    assert errors == pytest.approx([2.72, 13.06], abs=1.5)


def test_the_papers_subset_is_the_busiest_workers_in_that_order():
    data = jaxds.read(np.array([[0, 1, 1, 0], [-1, 0, 1, 1], [-1, -1, 0, -1]]))
    kept = amt.keep_busiest(data, 2)
    rows = set(zip(kept.task, kept.worker, kept.answer, strict=True))
    assert rows == {(0, 0, 1), (1, 0, 1), (2, 0, 0), (0, 1, 1), (1, 1, 0)}


@pytest.mark.slow
def test_an_ablation_takes_any_start_criterion_and_number_of_steps():
    dataset = ablations.simulated()

    def swapped(data):
        confusion, prior = jaxds.from_vote(data)
        return jaxds.Params(confusion[:, :, ::-1], prior[::-1])

    own = partial(ablations.fit, dataset, criterion=ablations.squares, steps=20)
    # The two paths differ a little, since the solver scales its steps by random probes.
    found, error = own(start=swapped), own(start=jaxds.from_vote(dataset.data))[ablations.ERROR]
    assert found[ablations.ERROR] == pytest.approx(error, abs=0.5)
    assert found["steps taken"] == 20
    assert found[ablations.ERROR] < label_error(jaxds.vote(dataset.data), dataset.truth)


@pytest.mark.slow
def test_rounding_does_not_choose_among_neighbours_at_one_distance():
    grid = np.indices((3,) * 6).reshape(6, -1).T / 3
    rng = np.random.default_rng(0)
    classes, taught = rng.integers(3, size=len(grid)), rng.random(len(grid)) < 0.7

    def answers(rows):
        models = [model for name, model in uci.classifiers(0).items() if "neighbours" in name]
        fitted = [model.fit(rows[taught], classes[taught]) for model in models]
        return [model.predict(rows[~taught]) for model in fitted]

    np.testing.assert_array_equal(answers(grid), answers(rng.normal(grid, 1e-14)))
