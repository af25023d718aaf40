"""What the commands write, say and leave behind."""

import csv
import errno
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from oracle import ragged

import jaxds
from jaxds.cli import known, main, process
from jaxds.fitting import workflow
from jaxds.report import spreadsheet
from jaxds.report.tables import formula_names

AWKWARD = Path(__file__).parents[1] / "reading" / "fixtures" / "awkward"
JUDGES = AWKWARD / "constant_judge.csv"
FILES = {"labels.csv", "workers.csv", "recall.csv", "confusion.csv", "summary.json"}
FILES |= {"model.jaxds", "results.xlsx", "report.html", ".written-by-jaxds.json"}
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and pipes")


@pytest.fixture
def run(capsys):
    """Run a command, and return the rows of its table and what it said."""

    def call(*arguments, status=0):
        found = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert found == status, err
        return list(csv.DictReader(io.StringIO(out))), err

    return call


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    assert main(["fit", str(JUDGES), "--out", str(folder)]) == 0
    return folder


def test_a_constant_judge_is_named_and_ranks_last(judged):
    assert {path.name for path in judged.iterdir()} == FILES
    assert pl.read_csv(judged / "labels.csv")["label"].to_list() == ["pass", "fail"] * 6
    last = pl.read_csv(judged / "workers.csv").row(-1, named=True)
    assert (last["worker"], last["flags"]) == ("always", "spammer (constant)")
    assert last["accuracy_low"] < 0.5 < last["accuracy_high"]
    warnings = json.loads((judged / "summary.json").read_text())["warnings"]
    assert any("one answer only" in line and "'always'" in line for line in warnings)


def test_a_tie_is_told_and_ignores_row_order(run, tmp_path):
    header, *rows = (AWKWARD / "tie.csv").read_text().splitlines()
    (tmp_path / "turned.csv").write_text("\n".join([header, *rows[::-1]]))
    for path in (AWKWARD / "tie.csv", tmp_path / "turned.csv"):
        (row,), said = run("fit", path)
        assert (row["label"], float(row["p_right"])) == ("left", pytest.approx(0.5))
        assert "1 task is tied" in said


def test_one_class_has_undefined_agreement(run, tmp_path):
    _, said = run("fit", AWKWARD / "one_class.csv", "--out", tmp_path)
    assert pl.read_csv(tmp_path / "labels.csv")["label"].to_list() == ["ok", "ok"]
    for text in (said, (tmp_path / "report.html").read_text()):
        assert "undefined, because the answers that can be compared are all of one class" in text
    assert json.loads((tmp_path / "summary.json").read_text())["agreement"]["alpha"] is None


def test_an_export_made_twice_counts_once(run, tmp_path):
    lines = (AWKWARD / "exported_twice.csv").read_text().splitlines()
    (tmp_path / "once.csv").write_text("\n".join(lines[:13]))
    twice, said = run("fit", AWKWARD / "exported_twice.csv")
    once, _ = run("fit", tmp_path / "once.csv")
    assert [float(x["p_x"]) for x in twice] == pytest.approx([float(x["p_x"]) for x in once])
    assert "12 answers are repeated" in said


def test_formulas_stay_text_and_csv_stays_verbatim(run, tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    _, said = run("fit", AWKWARD / "markup.csv", "--out", tmp_path)
    assert "'=1+1'" in said
    assert f"open {tmp_path / 'results.xlsx'}" in said
    assert "\n=1+1,<b>x</b>," in (tmp_path / "labels.csv").read_text()
    book = openpyxl.load_workbook(tmp_path / "results.xlsx")
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}
    assert {"=1+1", "@home", "+ann", "</script>", "<b>x</b>", "a&b"} <= {x.value for x in cells}
    assert "results.xlsx" in run("fit", AWKWARD / "markup.csv")[1]


def test_signed_numbers_are_no_formulas():
    assert formula_names(["-2", "+1.5", -1, "a=b", "-", "-inf", "-1+1"]) == ["-inf", "-1+1"]


def test_the_workbook_returns_any_text(tmp_path):
    names = [
        "007",
        " a ",
        "<r>x</r>",
        "<r></r></si><si><r>&</r>",
        "{=1}",
        "http://a.b",
        "a\r\nb",
        "\x01",
        "_x0041_",
        "😀",
        None,
    ]
    table = pl.DataFrame({"name": names, "n": range(11), "x": [1e-300, np.nan, *[0.5] * 9]})
    spreadsheet.write_workbook(tmp_path / "a.xlsx", {"one": table, "empty": table.clear()})
    found = pl.read_excel(tmp_path / "a.xlsx", sheet_name="one")
    assert found.rows() == table.fill_nan(None).rows()


def test_a_table_too_long_for_a_sheet_is_left_out_and_told():
    long = pl.DataFrame({"task": np.arange(50_001), "p_a": 0.5, "p_b": 0.5})
    writer, notes = spreadsheet.as_workbook({"labels": long, "other": long[1:], "relabel": long})
    sheets = writer.keywords["sheets"]
    shapes = {name: table.shape for name, table in sheets.items()}
    assert shapes == {"other": (50_000, 1), "relabel": (10_000, 3)}
    assert "see labels.csv" in notes[0]
    assert notes[2] == "the sheet relabel has the first 10,000 of 50,001 rows"


def test_predict_repeats_the_fit(run, judged, tmp_path):
    run("predict", judged, JUDGES, "--out", tmp_path)
    fitted = pl.read_csv(judged / "labels.csv")
    for found in (
        pl.read_csv(tmp_path / "predictions.csv"),
        pl.read_excel(tmp_path / "predictions.xlsx"),
    ):
        np.testing.assert_allclose(found["p_pass"], fitted["p_pass"], atol=1e-9)
    _, said = run("predict", judged, AWKWARD / "judge_failures.csv")
    assert "warning: Skipped 2 answers outside the model's classes" in said


def test_flags_reach_the_fit_and_gold_is_not_scored(run, judged, tmp_path, monkeypatch):
    given, fit = {}, workflow.run

    def record(data, method, **options):
        given.update(options)
        return fit(data, method, **options)

    monkeypatch.setattr(known, "run", record)
    gold, truth = tmp_path / "gold.csv", tmp_path / "truth.csv"
    gold.write_text("task,label\nt1,Pass\n")
    truth.write_text("task,label\nt1,pass\nt2,fail\nt3,fail\n")
    flags = "--gold", gold, "--truth", truth, "--prior", "0.4,0.6", "--ordered", "--start", judged
    _, said = run("fit", JUDGES, "--method", "vote", *flags)
    assert given["gold"].classes.tolist() == [1] + [-1] * 11
    assert (given["prior"], given["ordered"]) == ([0.4, 0.6], True)
    assert given["start"].classes == ("fail", "pass")
    assert "error 50.00% on 2 tasks" in said
    assert "not gold" in said


def test_known_answers_in_the_input_are_offered_as_gold(run, tmp_path):
    (path := tmp_path / "a.csv").write_text("task,worker,label,gold\nt,a,x,y\nt,b,y,y\n")
    assert "--export-gold" in run("fit", path, "--method", "vote")[1]
    assert "--export-gold" not in run("fit", path, "--method", "vote", "--export-gold")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", JUDGES, "--gold", AWKWARD / "gold_typo.csv"], "line 3: 'fial' is not a class"),
        (["fit", JUDGES, "--export-gold"], "no known answers"),
        (["fit", JUDGES, "--prior", "a,b"], "such as 0.9,0.1"),
        (["fit", JUDGES, "--start", JUDGES], "not a jaxds model"),
        (["predict", JUDGES, JUDGES], "not a jaxds model"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message, run):
    rows, said = run(*arguments, status=2)
    assert (rows, said.count("\n")) == ([], 1)
    assert message in said


def test_the_list_to_relabel_is_short(run, tmp_path):
    data = ragged(labels=75_000, shape=(25_000, 12, 3))
    labels = pl.DataFrame({"task": data.task, "worker": data.worker, "label": data.answer})
    labels.write_csv(tmp_path / "in.csv")
    run("fit", tmp_path / "in.csv", "--out", tmp_path)
    whole = jaxds.fit(tmp_path / "in.csv").to_polars("relabel")
    assert whole.height == 500
    assert f'"relabel":{whole.height},' in (tmp_path / "report.html").read_text("utf-8")
    sheet = pl.read_excel(tmp_path / "results.xlsx", sheet_name="relabel")
    assert sheet["task"].to_list() == whole["task"].cast(str).to_list()


def test_no_input_is_overwritten(run, judged):
    before = {path: path.read_bytes() for path in judged.iterdir()}
    for flag, path in (("--gold", judged / "labels.csv"), ("--start", judged)):
        assert "is an input" in run("fit", JUDGES, flag, path, "--out", judged, status=2)[1]
    assert {path: path.read_bytes() for path in judged.iterdir()} == before


def test_a_full_disk_leaves_the_old_files(run, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(spreadsheet, "write_workbook", fail)
    (tmp_path / "labels.csv").write_text("old")
    assert "No space left" in run("fit", JUDGES, "--overwrite", "--out", tmp_path, status=2)[1]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_only(terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with process.working("fitting"):
        time.sleep(1)
    shown = screen.getvalue()
    assert ("fitting" in shown and shown.endswith("\r\x1b[K")) if terminal else shown == ""


def test_help_loads_no_numerical_library():
    code = "import sys, jaxds.cli as c; c.build_parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jax", "numpy", "polars", "pandas", "matplotlib"} & set(loaded)


@posix
def test_a_closed_pipe_ends_quietly_and_extras_are_not_needed(tmp_path):
    code = f"""
import sys
sys.modules.update(pandas=None, matplotlib=None, pyarrow=None)
from jaxds.cli import main
assert main([*sys.argv[1:], "--out", {str(tmp_path)!r}]) == 0
sys.exit(main())
"""
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-c", code, "fit", JUDGES, "--method", "vote"]
    ended = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert ended.returncode == 141, ended.stderr
    assert "Error" not in ended.stderr


@posix
def test_ctrl_c_in_compiled_code_ends_quietly_and_leaves_nothing(tmp_path):
    code = """
import pathlib, signal, sys
from jaxds.cli.process import exit_on_interrupt
from jaxds.io.files import OutputFolder
signal.signal(signal.SIGINT, signal.default_int_handler)
exit_on_interrupt()
import jax, polars

def forever(path):
    path.write_text("half")
    loop = jax.jit(lambda x: jax.lax.while_loop(lambda x: x < 2, jax.numpy.cos, x))
    loop(3.0)
    print(flush=True)
    loop(0.0).block_until_ready()

OutputFolder(pathlib.Path(sys.argv[1])).write({"a": forever})
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=20) == (b"", b"")
        finally:
            process.kill()
    assert process.returncode == 130
    assert not list(tmp_path.iterdir())
