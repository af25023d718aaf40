"""No command destroys a user's file, gives the answer away to a checker, or lets text run."""

import csv
import io
import stat
import sys

import numpy as np
import openpyxl
import polars as pl
import pytest

import jaxds
from jaxds.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
COMMANDS = {
    "fit in.csv --method vote": "labels.csv",
    "fit in.csv --method vote --by half": "groups.csv",
    "fit in.csv --method vote --stream": "workers.csv",
    "fit two.csv --method vote --all-questions": "topic/results.xlsx",
    "predict saved.jaxds in.csv": "predictions.csv",
    "queue in.csv --method vote --draw-gold 5": "to-check.csv",
    "queue in.csv --method vote --budget 5": "queue.xlsx",
    "judges in.csv --people w0,w1,w2": "panels.csv",
    "rank pairs.csv": "ranking.svg",
}


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in a folder of inputs, and return what it printed and what it said."""
    monkeypatch.chdir(tmp_path)
    task, worker = np.divmod(np.arange(240), 4)
    label = (task + (np.random.default_rng(0).random(240) < 0.1)) % 2
    rows = pl.DataFrame({"task": task, "worker": [f"w{x}" for x in worker], "label": label})
    rows.with_columns(half=task // 30).write_csv("in.csv")
    rows.select("task", "worker", tone="label", topic="label").write_csv("two.csv")
    (tmp_path / "pairs.csv").write_text("winner,loser\n" + "p,q\nq,r\np,r\nr,q\nq,p\n" * 4)
    jaxds.fit("in.csv", "vote").save("saved.jaxds")

    def command(line, status=0):
        ended, printed = main(line.split()), capsys.readouterr()
        assert ended == status, printed.err
        return printed

    return command


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_rows(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


@pytest.mark.parametrize(("command", "name"), COMMANDS.items())
def test_only_unchanged_files_of_jaxds_are_replaced(command, name, run, tmp_path):
    (path := tmp_path / "out" / name).parent.mkdir(parents=True)
    for _ in ("a file of the user's", "a file that the user has edited"):
        with path.open("ab") as file:
            file.write(b"mine")
        before = contents(tmp_path)
        (said,) = run(f"{command} --out out", status=2).err.splitlines()  # so no work was done
        assert path.name in said
        assert "--overwrite" in said
        assert contents(tmp_path) == before
        run(f"{command} --out out --overwrite")
        assert not path.read_bytes().endswith(b"mine")
        run(f"{command} --out out")


def test_commands_share_a_folder_and_leave_other_files_alone(run, tmp_path):
    (tmp_path / "groups.csv").write_text("mine")
    run("queue in.csv --draw-gold 5 --out .")
    filled = pl.read_csv("to-check.csv").with_columns(label=pl.col("task") % 2)
    filled.write_csv("to-check.csv")
    for _ in range(2):
        assert "earlier run" not in run("fit in.csv --out .").err
        run("queue in.csv --gold to-check.csv --budget 5 --out .")
    assert (tmp_path / "groups.csv").read_text() == "mine"
    assert pl.read_csv("to-check.csv").equals(filled)


def test_a_stream_in_python_follows_the_same_rule(run, tmp_path):
    (tmp_path / "labels.csv").write_text("mine")
    with pytest.raises(jaxds.InputError, match=r"labels\.csv.*overwrite=True"):
        jaxds.fit_stream("in.csv", ".", "vote")
    jaxds.fit_stream("in.csv", ".", "vote", overwrite=True)
    assert pl.read_csv("labels.csv").height == 60


def test_a_file_that_appears_during_the_work_is_kept(run, tmp_path, monkeypatch):
    class Input(io.StringIO):
        def read(self):
            (tmp_path / "queue.csv").write_text("mine")
            return (tmp_path / "in.csv").read_text()

    monkeypatch.setattr(sys, "stdin", Input())
    assert "--overwrite" in run("queue - --budget 1 --out .", status=2).err
    assert (tmp_path / "queue.csv").read_text() == "mine"


def test_the_file_on_standard_input_is_never_replaced(run, tmp_path, monkeypatch):
    (tmp_path / "in.csv").rename("labels.csv")
    with open("labels.csv") as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert "is an input" in run("fit - --out . --overwrite", status=2).err


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes")
@pytest.mark.parametrize("mode", [0o600, 0o444])
def test_a_replaced_file_keeps_its_mode(mode, run, tmp_path):
    run("fit in.csv --method vote --out out")
    paths = tmp_path / "out" / "labels.csv", tmp_path / "saved.jaxds"
    for path in paths:
        path.chmod(mode)
    run("fit in.csv --out out")
    jaxds.fit("in.csv").save("saved.jaxds")
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {mode}


def test_the_checker_sees_only_the_columns_that_were_asked_for(run):
    header = "task", "worker", "label", "reasoning", "gold", "email", "passage"
    rows = [
        (t, w, "ab"[t % 2], f"So {'ab'[t % 2]}", "ab"[t % 2], f"u{t}@example.org", f"text {t}")
        for t in range(10)
        for w in "xyz"
    ]
    rows[11] = (*rows[11][:-1], "text 3!")
    write_rows("in.csv", [header, *rows])
    blind = ["task", "label", "probability", "draw_round"]
    run("queue in.csv --draw-gold 3 --keep-columns --out out")
    assert pl.read_csv("out/to-check.csv").columns == blind
    assert pl.read_excel("out/queue.xlsx").columns == blind
    printed, said = run("queue in.csv --draw-gold 10 --show passage")
    shown = pl.read_csv(io.StringIO(printed))
    assert shown.columns == [*blind, "passage"]
    assert shown["passage"].to_list() == [f"text {t}" for t in shown["task"]]
    assert "'passage' differs within a task, as at in.csv, line 13" in said
    assert "no column 'text'" in run("queue in.csv --draw-gold 3 --show text", status=2).err
    result = jaxds.fit("in.csv", keep_columns=True)
    assert "Did not keep 'passage'" in " ".join(result.notes)
    assert result.report.draw_gold(3).columns == blind
    assert result.report.draw_gold(3, show="email").columns == [*blind, "email"]
    with pytest.raises(jaxds.InputError, match=r"keep_columns=\['passage'\]"):
        result.report.draw_gold(3, show="passage")


@pytest.mark.parametrize("name", ["<r>a & b</r>", "=1+1", "*", "^x$", "x"])
def test_a_columns_name_stays_text_in_the_workbook(name, run):
    rows = [(t, w, "ab"[t % 2], f"note {t}") for t in range(10) for w in "xyz"]
    write_rows("in.csv", [("task", "worker", "label", name), *rows])
    run("fit in.csv --method vote --keep-columns --out out")
    *_, (title, first) = openpyxl.load_workbook("out/results.xlsx")["labels"].iter_cols(max_row=2)
    assert (title.value, title.data_type, first.value) == (name, "s", "note 0")


RISKY = ["=1+1", "@a", "+b", "-1+2", "007", "1.10", "3-4", "1e5", "1234567890123456", "Mar-1"]
SAFE = ["7", "-2", "mark1", "'tis", "José"]


@pytest.mark.parametrize(
    ("flag", "more"), [("", []), ("", ["'=1+1", "'08"]), ("--stream", [])], ids=str
)
def test_a_file_to_fill_in_runs_nothing_and_comes_back(flag, more, run):
    truth = {task: "ab"[at % 2] for at, task in enumerate([*RISKY, *SAFE, *more])}
    rows = [(t, w, "ab"[w == "x"], f"=note {at}") for at, t in enumerate(truth) for w in "xyz"]
    write_rows("in.csv", [("task", "worker", "label", "=text"), *rows])
    run(f"queue in.csv --method vote --draw-gold {len(truth)} --show =text --out out")
    with open("out/to-check.csv", encoding="utf-8", newline="") as file:
        header, *drawn = csv.reader(file)
    assert header == ["\ufefftask", "label", "probability", "draw_round", "'=text"]
    for row in drawn:
        task = list(truth)[int(row[-1].removeprefix("'=note "))]
        assert row[0].replace(" ", "") == "'" * (task in RISKY) + task
        row[1] = truth[task]
    write_rows("filled.csv", [header, *drawn])
    printed = run(f"fit in.csv --gold filled.csv {flag}").out
    assert {row["task"]: row["label"] for row in csv.DictReader(io.StringIO(printed))} == truth


def test_answers_to_a_list_that_the_page_saved_join_their_tasks():
    data = jaxds.read([("=1+1", "@ann", "a"), ("t", "bob", "b"), ("'=1+1", "bob", "a")])
    assert data.tasks == ("=1+1", "t")
