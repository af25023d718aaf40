"""Ratings on a numeric scale."""

import re

import numpy as np
import polars as pl
import pytest

import jaxds
from jaxds.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")


def rated(tasks=600, seed=0):
    """Unrounded ratings by 30 raters with their own bias and noise, the truth, and the raters."""
    raters, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    bias, noise = raters.normal(0, 8, 30), raters.uniform(3, 15, 30)
    truth, task = rng.normal(50, 15, tasks), np.repeat(np.arange(tasks), 5)
    worker = rng.random((tasks, 30)).argsort(axis=1)[:, :5].ravel()
    label = truth[task] + bias[worker] - bias.mean() + noise[worker] * rng.normal(size=len(task))
    return pl.DataFrame({"task": task, "worker": worker, "label": label}), truth, bias, noise


def squared_errors(result, table, truth):
    found = result.to_polars().cast({"task": int}).sort("task")["expected_rating"]
    mean = table.group_by("task").mean().sort("task")["label"]
    return (np.mean((x.to_numpy() - truth) ** 2) for x in (found, mean))


def test_raters_own_bias_and_noise_are_found_and_beat_the_mean():
    table, truth, bias, noise = rated()
    result = jaxds.fit(table, ordered=True)
    assert (result.converged, result.warnings) == (True, ())
    assert len(result.data.classes) <= 26
    ours, mean = squared_errors(result, table, truth)
    assert ours < 0.65 * mean
    found, workers = result.crowd.answers, list(result.data.workers)
    assert np.corrcoef(found.bias, bias[workers])[0, 1] > 0.97
    assert np.corrcoef(found.noise**0.5, noise[workers])[0, 1] > 0.9
    # These raters do not err together, so the spread, which allows for that, is cautious.
    assert 1.5 < np.sqrt(np.mean(result.to_polars()["rating_spread"].to_numpy() ** 2) / ours) < 2.6


def test_a_scale_is_written_scored_saved_and_used_on_new_ratings(tmp_path, capsys):
    (table, truth, *_), (new, new_truth, *_) = rated(), rated(100, seed=1)
    table.write_csv(labels := tmp_path / "in.csv")
    new.write_csv(tmp_path / "new.csv")
    pl.DataFrame({"task": range(600), "label": truth}).write_csv(known := tmp_path / "truth.csv")
    flags = "--ordered", "--truth", known, "--out", tmp_path
    assert main(["fit", *map(str, (labels, *flags))]) == 0
    assert "on 600 tasks with a truth" in capsys.readouterr().err
    assert main(["predict", str(tmp_path), str(tmp_path / "new.csv")]) == 0
    printed = pl.read_csv(capsys.readouterr().out.encode())
    predicted = jaxds.load(tmp_path).predict(new)
    np.testing.assert_allclose(
        printed["expected_rating"], predicted.to_polars()["expected_rating"], atol=1e-3
    )
    ours, mean = squared_errors(predicted, new, new_truth)
    assert ours < 0.7 * mean
    gold = jaxds.fit(labels, ordered=True, gold=dict(enumerate(truth[:60]))).to_polars()
    np.testing.assert_allclose(gold["expected_rating"][:60], truth[:60], atol=5)


def test_grades_get_their_expected_rating():
    table = rated(200)[0].with_columns((pl.col("label") / 20).round().clip(1, 5).cast(int))
    result = jaxds.fit(table, ordered=True)
    assert isinstance(result.crowd.answers, jaxds.parts.Grades)
    np.testing.assert_allclose(
        result.to_polars()["expected_rating"], result.probabilities @ range(1, 6)
    )
    assert "expected_rating" not in jaxds.fit(table).to_polars().columns


def test_without_ordered_ratings_get_advice_and_numbered_classes_none():
    table = rated()[0]
    with pytest.raises(jaxds.InputError, match="If they are ratings, add --ordered"):
        jaxds.fit(table)
    whole = table.with_columns(pl.col("label").floordiv(4).cast(int))
    assert any("add --ordered" in note for note in jaxds.fit(whole, "vote").notes)
    shuffled = whole.with_columns(pl.col("label") * 17 % 41)
    assert not any("--ordered" in note for note in jaxds.fit(shuffled, "vote").notes)


def test_raters_who_all_agree_keep_their_ratings():
    rows = [(task, worker, task / 2) for task in range(9) for worker in range(3)]
    result = jaxds.fit(rows, ordered=True)
    np.testing.assert_allclose(result.to_polars()["expected_rating"], np.arange(9) / 2, atol=0.06)


@pytest.mark.slow
def test_a_raters_influence_matches_refitting():
    from jaxds.analysis.influence import refit

    result = jaxds.fit(rated(150)[0], ordered=True, tol=1e-10)
    values, own = np.array(result.data.classes, float), result.data.worker == 0
    found = jaxds.influence(lambda _, probabilities: (probabilities @ values)[0], result)
    up, down = (refit(result)(1 + h * own, None).probabilities[0] @ values for h in (1e-4, -1e-4))
    np.testing.assert_allclose(found.workers[0], (up - down) / 2e-4, rtol=0.02)


def test_a_blind_rater_is_flagged_and_a_biased_one_is_not():
    table, rng = rated()[0], np.random.default_rng(1)
    label = np.where(table["worker"] == 3, rng.uniform(10, 90, len(table)), table["label"])
    label = label + 20 * (table["worker"] == 4).to_numpy()
    workers = jaxds.fit(table.with_columns(label=label), ordered=True).to_polars("workers")
    assert workers.drop_nulls("flags").select("worker", "flags").rows() == [
        (3, "spammer (uninformative)")
    ]


def test_a_rater_who_uses_half_of_the_scale_gets_half_the_slope():
    rng, slopes = np.random.default_rng(0), np.array([0.5, 1.0, 1.0, 1.0, 1.5])
    answers = 50 + rng.normal(0, 10, (600, 1)) * slopes + rng.normal(0, 3, (600, 5))
    rows = [(n, m, answers[n, m]) for n, m in np.ndindex(answers.shape)]
    found = jaxds.fit(rows, ordered=True).crowd.answers.slope
    np.testing.assert_allclose(found, slopes, atol=0.06)


@pytest.mark.parametrize(("workers", "depth", "batch"), [(30, 5, 1), (80, 3, 20)])
def test_the_raters_intervals_cover_and_are_not_idly_wide(workers, depth, batch):
    errors = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        bias, slope, noise = rng.uniform((-14, 0.7, 3), (14, 1.3, 15), (workers, 3)).T
        truth, task = rng.normal(0, 15, 800), np.arange(800).repeat(depth)
        who = rng.random((800 // batch, workers)).argsort(1)[:, :depth].repeat(batch, 0).ravel()
        label = bias[who] + slope[who] * (truth - truth.mean())[task] + rng.normal(0, noise[who])
        result = jaxds.fit(
            pl.DataFrame({"task": task, "worker": who, "label": label}), ordered=True
        )
        table, rounding = result.to_polars("workers"), np.diff(result.data.classes)[0] / 12**0.5
        actual = bias - bias[who].mean(), slope / slope[who].mean(), np.hypot(noise, rounding)
        low, high = (
            table.select(f"^(bias|slope|noise)_{end}$").to_numpy() for end in ("low", "high")
        )
        errors += list((2 * np.transpose(actual)[table["worker"]] - low - high) / (high - low))
    assert (np.mean(np.abs(errors) <= 1, axis=0) >= 0.9).all()
    assert (np.std(errors, axis=0) > 0.35).all()  # an exact interval has about 0.5


def test_a_biased_rater_and_a_divided_task_stand_out():
    table = rated()[0]
    divided = (table["task"] == 0).to_numpy() * np.resize([-45, 45, -45, 45, 0], len(table))
    harsh = (table["worker"] == 4).to_numpy() * -30
    label = (table["label"] + divided + harsh).clip(0, 100)
    result = jaxds.fit(table.with_columns(label=label), ordered=True)
    spread = result.to_polars()["rating_spread"].to_numpy()
    assert spread[0] > 2 * np.median(spread)
    assert result.to_polars("relabel")["task"][0] == 0
    why = result.to_polars("actions").filter(worker=4)["why"].item()
    below = re.search(r"Rates (\d+) points below the average rater", why)[1]
    assert int(below) == pytest.approx(29 + rated()[2].mean() - rated()[2][4], abs=4)


@pytest.mark.parametrize("name", ["emotions", "valence"])
def test_the_experts_rating_lies_within_two_spreads(data_dir, name):
    found = jaxds.fit(data_dir / name / "labels.csv", ordered=True).to_polars().cast({"task": str})
    truth = pl.read_csv(data_dir / name / "truth.csv", schema_overrides={"task": pl.String})
    both = found.drop("label").join(truth, "task")
    assert len(both) == len(found)
    assert (
        (both["label"] - both["expected_rating"]).abs() < 2 * both["rating_spread"]
    ).mean() > 0.85


@pytest.mark.parametrize("step", [0.1, 20])
def test_a_stream_gives_the_same_ratings_and_raters(tmp_path, step):
    table = rated(200)[0].with_columns((pl.col("label") / step).round().cast(int))
    table.write_csv(path := tmp_path / "in.csv")
    for flag in ("--stream", "--no-stream"):
        assert main(["fit", str(path), "--ordered", flag, "--out", str(tmp_path / flag)]) == 0
    for file, column in (("labels.csv", "rating_spread"), ("workers.csv", "bias_low")):
        streamed, held = (pl.read_csv(tmp_path / x / file) for x in ("--stream", "--no-stream"))
        streamed, held = (x.sort(x.columns[0]) for x in (streamed, held))
        assert streamed.columns == held.columns
        rounding = 0.3 * held[column].std()  # a stream rounds the ratings
        np.testing.assert_allclose(streamed[column], held[column], atol=rounding)
