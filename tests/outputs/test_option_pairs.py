"""Any two options together: the outputs agree, `predict` repeats the fit, and neither is lost."""

import contextlib
import io
import json
import re
from functools import cache
from itertools import combinations

import numpy as np
import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from jaxds.cli import main

OPTIONS = {
    "gold": "--gold gold.csv",
    "accept": "--gold gold.csv --accept 0.8",
    "hopeless": "--gold gold.csv --accept 0.999",
    "ordered": "--ordered",
    "prior": "--prior 0.5,0.3,0.2",
    "smoothing": "--smoothing 40",
    "history": "--history earlier",
    "leave-out": "--leave-out w1",
    "flagged": "--leave-out-flagged spammer",
    "costs": "--costs costs.csv",
    "by": "--by system",
    "task-prior": "--task-prior model.csv",
    "features": "--features model.csv",
    "repeats": "--repeats all",
    "stream": "--stream",
    "em": "--method em",
    "mace": "--method mace",
    "vote": "--method vote",
}
PAIRS = [
    pair
    for pair in combinations(OPTIONS, 2)
    if OPTIONS[pair[0]].split()[0] != OPTIONS[pair[1]].split()[0]
]
QUICK = set(np.random.default_rng(0).permutation(len(PAIRS))[:12].tolist())
READING = "--task task --worker worker --label label"


def run(command):
    with contextlib.redirect_stderr(told := io.StringIO()):
        return main(command.split()), told.getvalue()


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    """Fits the same labels with some options, and returns the folder, or None, and the messages."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("pairs")
    truth, task = rng.integers(3, size=240), np.arange(240).repeat(5)
    worker = rng.random((240, 8)).argsort(axis=1)[:, :5].ravel()
    knows = rng.random(len(task)) < np.linspace(0.9, 0.5, 8)[worker]
    label = np.where(worker == 7, 0, np.where(knows, truth[task], rng.integers(3, size=len(task))))
    names = np.array([f"t{n}" for n in range(240)])
    table = pl.DataFrame({"task": names[task], "worker": [f"w{m}" for m in worker]})
    table = table.with_columns(label=label + 1, system=pl.Series(["a", "b"]).gather(task % 2))
    model = rng.dirichlet([1, 1, 1], 240) + np.eye(3)[truth]
    with contextlib.chdir(folder):
        pl.concat([table, table[:40]]).write_csv("in.csv")
        pl.DataFrame({"task": names, "label": truth + 1}).sample(80, seed=0).write_csv("gold.csv")
        pl.DataFrame({"truth": [1], "label": [2], "cost": [9]}).write_csv("costs.csv")
        pl.DataFrame({"task": names} | dict(zip("123", model.T / 2, strict=True))).write_csv(
            "model.csv"
        )
        assert run(f"fit in.csv {READING} --out earlier")[0] == 0

        @cache
        def fitted(*chosen):
            flags, out = " ".join(map(OPTIONS.get, chosen)), folder / "-".join(chosen)
            status, told = run(f"fit in.csv {READING} {flags} --out {out.name}")
            assert status in (0, 2)
            return None if status else out, told.replace(out.name + "/", "")

        yield fitted


def read(path):
    return pl.read_csv(path, infer_schema_length=None)


def assert_same(found, expected, tolerance=2e-6):
    """The columns of `expected`, whatever types each format has for them."""
    found = found.select(expected.columns).cast(expected.schema)
    assert_frame_equal(found, expected, abs_tol=tolerance, rel_tol=1e-6)


def check_outputs_agree(folder, told):
    labels, workers = read(folder / "labels.csv"), read(folder / "workers.csv")
    book = openpyxl.load_workbook(folder / "results.xlsx", read_only=True)
    sheets = {}
    for sheet in book:
        header, *rows = sheet.values
        rows = [[*row, *[None] * (len(header) - len(row))] for row in rows]
        sheets[sheet.title] = pl.DataFrame(rows, header, orient="row", infer_schema_length=None)
    book.close()
    html = (folder / "report.html").read_text("utf-8")
    page = json.loads(re.search(r'application/json">(.*?)</script>', html)[1])
    for path in set(folder.glob("*.csv")) - {folder / "outcomes.csv"}:  # it has no sheet
        assert_same(sheets[path.stem], table := read(path))
        if path.stem in page.keys() - {"confusion"}:  # the page has that in whole percentages
            assert_same(pl.DataFrame(page[path.stem], strict=False), table)
    shown = pl.DataFrame(page["tasks"]).sort("task")
    assert_same(shown, labels.sort("task").select(pl.exclude("^p_.*$")))

    summary = json.loads((folder / "summary.json").read_text("utf-8"))
    sizes = workers["labels"].sum(), len(labels), len(workers)
    assert (summary["labels"], summary["tasks"], summary["workers"]) == sizes
    sentence = "{:,} labels, {:,} tasks, {:,} workers".format(*sizes)
    assert sentence in told
    assert sentence in html
    assert sentence in sheets["summary"][0, 0]
    assert all(warning in told for warning in summary["warnings"])
    assert len(summary["warnings"]) == told.count("\nwarning: ")
    assert_same(pl.DataFrame(page["classes"]), pl.DataFrame(summary["shares"]))
    assert page["classes"]["tasks"] == np.bincount(labels["label"], minlength=4)[1:].tolist()

    settled = labels.get_column("accepted", default=labels["confidence"] >= 0.9)
    assert set(page["relabel"]["task"]) <= set(labels.filter(~settled)["task"])
    assert len(page["relabel"]["task"]) >= min((~settled).sum(), 20)
    assert page["relabel"]["task"] == sheets["relabel"]["task"].to_list()
    if "accepted" in labels:
        assert summary["accepted_tasks"] == settled.sum()
        figures = re.findall(
            r"(?:accepted|are right:) ([\d,]+) of", told + html.split("<script")[0]
        )
        assert set(figures) == {f"{settled.sum():,}"}


def check_predict_repeats(folder, pair):
    flags = " ".join(OPTIONS[name] for name in pair if name == "task-prior")
    assert run(f"predict {folder} in.csv {READING} {flags} --out {folder}/again")[0] == 0
    others = ~pl.col("task").is_in(read("gold.csv")["task"].to_list())
    again, labels = (
        read(folder / x).filter(others) for x in ("again/predictions.csv", "labels.csv")
    )
    assert_same(again, labels)


def effects(folder, told):
    """The tables that a fit wrote, and its notes and warnings."""
    tables = {path.name: path.read_bytes() for path in folder.glob("*.csv")}
    return tables, re.findall("^(?:note|warning): .*", told, re.MULTILINE)


@pytest.mark.parametrize(
    "pair",
    [
        pytest.param(pair, id="+".join(pair), marks=[pytest.mark.slow] * (at not in QUICK))
        for at, pair in enumerate(PAIRS)
    ],
)
def test_two_options_together(fit, pair):
    folder, told = fit(*pair)
    if folder is None:
        assert any(word in told for name in pair for word in (name, *OPTIONS[name].split()[::2]))
        return
    check_outputs_agree(folder, told)
    if "features" not in pair:  # a fit's own tasks get their prior from folds that left them out
        check_predict_repeats(folder, pair)
    for kept, added in (pair, pair[::-1]):
        if added != "stream" and (alone := fit(kept))[0]:  # a stream is to change nothing
            assert effects(folder, told) != effects(*alone), f"{added} did nothing"
