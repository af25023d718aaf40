"""A crowd in any layout gives the same annotations or our own refusal, and real ones no alarm."""

import io
import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from crowds import WORDS, by_task, crowd, long_rows, save, table, triples, votes

from jaxds.errors import InputError
from jaxds.io.read import read

NAMES = "ann bob eve kim lee max ida joe".split()  # noqa: SIM905


class Job:
    """A random crowd, with random names and columns that do not belong to it."""

    def __init__(self, seed):
        random = self.random = np.random.default_rng(seed)
        size = random.integers(2, 5)
        self.classes = [WORDS[:size], ("0", "1", "2", "3")[:size], ("1", "2", "3", "4")[:size]][
            random.integers(3)
        ]
        shape = random.integers(30, 120), random.integers(3, 9)
        self.answers = crowd(*shape, self.classes, random.uniform(0.7, 0.9), seed)
        if random.random() < 0.5:
            self.answers[:, 1:][random.random((shape[0], shape[1] - 1)) < 0.15] = ""
        self.tasks = [f"t{at}" for at in range(shape[0])]
        self.workers = [NAMES, [f"rater{at}" for at in range(8)], list("ABCDEFGH")][
            random.integers(3)
        ][: shape[1]]
        self.rows = long_rows(self.answers, self.workers)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def strays(self, rows, header=True):
        """Add a few columns of text, times and places."""
        size = len(rows) - header
        columns = {
            "remark": [f"Seen on day {at}." for at in range(size)],
            "seconds": [f"{x:.2f}" for x in self.random.uniform(10, 99, size)],
            "site": self.random.choice(["north", "south"], size).tolist(),
            "blank": [""] * size,
        }
        for name, cells in columns.items():
            if self.random.random() < 0.3:
                at = self.random.integers(1, len(rows[0]) + 1)
                rows = [
                    [*row[:at], cell, *row[at:]]
                    for row, cell in zip(rows, [name] * header + cells, strict=True)
                ]
        return rows

    def wide(self):
        body = [[task, *row] for task, row in zip(self.tasks, self.answers, strict=True)]
        return [[self.pick("", "id", "item", "Bild"), *self.workers], *body]


def long(job, folder):
    names = job.pick(
        ("task", "worker", "label"), ("id", "model", "score"), ("text", "user", "answer")
    )
    order = job.random.permutation(3)
    rows = [names, *(job.rows[at] for at in job.random.permutation(len(job.rows)))]
    return table(job.strays([[row[at] for at in order] for row in rows]))


def long_without_header(job, folder):
    return table(job.pick(job.rows, [(worker, task, label) for task, worker, label in job.rows]))


def task_in_two_columns(job, folder):
    rows = [(f"q{int(task[1:]) // 5}", int(task[1:]) % 5, *rest) for task, *rest in job.rows]
    return table(job.strays([("query", "hit_rank", "judge", "label"), *rows]))


def wide(job, folder):
    return table(job.strays(job.wide()))


def wide_with_a_verdict(job, folder):
    verdicts = [Counter(filter(None, row)).most_common(1)[0][0] for row in job.answers]
    return table([*row, cell] for row, cell in zip(job.wide(), ["result", *verdicts], strict=True))


def wide_with_a_count(job, folder):
    counts = (job.answers != "").sum(axis=1)
    return table([*row, cell] for row, cell in zip(job.wide(), ["given", *counts], strict=True))


def transposed(job, folder):
    rows = [list(row) for row in zip(*job.wide(), strict=True)]
    rows[0][0] = job.pick("", "id", "rater", "Name")
    return table(job.strays(rows))


def matrix(job, folder):
    return table(job.pick(job.answers, job.answers.T))


def keyed(job, folder):
    document, (outer, inner) = {}, job.pick((0, 1), (1, 0))
    for row in job.rows:
        document.setdefault(row[outer], {})[row[inner]] = row[2]
    return json.dumps(document)


def frequencies(job, folder):
    patterns = Counter(map(tuple, job.answers))
    return table(
        [
            [*job.workers, job.pick("freq", "n", "count")],
            *([*row, n] for row, n in patterns.items()),
        ]
    )


def counts(job, folder):
    rows = [
        [task, *(list(row).count(x) for x in job.classes)]
        for task, row in zip(job.tasks, job.answers, strict=True)
    ]
    return table(job.strays([["item", *job.classes], *rows]))


def own_rows(job, worker):
    rows = [("id", job.label), *((task, label) for task, who, label in job.rows if who == worker)]
    return job.strays(rows)


def files(job, folder):
    job.label = job.pick("label", "tone")
    return [save(folder / f"{worker}.csv", own_rows(job, worker)) for worker in job.workers]


def sheets(job, folder):
    job.label = job.pick("label", "tone")
    with xlsxwriter.Workbook(folder / "book.xlsx") as book:
        for worker in job.workers:
            sheet = book.add_worksheet(worker)
            for at, row in enumerate(own_rows(job, worker)):
                sheet.write_row(at, 0, row)
    return folder / "book.xlsx"


NAMED = (
    long,
    long_without_header,
    wide,
    wide_with_a_verdict,
    wide_with_a_count,
    transposed,
    keyed,
    sheets,
)
UNNAMED = task_in_two_columns, matrix, frequencies, counts, files


def outcome(layout, seed, folder):
    """Whether the crowd was read. If so, it must be the same."""
    job = Job(seed)
    written = layout(job, folder)
    try:
        data = read(io.StringIO(written) if isinstance(written, str) else written)
    except InputError:
        return False
    if layout in NAMED:
        assert triples(data) == sorted(job.rows), seed
    else:
        assert by_task(data) == votes(job.answers), seed
        assert layout is counts or len(data.workers) == len(job.workers), seed
    return True


@pytest.mark.parametrize("layout", NAMED + UNNAMED)
@pytest.mark.parametrize("seeds", [6, pytest.param(30, marks=pytest.mark.slow)])
def test_a_crowd_comes_back_or_is_refused(layout, seeds, tmp_path):
    were_read = sum(outcome(layout, seed, tmp_path) for seed in range(seeds))
    assert were_read >= seeds / 4 or layout is wide_with_a_verdict


@pytest.mark.slow
def test_real_crowds_raise_no_alarm(data_dir):
    paths = sorted(data_dir.glob("*/labels.csv"))
    assert paths
    for path in paths:
        rows = pl.read_csv(path, infer_schema=False).select("task", "worker", "label")
        rows = rows.unique(["task", "worker"], maintain_order=True)
        long = read(rows)
        # The judges of stance do agree on its class "None" only by chance.
        allowed = ["stray answer", *["'None' only by chance"] * (path.parent.name == "stance")]
        assert all(any(x in warning for x in allowed) for warning in long.warnings), path
        text = rows.pivot("worker", index="task", values="label").write_csv()
        wide = read(io.StringIO(text))
        assert (triples(wide), len(wide.warnings)) == (triples(long), len(long.warnings)), path
