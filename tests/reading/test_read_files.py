"""A file as people save it gives what a clean one gives, or a message with the place."""

import argparse
import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from jaxds.cli.reading import add_reading_arguments, read_from_arguments
from jaxds.errors import InputError
from jaxds.io.read import read

HEADER = ("task", "worker", "label")


def job(tasks):
    return [
        (f"t{t}", w, ("grün", "rot")[(t + (w == "c")) % 2]) for t in range(tasks) for w in "abc"
    ]


def text_of(rows, separator=","):
    return "".join(separator.join(row) + "\n" for row in rows)


def triples(data):
    rows = zip(data.task, data.worker, data.answer, strict=True)
    return [(data.tasks[t], data.workers[w], data.classes[a]) for t, w, a in rows]


def read_bytes(content, **options):
    return read(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)


def zipped(text):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("labels.csv", text)
    return packed.getvalue()


def workbook(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at + 2, 1, row)
    return content.getvalue()


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


SAVED = {
    "clean": str,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "  "),
    "padded": lambda text: text.replace(",", " , "),
    "quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "quoted and padded": each_line(lambda line: '"' + line.replace(",", '", "') + '" '),
    "trailing separator": each_line(lambda line: line + ","),
    "leading empty column": each_line(lambda line: "," + line),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without mark": lambda text: text.encode("utf-16-be"),
    "excel hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "titles": lambda text: "Round 2, final; really\nExported by,Ann\n\n" + text,
    "empty rows": lambda text: "\n" + text.replace("t2,", "\n,,\n  \nt2,") + ",,\n\n",
    "repeated header": lambda text: text.replace("t2,", text.partition("\n")[0] + "\nt2,", 1),
    "total": lambda text: text + "Total,,12\n",
    "units": lambda text: text.replace("\n", "\n,-,-\n", 1),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zip": zipped,
    "workbook": lambda text: workbook(
        Notes=[["Read me"]], Labels=[["Title"], *(line.split(",") for line in text.splitlines())]
    ),
}


@pytest.mark.parametrize("tasks", [4, 250])  # short files and long ones have different parsers
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("way", SAVED)
def test_saved_in_many_ways(way, wide, tasks):
    answers = job(tasks)
    rows = [HEADER, *answers]
    if wide:
        cells = [label for _, _, label in answers]
        rows = [("Bild", "a", "b", "c")] + [
            (f"t{t}", *cells[3 * t : 3 * t + 3]) for t in range(tasks)
        ]
    assert triples(read_bytes(SAVED[way](text_of(rows)))) == answers


RECORDS = [dict(zip(HEADER, row, strict=True)) for row in job(2)]
GIVEN = {task: {w: label for t, w, label in job(2) if t == task} for task in ("t0", "t1")}
DOCUMENTS = {
    "records": RECORDS,
    "wrapped": {"count": 6, "data": RECORDS},
    "rows": job(2),
    "rows with a header": [HEADER, *job(2)],
    "columns": {name: [record[name] for record in RECORDS] for name in HEADER},
    "pandas columns": {name: dict(enumerate(r[name] for r in RECORDS)) for name in HEADER},
    "pandas index": dict(enumerate(RECORDS)),
    "pandas split": {"columns": HEADER, "index": list(range(6)), "data": job(2)},
    "by task and worker": GIVEN,
    "wide": [{"id": task, **given} for task, given in GIVEN.items()],
    "by worker": [{"id": task, "labels": given} for task, given in GIVEN.items()],
    "parallel": [{"id": t, "raters": list(g), "votes": list(g.values())} for t, g in GIVEN.items()],
    "children": [
        {"id": task, "annotations": [{"id": 1, "user": {"id": w}, "label": [g[w]]} for w in g]}
        for task, g in GIVEN.items()
    ],
}


@pytest.mark.parametrize("shape", DOCUMENTS)
def test_json_in_many_shapes(shape):
    assert triples(read_bytes(json.dumps(DOCUMENTS[shape], indent=1))) == job(2)


def test_json_lines_keep_numbers_as_written():
    lines = '{"task": 12345678901234567890123, "worker": 1, "label": true}\n\n'
    lines += '{"Task": 12345678901234567890124, "worker": 1, "label": false}\n'
    assert triples(read_bytes(lines)) == [
        ("12345678901234567890123", "1", "true"),
        ("12345678901234567890124", "1", "false"),
    ]


def test_parquet_and_numpy_files_keep_their_types(tmp_path):
    pl.DataFrame({"task": [7, 7], "worker": ["a", "b"], "label": [1, 0]}).write_parquet(
        tmp_path / "p"
    )
    assert triples(read(tmp_path / "p")) == [(7, "a", 1), (7, "b", 0)]
    np.save(tmp_path / "votes.npy", [[0, -1], [1, 2]])
    assert triples(read(tmp_path / "votes.npy")) == [(0, 0, 0), (1, 0, 1), (1, 1, 2)]


def test_sheets():
    content = workbook(One=[HEADER, (1234567890123456, "007", 2.0)], Two=[HEADER, ("t", "w", "x")])
    with pytest.raises(InputError, match=r"sheet 'One' or in .*sheet 'Two'.*--sheet"):
        read_bytes(content)
    assert triples(read_bytes(content, sheet="one")) == [("1234567890123456", "007", "2")]
    assert read_bytes(content, sheet=2).tasks == ("t",)
    with pytest.raises(InputError, match="row 5: the answer 'y' has no worker"):
        read_bytes(workbook(One=[HEADER, ("t", "w", "x"), ("t", "", "y")]))


def test_several_files_and_standard_input(tmp_path, monkeypatch):
    (tmp_path / "one.csv").write_text("item,rater,vote\n7,a,Cat\n7,b,cat\n")
    monkeypatch.setattr(sys, "stdin", io.StringIO('{"task": 8, "worker": "a", "label": "cat"}'))
    frame = pl.DataFrame({"task": [7], "worker": ["c"], "label": ["dog"]})
    data = read([tmp_path / "one.csv", "-", frame])
    assert triples(data) == [
        ("7", "a", "cat"),
        ("7", "b", "cat"),
        ("8", "a", "cat"),
        ("7", "c", "dog"),
    ]


def test_one_file_for_each_worker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ann.csv").write_text("task,label\nt,x\n")
    (tmp_path / "bob.csv").write_text("task,label\nt,y\n")
    assert triples(read(["ann.csv", "bob.csv"])) == [("t", "ann", "x"), ("t", "bob", "y")]


@pytest.mark.parametrize("tasks", [1, 100])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",a,x", "the answer 'x' has no task"),
        ("t, ,x", "the answer 'x' has no worker"),
        ("t,a,x,y", "the row has 4 cells"),
        ('t,a,"x', "a quotation mark opens a cell"),
        ('t,a,"x\nt,b,y\nt,c,"z"', "a quotation mark opens a cell"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(row, message, tasks):
    text = "Title\n" + text_of([HEADER, *job(tasks)]) + '"two\nlines",a,rot\n\n' + row + "\n"
    with pytest.raises(InputError, match=f"line {3 * tasks + 6}: {message}"):
        read_bytes(text)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("task,worker,label\n", "no rows"),
        ("task,label\nt,x\nt,y\n", "no worker column.*'task', 'label'"),
        ("task,worker,answer,rating\nt,a,x,1\nt,b,x,2\n", "'answer', 'rating'.*--label"),
        ('{"task": 1}\n{"task": }', "line 2, column 10"),
        ('{"t": {"a": "x", "a": "y"}}', "the key 'a' twice"),
        ("[" * 200 + "]" * 200, "limit of 100 levels"),
        ("[" * 100_000, "limit of 100 levels"),
        ("task,worker,label\nt,a," + "x" * (2**24 + 1), "line 2: a cell is longer"),
        (gzip.compress(b"task,worker,label\n" * 99, mtime=0)[:-9], "damaged or incomplete"),
        (b"PAR1\0\0\0", "Parquet"),
        (workbook(One=[HEADER])[:-99], "damaged"),
        (bytes(range(256)), "not text"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_gets_one_message(content, message):
    with pytest.raises(InputError, match=message):
        read_bytes(content)


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="is a folder"):
        read(tmp_path)


def test_the_limits_on_unpacked_size(monkeypatch):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        book.add_worksheet().write("XFD1048576", "far")
    with pytest.raises(InputError, match="reaches to XFD1048576"):
        read_bytes(content.getvalue())
    monkeypatch.setattr(sys.modules["jaxds.io.read.sources"], "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read_bytes(gzip.compress(b"a" * 1001))


def test_quotes_inside_unquoted_cells():
    rows = [*job(100), ('5" nail', "a", "rot"), ('6" nail', "a", "rot")]
    assert triples(read_bytes(text_of([HEADER, *rows]))) == rows
    rows = [('"Hello, she said', "a", "x"), ("t", "a", "y")]
    assert triples(read_bytes(text_of([HEADER, *rows], "\t"))) == rows


def test_the_flags_reach_the_reader(tmp_path):
    path = tmp_path / "labels.txt"
    path.write_bytes("p:m:кто:что\n1:x:а:да\n1:y:а:a, b\n1:y:б:skip\n".encode("cp1251"))
    parser = argparse.ArgumentParser()
    add_reading_arguments(parser)
    flags = "--task p,m --worker кто --label что --separator : --encoding cp1251 --missing skip"
    data = read_from_arguments(
        parser.parse_args([str(path), *flags.split(), "--classes", 'да,"a, b"'])
    )
    assert triples(data) == [("1 | x", "а", "да"), ("1 | y", "а", "a, b")]
    assert data.classes == ("да", "a, b")


def test_the_flags_import_no_numerical_library():
    code = "import sys, jaxds.cli.reading; print({'jax', 'numpy', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
