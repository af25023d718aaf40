"""Frames, arrays and tables whose layout or columns have to be worked out."""

import io
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxds.errors import InputError
from jaxds.io.read import read

ROWS = [(5, "b", "task"), (5, "a", "label"), (3, "a", "task")]
NAMES = ["task", "worker", "label"]
FRAME = pd.DataFrame(ROWS, columns=NAMES)


def triples(data):
    rows = zip(data.task, data.worker, data.answer, strict=True)
    return [(data.tasks[t], data.workers[w], data.classes[a]) for t, w, a in rows]


def read_text(text, **options):
    return read(io.StringIO(text), **options)


@pytest.mark.parametrize(
    "source",
    [
        ROWS,
        iter(ROWS),
        [(np.int64(task), np.str_(worker), label) for task, worker, label in ROWS],
        np.array(ROWS, object),
        FRAME,
        FRAME.set_index(["task", "worker"]),
        FRAME.set_index(["task", "worker"])["label"],
        FRAME.set_axis([9, 9, 4]),
        FRAME.astype({"task": float, "label": pd.CategoricalDtype(["unused", "task", "label"])}),
        FRAME.convert_dtypes(),
        FRAME.to_records(index=False),
        FRAME.to_dict("list"),
        FRAME.to_dict("records"),
        list(FRAME.itertuples()),
        pl.DataFrame(ROWS, NAMES, orient="row").lazy(),
        pl.DataFrame(ROWS, NAMES, orient="row").cast({"label": pl.Enum(["x", "task", "label"])}),
        pl.DataFrame(ROWS, NAMES, orient="row").select("task", given=pl.struct(NAMES[1:])),
    ],
    ids=lambda source: type(source).__name__,
)
def test_rows_in_many_containers(source):
    data = read(source)
    assert triples(data) == ROWS
    assert (data.tasks, data.workers, data.classes) == ((5, 3), ("b", "a"), ("label", "task"))
    assert [type(names[0]) for names in (data.tasks, data.workers)] == [int, str]
    assert {array.dtype for array in (data.task, data.worker, data.answer)} == {np.dtype("int32")}


def test_booleans_mixed_types_and_gaps():
    flags = pd.DataFrame({"task": 1, "worker": list("abc"), "label": [True, None, False]})
    assert repr(read(flags).classes) == "(False, True)"
    labels = [1, "1", 1.0, "two", pd.NA, np.nan]
    mixed = read(pd.DataFrame({"task": [7, "7", 8, 8, 9, 9], "worker": "a", "label": labels}))
    assert (mixed.tasks, mixed.classes, len(mixed)) == ((7, 8), (1, "two"), 4)


def test_a_frame_row_without_a_task_is_refused():
    with pytest.raises(InputError, match=r"row 1 \(counting from 0\): .* has no task"):
        read(FRAME.assign(task=[5, None, 3]))
    with pytest.raises(InputError, match=r"row 1 .*expected 3 values, and found 2"):
        read([(1, 2, 3), (1, 2)])


def test_pandas_and_workbooks_need_no_pyarrow():
    code = """
import sys, io; sys.modules["pyarrow"] = None
import polars; from jaxds.io.read import read
columns, book = {"task": ["t"], "worker": ["a"], "label": ["x"]}, io.BytesIO()
polars.DataFrame(columns).write_excel(book); book.seek(0)
assert read(book).classes == ("x",) and "pandas" not in sys.modules
import pandas
assert read(pandas.DataFrame(columns)).classes == ("x",)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


VOTES = np.array([[2, 2, -1, 0], [-1, -1, -1, -1], [0, 1, 1, -1]])


@pytest.mark.parametrize(
    "matrix",
    [
        VOTES,
        jnp.asarray(VOTES),
        np.where(VOTES < 0, np.nan, VOTES).astype(np.float16),
        np.ma.masked_less(VOTES, 0),
        pd.DataFrame(VOTES),
        pl.DataFrame(VOTES),
    ],
    ids=lambda source: type(source).__name__,
)
def test_a_matrix_keeps_its_rows(matrix):
    data = read(matrix)
    assert repr((data.tasks, data.workers, data.classes)) == "((0, 1, 2), (0, 1, 2, 3), (0, 1, 2))"
    assert triples(data) == [(0, 0, 2), (0, 1, 2), (0, 3, 0), (2, 0, 0), (2, 1, 1), (2, 2, 1)]


def test_where_minus_one_is_a_class():
    assert read(VOTES, missing=[]).classes == (-1, 0, 1, 2)
    assert read(VOTES, classes=[-1, 0, 1, 2]).shape == (3, 4, 4)
    assert read(np.array([[-2, -1], [0, 1]])).classes == (-2, -1, 0, 1)
    assert read(np.array([[-1, 1], [1, 1]])).classes == (-1, 1)
    for doubtful in (np.array([[-1, np.nan], [0, 1]]), pd.DataFrame(VOTES, columns=list("abcd"))):
        assert -1 in read(doubtful).classes
        assert "--missing=-1" in read(doubtful).warnings[0]


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(("tasks", "classes"), [(8, 2), (30, 3), (500, 2), (500, 100)])
def test_three_columns_are_rows_or_a_matrix(tasks, classes, as_text):
    random = np.random.default_rng(0)
    truth = random.integers(classes, size=(tasks, 1))
    matrix = np.where(
        random.random((tasks, 3)) < 0.7, truth, random.integers(classes, size=(tasks, 3))
    )
    rows = np.array([(*cell, answer) for cell, answer in np.ndenumerate(matrix)])
    for array, flag in ((matrix, "--layout long"), (rows, "--layout matrix")):
        data = (
            read_text(pl.DataFrame(array).write_csv(include_header=False))
            if as_text
            else read(array)
        )
        assert [tuple(map(int, row)) for row in triples(data)] == list(map(tuple, rows.tolist()))
        assert flag in " ".join(data.notes)
    assert read(rows, layout="matrix").shape[:2] == (3 * tasks, 3)
    assert len(read(matrix, layout="long")) == tasks


WIDE = [
    ("p", "ann", "1"),
    ("p", "bob", "2"),
    ("q", "ann", "2"),
    ("r", "ann", "1"),
    ("r", "bob", "1"),
]


@pytest.mark.parametrize(
    "text",
    [
        "item,ann,bob\np,1,2\nq,2,NA\nr,1,1\n",
        "ann,bob,\n1,2,p\n2,,q\n1,1,r\n",
        '"ann" "bob"\n"p" 1 2\n"q" 2 NA\n"r" 1 1\n',
        ";ann;bob\np;1,0;2,0\nq;2,0;\nr;1,0;1,0\n",
        "id,text,ann,bob,notes,majority,gold\np,Hi,1,2,odd,1,1\nq,Ho,2,,,2,\nr,Ha,1,1,,1,\n",
        "Bild,Satz,ann,bob\np,Eins,1,2\nq,Zwei,2,\nr,Drei,1,1\n",
        "rater,p,q,r\nann,1,2,1\nbob,2,,1\n",
        "id,rater1,label1,rater2,label2\np,ann,1,bob,2\nq,ann,2,,\nr,ann,1,bob,1\n",
        "p,ann,1\np,bob,2\nq,ann,2\nr,ann,1\nr,bob,1\n",
        "id,text,Coder ID,Code\n1,p,ann,1\n2,p,bob,2\n3,q,ann,2\n4,r,ann,1\n5,r,bob,1\n",
    ],
)
def test_tables_that_say_the_same(text):
    assert sorted(triples(read_text(text))) == WIDE


def test_pivoted_frames():
    long = pd.DataFrame(WIDE, columns=NAMES)
    for values in ("label", ["label"]):
        assert triples(read(long.pivot(index="task", columns="worker", values=values))) == WIDE


def test_numbered_workers_and_tasks():
    for corner in ("", "subject", "Nr"):
        data = read_text(f"{corner},1,2,3\n1,2,2,3\n2,1,1,1\n3,3,3,2\n4,1,2,1\n")
        assert (data.tasks, data.workers) == (("1", "2", "3", "4"), ("1", "2", "3"))
    assert read_text("0,1,2,3\n0,1,1,0\n1,1,1,1\n0,0,1,0\n").shape == (3, 4, 2)
    assert read_text("ann,bob\nx,y\n,\n\ny,y\n").tasks == ("0", "1", "2")


def test_choosing_workers_and_gold_in_a_wide_table():
    text = "id,ann,bob,cy,truth\np,x,y,x,X\nq,y,y,x,\n"
    data = read_text(text, layout="wide", worker="cy,ann")
    assert (data.workers, data.gold) == (("cy", "ann"), {"p": "x"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Bild,Wer,Was\n0,0,1\n0,1,1\n1,0,0\n1,1,1\n", "no task or worker or label column"),
        ("task,who,what\n0,0,1\n0,1,1\n1,0,0\n1,1,1\n", "no worker or label column"),
        ("item,expert,model,label\n1,x,x,x\n2,y,x,y\n3,y,y,x\n", "layout='wide'"),
        ("id,a,b,a_sure,b_sure\n1,x,y,1,2\n2,y,y,2,2\n3,x,x,1,1\n4,x,y,2,1\n", "'a', 'a_sure'"),
        ("0,1,2,3\n0,1,3,2\n1,1,1,1\n0,0,1,0\n", "header or answers"),
    ],
)
def test_what_is_ambiguous_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_text(text)


def test_a_column_that_is_not_there():
    with pytest.raises(InputError, match=r"no column 'coder'.*'task', 'worker', 'label'"):
        read(FRAME, worker="coder")


def test_a_second_column_that_splits_the_tasks():
    text = "prompt,model,judge,score\np,m1,a,1\np,m1,b,1\np,m2,a,2\np,m2,b,3\n"
    assert "task=['model']" in read_text(text).warnings[0]
    data = read_text(text, task=["prompt", "model"])
    assert (data.tasks, data.warnings) == (("p | m1", "p | m2"), ())


def test_a_first_row_of_rare_classes_is_not_a_header():
    rows = [f"{row},{row},{row},{row}" for row in range(300)]
    assert read_text("\n".join(rows)).shape == (300, 4, 300)
