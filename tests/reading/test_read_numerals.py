"""Columns of whole numbers are parsed as such for speed, and still stand for their text."""

import io

import pytest

import jaxds
from jaxds.io.read import coded

ROWS = [(str(n // 3), str(n % 7), str(n // 3 % 2)) for n in range(1500)]


def read(rows, end="\n", quote=""):
    lines = [("task", "worker", "label"), *rows]
    text = end.join(",".join(f"{quote}{cell}{quote}" for cell in line) for line in lines)
    return jaxds.read(io.BytesIO(text.encode()))


def as_rows(data):
    columns = zip(data.task, data.worker, data.answer, strict=True)
    return [(data.tasks[n], data.workers[m], data.classes[k]) for n, m, k in columns]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("saved", [{}, {"end": "\r\n"}, {"quote": '"'}])
@pytest.mark.parametrize(
    "late", ["7", "007", "+7", "-7", "7.0", "1e3", "00", "-0", "seven", "2000000000", "9" * 25]
)
def test_a_late_id_keeps_its_spelling(late, saved, packed, monkeypatch):
    monkeypatch.setattr(coded, "_MANY_NAMES", 1 if packed else 10**6)
    rows = [*ROWS, (late, "8", "1"), ("3", late, "1")]
    data = read(rows, **saved)
    assert as_rows(data) == rows
    assert type(data.tasks) is tuple


def test_empty_cells_a_repeated_header_and_a_total_among_numbers():
    more = [("5", "9", ""), ("task", "worker", "label"), ("6", "9", "0"), ("Total", "", "750")]
    assert as_rows(read([*ROWS, *more])) == [*ROWS, more[2]]
    assert as_rows(read([*ROWS, more[0], more[2]])) == [*ROWS, more[2]]
    with pytest.raises(jaxds.InputError, match=r"line 1,502: the answer '1' has no worker"):
        read([*ROWS, ("5", "", "1")])


@pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
def test_packed_names_are_still_tidied_and_checked_for_twins(monkeypatch):
    monkeypatch.setattr(coded, "_MANY_NAMES", 1)
    rows = [(f"t{task}", *rest) for task, *rest in ROWS]
    assert len(read([*rows, ("t3 ", "9", "1")]).tasks) == 500
    assert "'T3'" in read([*rows, ("T3", "9", "1")]).warnings[0]
