"""A streamed `jaxds fit` gives what the fit in memory gives, and leaves nothing behind."""

import errno
import io
import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import jaxds
from jaxds.cli import main, streaming
from jaxds.stream.labels import Labels


@pytest.fixture
def spill(tmp_path):
    (tmp_path / "spill").mkdir()
    yield tmp_path / "spill"
    assert not list((tmp_path / "spill").iterdir())


@pytest.fixture
def fit(file, spill, capsys):
    def run(*flags, status=0):
        found = main(["fit", str(file), "--spill", str(spill), *map(str, flags)])
        out, err = capsys.readouterr()
        assert found == status, err
        assert not (status and out)
        return pl.read_csv(io.StringIO(out)) if out else None, err

    return run


def assert_same_labels(fit, *flags):
    (found, said), (expected, told) = fit("--stream", *flags), fit(*flags)
    assert_frame_equal(found, expected, abs_tol=1e-6)
    for line in told.splitlines():
        if not line.startswith("warning") and "steps" not in line:
            assert line in said


@pytest.mark.parametrize("method", ["auto", "spa-kl", "spa", "vote", "spa-em"])
def test_methods(method, fit):
    assert_same_labels(fit, "--method", method)


@pytest.mark.parametrize("method", ["auto", "spa-kl", "em"])
@pytest.mark.slow
def test_gold_truth_and_prior(method, fit, crowd, tmp_path):
    crowd[1].write_csv(tmp_path / "truth.csv")
    crowd[1][:40].write_csv(tmp_path / "gold.csv")
    flags = "--gold", tmp_path / "gold.csv", "--truth", tmp_path / "truth.csv", "--prior", "3,2,2"
    assert_same_labels(fit, "--method", method, *flags)


@pytest.mark.parametrize("known", [0, 40])
@pytest.mark.slow
def test_auto_chooses_on_a_sample_and_fits_all_labels(known, file, crowd, tmp_path, monkeypatch):
    monkeypatch.setattr("jaxds.stream.partitions.SAMPLE_LABELS", 600)
    crowd[1][:known].write_csv(tmp_path / "gold.csv")
    gold = tmp_path / "gold.csv" if known else None
    found, expected = (
        jaxds.fit_stream(file, tmp_path / "out", gold=gold),
        jaxds.fit(file, gold=gold),
    )
    assert "of a sample of" in found.notes[-1]
    gap = np.abs(found.model.params.confusion - expected.params.confusion).mean()
    assert gap < (0.05 if known else 0.02)  # with gold the matrices are recounted on the sample
    labels = pl.read_csv(tmp_path / "out" / "labels.csv")["label"].to_numpy()
    assert np.mean(labels == expected.labels) > 0.95


def test_out_and_start(fit, file, tmp_path):
    out, expected = tmp_path / "out", jaxds.fit(file, "spa-kl")
    fit("--method", "vote", "--stream", "--out", tmp_path / "first")
    fit("--history", tmp_path / "first", "--out", out)
    said = fit("--stream", "--method", "spa-kl", "--out", out)[1]
    assert "changes.csv is left from an earlier run" in said
    assert len(list(out.glob("[!.]*"))) == 9
    assert pl.read_csv(out / "labels.csv")["label"].to_list() == list(expected.labels)
    assert_frame_equal(pl.read_csv(out / "confusion.csv"), expected.to_polars("confusion"))
    workers = pl.read_csv(out / "workers.csv").sort("worker")
    assert_frame_equal(workers, expected.to_polars("workers").sort("worker"), check_dtypes=False)
    summary = json.loads((out / "summary.json").read_text())
    assert (summary["tasks"], summary["labels"]) == (600, len(expected.data))
    predicted = jaxds.load(out).predict(file).probabilities
    np.testing.assert_allclose(predicted, expected.probabilities, atol=1e-6)
    fit("--stream", "--method", "spa-kl", "--start", out, "--out", tmp_path / "again")
    assert json.loads((tmp_path / "again/summary.json").read_text())["steps"] < summary["steps"] / 2


@pytest.mark.slow
def test_size_decides(fit, rows, file, monkeypatch):
    assert "streamed" not in fit("--method", "vote")[1]
    monkeypatch.setattr(streaming, "LARGE_ROWS", 1000)
    assert "was streamed" in fit()[1]
    assert "streamed" not in fit("--method", "vote", "--no-stream")[1]
    rows.write_parquet(file)
    assert "was streamed" in fit("--method", "vote")[1]
    rows.write_excel(file)
    assert "read as a workbook" in fit("--stream", status=2)[1]
    rows.write_ndjson(file)
    assert "held in memory: " in fit("--method", "vote")[1]
    monkeypatch.setattr(streaming, "memory_limit", lambda: 100_000)
    assert "too large for the 0.0 GB of memory" in fit("--method", "vote", status=2)[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "kos"], "kos cannot be streamed"),
        (["--paper"], "(--paper) cannot be streamed"),
        (["--export-gold"], "--export-gold cannot be streamed"),
        (["--layout", "wide", "--worker", "worker,label"], "not a plain table"),
        (["--task", "image"], "no column 'image'"),
        (["--truth", "absent.csv"], "absent.csv: no such file"),
        (["--prior", "1,1"], "one positive number for each class"),
        (["--scheduler", "tcp://127.0.0.1:1"], "needs --out"),
        (["--spill", "no/such/folder"], "cannot write temporary files into no/such/folder"),
    ],
)
def test_refusals(flags, message, fit):
    assert message in fit("--stream", *flags, status=2)[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [("task,label\nx,cat\n", "no task of the data"), ("task,label\n1,cat\n2,ox\n", "line 3: 'ox'")],
)
def test_bad_gold(text, message, fit, tmp_path):
    (tmp_path / "gold.csv").write_text(text)
    assert message in fit("--stream", "--gold", tmp_path / "gold.csv", status=2)[1]


def full(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_full_disk(fit, tmp_path, monkeypatch):
    flags = "--stream", "--method", "vote", "--out", tmp_path / "out"
    monkeypatch.setattr(Labels, "csv", lambda _: (full() if at else b"task" for at in range(2)))
    assert "out: No space left" in fit(*flags, status=2)[1]
    assert not (tmp_path / "out").exists()
    monkeypatch.setattr(
        Path, "touch", lambda x, touch=Path.touch: full() if "spill" in x.parts else touch(x)
    )
    assert "spill: No space left on device. Choose" in fit(*flags, status=2)[1]
