"""Any input gives a sound result or our own error, and written answers come back."""

import csv
import io
import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jaxds.errors import InputError
from jaxds.io.read import read, read_answers

FIXTURES = sorted(filter(Path.is_file, (Path(__file__).parent / "fixtures").glob("*/*")))
JOB = read([("t1", "a", "x"), ("1", "a", "1")])
quick = settings(
    max_examples=150,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

WORDS = ["task", "worker", "label", "id", "gold", "Total", "t1", "x", "0", "1", "-1", "NA", "-", ""]
KEYS = [*WORDS, "annotations", "result", "value", "from_name", "responses", "fields", "choices"]
STARTS = [b"", b"\x1f\x8b", b"PK\x03\x04xl/workbook.", b"PAR1", b"\x93NUMPY", b"\xff\xfe", b'[{"']
options = st.fixed_dictionaries(
    {},
    optional={
        "layout": st.sampled_from(["long", "wide", "matrix"]),
        "classes": st.just(["x", "1"]),
        "merge": st.just(False),
    },
)
documents = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.floats() | st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    ),
    max_leaves=20,
)


def check(make, **options):
    with suppress(InputError):
        read_answers(make(), JOB)
    try:
        data = read(make(), **options)
    except InputError:
        return
    columns = (data.task, data.tasks), (data.worker, data.workers), (data.answer, data.classes)
    for codes, names in columns:
        assert (codes.dtype, len(codes)) == (np.int32, len(data))
        assert 0 <= codes.min() <= codes.max() < len(names) == len(set(names))
        "".join(map(str, names)).encode()


@quick
@given(st.sampled_from(STARTS), st.binary(max_size=200), options)
def test_any_bytes(start, content, options):
    check(lambda: io.BytesIO(start + content), **options)


@quick
@given(st.lists(st.sampled_from([*WORDS, *',,,,\n\n\n;\t\r" \0']), max_size=40), options)
def test_any_text(pieces, options):
    check(lambda: io.StringIO("".join(pieces)), **options)


@quick
@given(st.lists(st.lists(st.sampled_from(WORDS), max_size=4), max_size=6), st.booleans(), options)
def test_any_grid(rows, long, options):
    text = "\n".join(map(",".join, rows + rows[-2:] * 110 * long))
    check(lambda: io.StringIO(text), **options)


@quick
@given(documents, options)
def test_any_document(document, options):
    check(lambda: io.StringIO(json.dumps(document)), **options)
    if isinstance(document, list | dict) and "-" not in document:
        check(lambda: document, **options)


@quick
@given(st.sampled_from(FIXTURES), st.floats(0, 1), st.integers(0, 30), st.binary(max_size=3))
def test_any_damage_to_a_file(path, share, length, patch):
    content = path.read_bytes()
    at = int(share * len(content))
    check(lambda: io.BytesIO(content[:at] + patch + content[at + length :]))


names = st.text('ab7,;\t"\n é', min_size=1, max_size=5).filter(lambda name: name == name.strip())


@pytest.mark.parametrize("filler", [0, 200])  # short files and long ones have different parsers
@quick
@given(
    st.lists(st.tuples(names, names, st.sampled_from("xy")), min_size=1), st.sampled_from(",;\t")
)
def test_written_answers_come_back(filler, rows, separator):
    rows = [("t", "w", "x")] * filler + rows
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("task", "worker", "label"), *rows])
    data = read(io.StringIO(text.getvalue()))
    found = zip(data.task, data.worker, data.answer, strict=True)
    assert [(data.tasks[t], data.workers[w], data.classes[a]) for t, w, a in found] == rows


@quick
@given(st.lists(st.lists(st.text('a" ', max_size=4), min_size=3, max_size=3), max_size=4))
def test_stray_quotes_are_read_alike_in_short_and_long_files(rows):
    def outcome(filler):
        text = "task,worker,label\n" + "t,w,x\n" * filler + "\n".join(map(",".join, rows))
        try:
            data = read(io.StringIO(text))
        except InputError:
            return None
        return data.tasks, data.workers, data.classes, len(data) - filler

    assert outcome(1) == outcome(300)
