import csv
import io
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from oracle import crowd

import jaxds
from experiments import coverage
from experiments.benchmark import __main__ as benchmark
from jaxds.cli import main


@pytest.fixture
def files(tmp_path):
    data, truth, _ = crowd()
    names = np.array(["a, b", "cat", "ünï"])
    tables = {
        "labels.csv": [
            ("task", "worker", "label"),
            *zip(data.task, data.worker, names[data.answer], strict=True),
        ],
        "truth.csv": [("task", "label"), *enumerate(names[truth])],
    }
    for name, rows in tables.items():
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    return [str(tmp_path / name) for name in tables]


def test_standard_output_is_the_table_alone_and_the_truth_only_scores(files, capfd):
    assert main(["fit", files[0]]) == 0
    plain = capfd.readouterr().out
    assert main(["fit", files[0], "--truth", files[1]]) == 0
    out, err = capfd.readouterr()
    header, *rows = csv.reader(io.StringIO(out))
    result = jaxds.fit(files[0])
    assert out == plain
    assert header == ["task", "label", "confidence", "p_a, b", "p_cat", "p_ünï"]
    assert [row[1] for row in rows] == result.labels.tolist()
    np.testing.assert_allclose(np.array(rows)[:, 3:].astype(float), result.probabilities, atol=1e-6)
    assert f"error {result.score(files[1]).error:.2%}" in err


def test_compare_scores_each_method(files, capfd):
    assert main(["compare", files[0], "--truth", files[1], "--methods", "vote,em,ghosh-svd"]) == 0
    vote, em, ghosh = csv.DictReader(io.StringIO(capfd.readouterr().out))
    assert float(em["error_%"]) < float(vote["error_%"])
    assert float(vote["differs_from_vote_%"]) == 0
    assert ghosh["status"] == "not applicable"


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("task,label\n1,a\n2,b\n", [], "worker"),
        ("", [], "empty"),
        ("task,worker,label\n1,a,b\n", ["--method", "best"], "unknown method 'best'"),
        (None, [], "labels.csv"),
    ],
)
def test_a_mistake_gets_one_message(content, flags, message, tmp_path, capfd):
    if content is not None:
        (tmp_path / "labels.csv").write_text(content)
    assert main(["fit", str(tmp_path / "labels.csv"), *flags]) == 2
    out, err = capfd.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_demo_runs_anywhere_and_says_that_it_is_simulated(tmp_path):
    command = [sys.executable, "-m", "jaxds", "demo"]
    assert "simulated" in subprocess.check_output(command, cwd=tmp_path, text=True)


@pytest.mark.usefixtures("data_dir")
@pytest.mark.slow
def test_the_benchmarks_run(capsys, tmp_path):
    pytest.importorskip("crowdkit")
    names = [
        "sweep",
        "sets",
        "em-step",
        "e-steps",
        "solvers",
        "gradient",
    ]  # the rest are like these
    benchmark.main([*names, "--quick", "--out", str(tmp_path)])
    assert capsys.readouterr().out.count("| --- |") == len(names)
    sweep = pl.read_csv(tmp_path / "benchmark-sweep.csv")
    assert {"crowd-kit", "CROWDLAB", "spa-kl", "auto"} <= set(sweep["program"])
    assert sweep["error, %"].max() < 20
    assert (tmp_path / "benchmark.png").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_intervals_cover_the_truth_in_a_short_study(monkeypatch):
    monkeypatch.setattr(coverage, "_LIMIT_TASKS", 100_000)
    shown = [
        row["accuracy"] for row in coverage.even_crowd(4) if "the truth" in row["intervals; target"]
    ]
    assert 88 <= np.mean(shown) < 100
