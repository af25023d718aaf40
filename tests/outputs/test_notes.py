"""Notes are plain text, wherever they are sent."""

import copy
import json
import pickle
from dataclasses import replace

import polars as pl
import pytest

import jaxds
from jaxds.io.files import write_json
from jaxds.report.spreadsheet import write_workbook

ROWS = [(f"t{task}", f"w{worker}", "ab"[task % 2]) for task in range(20) for worker in range(3)]


@pytest.fixture
def notes(tmp_path):
    """The notes of two files, of which one wraps another."""
    text = "task,worker,label\n" + "".join(",".join(row) + "\n" for row in ROWS)
    (tmp_path / "a.csv").write_text(text + text)
    (tmp_path / "b.csv").write_text(text + "t0,w9,c\n")
    return jaxds.read([tmp_path / "a.csv", tmp_path / "b.csv"], classes=["a", "b"]).notes


@pytest.mark.parametrize(
    "send", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copied_labels_keep_their_notes_and_their_warnings_can_be_settled(send, notes):
    assert send(notes) == notes
    assert notes[0].endswith("a.csv: Skipped 1 repeated header row.")
    data = send(jaxds.read([*ROWS, ("t0", "w9", "c")]))
    assert "stray answer" in data.warnings[0]
    assert jaxds.read(data, classes=["a", "b"]).warnings == ()


def test_notes_are_written_as_plain_text(notes, tmp_path):
    assert notes[1] == "Skipped 1 answer outside the declared classes: 'c' (1)."
    write_json({"notes": notes}, tmp_path / "notes.json")
    assert json.loads((tmp_path / "notes.json").read_text()) == {"notes": list(notes)}
    table = pl.DataFrame({"note": notes})
    assert table.schema == {"note": pl.String}
    write_workbook(tmp_path / "notes.xlsx", {"notes": table})
    assert pl.read_excel(tmp_path / "notes.xlsx")["note"].to_list() == list(notes)


def test_declaring_classes_drops_only_the_warning_that_asked_for_them():
    data = jaxds.read(
        [*ROWS, ("t0", "w9", "c"), ("t0", "--classes", "a"), ("t1", "--CLASSES", "b")]
    )
    cases, strays = data.warnings
    assert "more than one letter case" in cases
    assert "stray answer" in strays
    data = replace(data, warnings=(*data.warnings, "my own"))
    assert jaxds.read(data, classes=["a", "b"]).warnings == (data.warnings[0], "my own")


def test_a_model_names_its_classes_and_leaves_the_users_words_alone(tmp_path):
    jaxds.fit(ROWS, "vote").save(tmp_path / "model.jaxds")
    with pytest.raises(jaxds.InputError, match=r"\('a', 'b'\).* are 'declared classes'"):
        jaxds.load(tmp_path / "model.jaxds").predict([("t", "w0", "declared classes")])
