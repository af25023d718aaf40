"""A streamed report counts all labels, although it holds only a sample of the tasks."""

import json
import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import jaxds
from jaxds.cli import main
from jaxds.stream import blocks, partitions
from jaxds.stream import report as stream_report

TASKS, SAMPLE = 12_000, 3000
RARE = {"constant": 24, "flipper": 60, "few": 3, "good": 40, "alone": 30}


@pytest.fixture
def file(tmp_path, monkeypatch):
    """Twenty busy workers, and rare ones of whom the sample holds one label in sixteen."""
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 200_000)
    monkeypatch.setattr(partitions, "PARTITION_LABELS", 12_000)
    monkeypatch.setattr(partitions, "SAMPLE_LABELS", SAMPLE)
    monkeypatch.setattr(stream_report, "TESTED", 0)
    random = np.random.default_rng(0)
    truth = random.choice(3, TASKS + RARE["alone"], p=[0.5, 0.3, 0.2])
    skill = np.linspace(0.5, 0.9, 20)
    task = np.arange(TASKS).repeat(4)
    worker = random.random((TASKS, 20)).argsort()[:, :4].ravel()
    guess = random.integers(3, size=len(task))
    label = np.where(random.random(len(task)) < skill[worker], truth[task], guess)
    tables = [pl.DataFrame({"task": task, "worker": worker.astype(str), "label": label})]
    for name, size in RARE.items():
        task = TASKS + np.arange(size) if name == "alone" else random.choice(TASKS, size, False)
        label = {"constant": 0 * task + 2, "flipper": (truth[task] + 1) % 3}.get(name, truth[task])
        tables.append(pl.DataFrame({"task": task, "worker": [name] * size, "label": label}))
    pl.concat(tables).sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "input.csv")
    known = random.choice(TASKS, 150, replace=False)
    pl.DataFrame({"task": known, "label": truth[known]}).write_csv(tmp_path / "gold.csv")
    return tmp_path / "input.csv"


@pytest.fixture
def both(file, tmp_path, capsys):
    """The folders of a streamed fit and of one in memory, and what each said."""

    def fit(*flags):
        folders, said = (tmp_path / "streamed", tmp_path / "whole"), []
        for out, flag in zip(folders, ("--stream", "--no-stream"), strict=True):
            assert main(["fit", str(file), flag, "--out", str(out), *map(str, flags)]) == 0
            said.append(capsys.readouterr().err)
        return folders, said

    return fit


def workers(folder):
    return pl.read_csv(folder / "workers.csv", schema_overrides={"worker": pl.String}).sort(
        "worker"
    )


def page(folder):
    text = (folder / "report.html").read_text("utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])


def sheets(folder):
    return pl.read_excel(folder / "results.xlsx", sheet_id=0, raise_if_empty=False)


def test_totals_flags_and_intervals_are_those_of_all_labels(both):
    folders, (said, told) = both("--method", "spa-kl")
    found, expected = map(workers, folders)
    assert_frame_equal(*(x.drop("accuracy_low", "accuracy_high") for x in (found, expected)))
    flagged = dict(found.drop_nulls("flags").select("worker", "flags").rows())
    assert flagged.keys() == {"constant", "flipper", "few"}
    for finding in ("found constant", "found worse than chance", "with too few labels"):
        assert re.search(f"(warning|note): .* {finding}.*", told)[0] in said

    width = expected["accuracy_high"] - expected["accuracy_low"]
    allowed = 0.25 * width.to_numpy()  # the sample alone would give four times the width
    for end in ("accuracy_low", "accuracy_high"):
        np.testing.assert_array_less((found[end] - expected[end]).abs(), allowed)
    assert found.filter(worker="alone").row(0)[3:5] == pytest.approx((0, 1))

    found, expected = map(sheets, folders)
    assert_frame_equal(found["classes"], expected["classes"], abs_tol=0.002)
    assert_frame_equal(found["actions"], expected["actions"])
    lines, same = (x["summary"]["summary"].head(5).to_list() for x in (found, expected))
    assert "in a sample of" in lines[4]
    assert (lines[0], lines[2]) == (same[0], same[2])

    found, expected = map(page, folders)
    assert found["confusion"] == expected["confusion"]
    assert found["workers"]["same_as_label"] == expected["workers"]["same_as_label"]
    assert found["totals"]["islands"] <= expected["totals"]["islands"]
    records = [jaxds.load(folder).record for folder in folders]
    np.testing.assert_array_equal(records[0].flags, records[1].flags)


@pytest.mark.slow
def test_what_comes_from_the_sample_is_said_to(file, tmp_path):
    with pytest.warns(jaxds.JaxdsWarning) as issued:
        result = jaxds.fit_stream(file, tmp_path, "vote")
    assert any("found constant" in str(x.message) for x in issued)
    assert len(result.sample.data) < 1.2 * SAMPLE
    sample = f"a sample of {len(result.sample.data.tasks):,} tasks"
    notes = json.loads((tmp_path / "summary.json").read_text())["notes"]
    assert f"the lists of tasks from {sample}" in notes[-2]
    assert "too large for the workbook: see labels.csv" in notes[-1]
    book = sheets(tmp_path)
    assert "labels" not in book
    assert f"Note: {notes[-2]}" in book["summary"]["summary"]
    assert set(book["relabel"]["task"]) <= set(result.sample.data.tasks)
    assert page(tmp_path)["sampled"] == sample


@pytest.mark.slow
def test_known_answers_leave_a_rare_worker_its_accuracy(both, tmp_path):
    folders, (said, _) = both("--gold", tmp_path / "gold.csv", "--method", "em")
    assert "takes the figures from known answers" in said
    found, expected = map(workers, folders)
    assert_frame_equal(*(x.select("worker", "labels", "flags") for x in (found, expected)))
    found, expected = (x.filter(pl.col("worker") != "alone") for x in (found, expected))
    np.testing.assert_allclose(found["accuracy"], expected["accuracy"], atol=1e-4)
