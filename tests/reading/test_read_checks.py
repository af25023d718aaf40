"""Guesses are checked against the data, and each piece of advice gives the right result."""

import csv
import io
import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from crowds import (
    advice,
    by_task,
    commands,
    crowd,
    doubt,
    follow,
    long_rows,
    save,
    table,
    triples,
    votes,
    with_flags,
)

import jaxds
from jaxds.checks.agreement import agreement
from jaxds.io.read import evidence, read
from jaxds.io.read.coded import encode

HEADER = ("task", "worker", "label")
ANSWERS = crowd()
ROWS = long_rows(ANSWERS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "labels.csv"


def wide(answers, *names):
    return [("id", *names), *((f"t{at}", *row) for at, row in enumerate(answers))]


def test_the_checks_measure_alpha_and_its_spread_by_chance():
    data = read([row for at, row in enumerate(ROWS) if at % 7])
    assert evidence.agreement(data.task, data.answer).alpha == pytest.approx(agreement(data).alpha)
    random, tasks = np.random.default_rng(0), np.repeat(np.arange(50), 4)
    draws = [
        evidence.agreement(tasks, random.choice(3, 200, p=[0.6, 0.3, 0.1])) for _ in range(300)
    ]
    assert np.std([x.alpha / x.error for x in draws]) == pytest.approx(1, abs=0.15)


def test_a_sample_holds_whole_tasks_from_all_over():
    tasks = encode(np.random.default_rng(0).permutation(np.repeat(np.arange(20_000), 5)))
    codes = tasks.codes[evidence.sample_rows(tasks, 2_000)]
    assert 2_000 <= len(codes) <= 4_000
    assert set(Counter(codes.tolist()).values()) == {5}
    assert codes.max() > 19_000


# Which way round.


def test_a_row_for_each_rater(path):
    data = read(save(path, zip(*wide(ANSWERS, "w0", "w1", "w2"), strict=True)))
    assert triples(data) == sorted(ROWS)
    assert with_flags(path, advice(data.notes[0])[0]).shape == (3, 40, 3)


@pytest.mark.parametrize("header", [True, False])
def test_more_raters_than_tasks_in_rows(header, path):
    answers = crowd(12, 40)
    rows = list(zip(*wide(answers, *(f"p{at}" for at in range(40))), strict=True))
    save(path, rows if header else answers.T)
    assert by_task(follow(path)) == votes(answers)
    assert len(commands(doubt(path))) == 1  # the other way round, workers agree by chance


def test_keys_and_columns_without_names_either_way_round(path):
    keyed = {w: {t: x for t, who, x in ROWS if who == w} for w in ("w0", "w1", "w2")}
    for text in (json.dumps(keyed), table((w, t, x) for t, w, x in ROWS)):
        data = read(save(path, text))
        assert triples(data) == sorted(ROWS)
        assert with_flags(path, advice(data.notes[0])[0]).shape == (3, 40, 3)
    assert triples(read(keyed, layout="transposed")) == sorted(ROWS)


def test_names_that_mislead(path):
    save(path, [("subject", "model", "score"), *((w, t, x) for t, w, x in ROWS)])
    assert triples(follow(path)) == sorted(ROWS)
    assert "by chance" in doubt(path, "--task subject --worker model")


def test_a_poor_or_lazy_crowd_is_left_as_it_is(path):
    lazy = crowd(300, 10)
    lazy[:, 5:] = "cat"
    for answers in (lazy, crowd(60, 10, skill=0.1), crowd(10, 60, skill=0.3)):
        data = read(save(path, answers))
        assert by_task(data) == votes(answers)
        assert ["no more than by chance" in x for x in data.warnings] == [True] * (
            len(answers) == 60
        )
        assert not commands("".join(data.warnings))


# Which column.


def test_columns_that_end_the_repeats(path):
    rows = [
        (f"p{int(t[1:]) // 4}", int(t[1:]) % 2, int(t[1:]) // 2 % 2, w, x, at)
        for at, (t, w, x) in enumerate(ROWS)
    ]
    data = read(save(path, [("prompt", "arm", "side", "judge", "verdict", "row"), *rows]))
    assert (by_task(data), data.share) == (votes(ANSWERS), None)
    assert with_flags(path, advice(data.notes[0])[0]).shape == (10, 3, 3)


def test_a_doubtful_column_gets_a_warning(path):
    save(path, "prompt,arm,judge,score\np,m1,a,1\np,m1,b,1\np,m2,a,2\np,m2,b,3\n")
    assert (len(follow(path).tasks), follow(path).warnings) == (2, ())


def test_a_second_round_is_no_other_task(path):
    answers = crowd(60, 6)
    rows = [(t, int(w[1]) % 3, x, int(w[1]) // 3) for t, w, x in long_rows(answers)]
    data = read(save(path, [(*HEADER, "round"), *rows]))
    assert (data.shape, data.warnings) == ((60, 3, 3), ())


def test_a_task_column_that_numbers_the_rows(path):
    save(path, [("item", "Satz", "worker", "label"), *((at, *row) for at, row in enumerate(ROWS))])
    assert triples(read(path)) == sorted(ROWS)


def test_a_wide_table_whose_task_takes_two_columns(path):
    rows = [(f"p{at // 2}", f"m{at % 2}", *row) for at, row in enumerate(ANSWERS)]
    data = read(save(path, [("prompt", "model", "ann", "bob", "eve"), *rows]))
    assert (by_task(data), data.warnings) == (votes(ANSWERS), ())


def test_a_label_that_is_the_truth_or_noise(path):
    truth = [(t, w, ANSWERS[int(t[1:]), 0], x) for t, w, x in ROWS]
    assert triples(follow(save(path, [("task", "worker", "class", "said"), *truth]))) == sorted(
        ROWS
    )
    assert agreement(follow(path, 1)).alpha == 1
    noise = np.random.default_rng(0).integers(3, size=len(ROWS))
    save(
        path,
        [
            ("task", "worker", "tone", "score"),
            *((*row, x) for row, x in zip(ROWS, noise, strict=True)),
        ],
    )
    assert triples(follow(path)) == sorted(ROWS)


def test_a_column_made_of_the_others(path):
    answers = crowd(80, 3, (0, 1), 0.6)
    total = answers.sum(axis=1)
    extra = np.column_stack([answers, total, np.round(total.astype(float) / 3, 2), [3] * 80])
    assert by_task(read(save(path, wide(extra, "ann", "bob", "eve", "yes", "avg", "k")))) == votes(
        answers
    )
    save(
        path,
        wide(np.column_stack([(total > 1) * 1, answers]), "agreed", "ann", "bob, jr", "o'hara"),
    )
    assert by_task(follow(path)) == votes(answers)
    assert len(follow(path, 1).workers) == 4


def test_a_column_unlike_the_raters_that_never_agrees(path):
    answers, wave = crowd(80, 3, (1, 2, 3)), np.arange(80) // 27 + 1
    save(path, wide(np.column_stack([wave, answers]), "wave", "r1", "r2", "r3"))
    assert by_task(follow(path)) == votes(answers)


def test_raters_with_awkward_names_and_text_beside_them(path):
    rows = [(f"Draft {at}", f"Reply {at}", *row) for at, row in enumerate(ANSWERS[:, :2])]
    save(path, wide(rows, "response1", "response2", "annotator1", "annotator2"))
    assert by_task(read(path)) == votes(ANSWERS[:, :2])
    assert read(save(path, wide(ANSWERS, "Count", "Avg", "N"))).workers == ("Count", "Avg", "N")


# Tables that count.


def test_frequencies(path):
    answers = crowd(500, 3, ("neg", "pos"))
    rows = [(n, *row) for row, n in Counter(map(tuple, answers)).items()]
    assert by_task(read(save(path, [("Count", "a", "b", "c"), *rows]))) == votes(answers)
    save(path, [("Anzahl", "a", "b", "c"), *rows])
    assert by_task(follow(path)) == votes(answers)
    assert len(follow(path, 1)) == 24
    with pytest.raises(
        jaxds.InputError, match=r"line 3: the column 'n' has '1\.5', and needs a count"
    ):
        read(io.StringIO("a,b,n\nx,y,2\ny,y,1.5\n"), frequency="n")


def test_counts_of_votes(path):
    answers = crowd(60, 5)
    counts = (answers[:, :, None] == np.array(["cat", "dog", "fox"])).sum(axis=1)
    beside = np.column_stack([[5] * 60, counts, counts.argmax(axis=1)])
    data = read(save(path, wide(beside, "votes", "cat", "dog", "fox", "winner")))
    assert by_task(data) == votes(answers)
    assert (
        np.ptp([data.answer[data.worker == at].mean() for at in range(5)]) < 0.4
    )  # none is biased
    answers[::2, 3:] = ""
    counts = (answers[:, :, None] == np.array(["cat", "dog", "fox"])).sum(axis=1)
    save(path, wide(counts, "cat", "dog", "fox"))
    assert by_task(follow(path)) == by_task(with_flags(path, "--layout counts")) == votes(answers)
    assert with_flags(path, "--layout wide").workers == ("cat", "dog", "fox")
    listed = Counter((t, x) for t, _, x in long_rows(answers))
    save(path, [("item", "label", "count"), *((*key, n) for key, n in listed.items())])
    assert by_task(read(path)) == votes(answers)


# A file or a sheet for each rater, and merged cells.


def test_files_whose_ids_differ_or_collide(tmp_path):
    for at, name in enumerate(("ann", "bob", "eve")):
        order = np.random.default_rng(at).permutation(40)
        save(
            tmp_path / f"{name}.csv",
            [("id", "text", name), *((n, f"t{t}", ANSWERS[t, at]) for n, t in enumerate(order))],
        )
    (tmp_path / "notes.txt").write_text("Read me")
    for source in (tmp_path, tmp_path / "*.csv"):
        assert by_task(read(source)) == by_task(with_flags(source)) == votes(ANSWERS)


def test_batches_of_a_wide_table_are_no_raters(tmp_path):
    rows = wide(ANSWERS, "w0", "w1", "w2")
    files = [save(tmp_path / "a.csv", rows[:25]), save(tmp_path / "b.csv", rows[:1] + rows[25:])]
    assert triples(read(files)) == sorted(ROWS)


def test_sheets_beside_instructions_and_a_consensus(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Read me").write_column(0, 0, ["Label each picture.", "Thank you."])
        for at, name in enumerate(("w0", "w1", "w2", "Consensus")):
            sheet = book.add_worksheet(name)
            for row, cells in enumerate([("Bild", "Tier"), *wide(ANSWERS[:, [at % 3]])[1:]]):
                sheet.write_row(row, 0, cells)
    assert triples(read(path)) == sorted(ROWS)


def test_merged_cells(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.merge_range("C1:E1", "Round 2")
        sheet.write_row("C2", HEADER)
        sheet.write_column("D3", ["a", "b", "c", "a"])
        sheet.merge_range("C3:C5", "p")
        sheet.merge_range("E3:E4", "x")
        sheet.write("C6", "q")
        sheet.write_column("E5", ["y", "y"])
    assert triples(read(path)) == [
        ("p", "a", "x"),
        ("p", "b", "x"),
        ("p", "c", "y"),
        ("q", "a", "y"),
    ]


def test_names_written_once(path):
    save(path, [HEADER, *((t if w == "w0" else "", w, x) for t, w, x in ROWS)])
    assert triples(read(path)) == sorted(ROWS)


# Answers that are no class.


def test_which_mark_means_no_answer(path):
    answers = crowd(200, 5, (-1, 1))
    answers[np.random.default_rng(0).random(answers.shape) < 0.4] = 0
    data = follow(save(path, answers))
    assert (data.classes, len(data)) == (("-1", "1"), np.count_nonzero(answers))
    assert follow(save(path, crowd(200, 5, (-1, 0, 1))), 1).classes == ("-1", "0", "1")
    assert follow(path, 2).classes == ("0", "1")
    save(path, wide(crowd(80, 3, ("EU", "NA", "SA")), "a", "b", "c"))
    assert [(len(x.classes), x.warnings) for x in (follow(path), follow(path, 1))] == [
        (3, ()),
        (2, ()),
    ]


@pytest.mark.parametrize(
    "mark", ["n/a", "?", "-99", "999", "Timeout", 'API error: 503, "try" again ' * 4]
)
def test_a_mark_among_numbers(mark, path):
    rows = long_rows(crowd(classes=(1, 2, 3)))
    save(
        path,
        [
            HEADER,
            *((t, w, mark.strip() if at % 8 == 0 else x) for at, (t, w, x) in enumerate(rows)),
        ],
    )
    data = follow(path)
    assert (data.classes, len(data), data.warnings) == (("1", "2", "3"), 105, ())


def test_na_beside_eu_is_a_class():
    data = read(long_rows(crowd(classes=("EU", "NA"))))
    assert (data.classes, data.notes, data.warnings) == (("EU", "NA"), (), ())


def test_an_outage_under_any_name(path):
    answers = crowd(80, skill=0.7)
    answers[50:70] = "kein Ergebnis"
    assert follow(save(path, [HEADER, *long_rows(answers)])).shape == (60, 3, 3)
    assert with_flags(path, "--missing ''").warnings == ()


def test_a_name_can_be_pasted_as_a_message_cut_it(path):
    question, excuse = "How sure are you, " * 5 + "then?", "I cannot judge this " * 5 + "text"
    save(path, [("task", "worker", question), *ROWS, ("t0", "w3", excuse)])
    data = read(path, label=question[:60] + "...", missing=[excuse[:60] + "..."])
    assert triples(data) == sorted(ROWS)


def test_spellings_that_are_classes(path):
    save(path, [HEADER, *long_rows(crowd(80, classes=("co", "Co", "Fe", "Ni")))])
    assert len(follow(path).classes) == 4
    sloppy = [(t, w, x.upper() if at % 7 == 0 else x) for at, (t, w, x) in enumerate(ROWS)]
    assert read(sloppy).warnings == ()
    (large,) = read([(t, w, x.upper() if w == "w0" else x) for t, w, x in ROWS]).warnings
    assert large.startswith("Merged spellings in 40 answers")


# Ordered classes.


def test_the_order_of_grades(tmp_path):
    grades = ["low", "medium", "high"]
    rows = long_rows(crowd(classes=grades))
    frame = pd.DataFrame(rows, columns=HEADER)
    with pytest.raises(jaxds.InputError, match="needs the order"):
        jaxds.fit(frame, "vote", ordered=True)
    frame.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(jaxds.InputError, match="needs the order"):
        jaxds.fit_stream(tmp_path / "a.csv", tmp_path / "out", "vote", ordered=True)
    enum = pl.DataFrame(rows, HEADER, orient="row").cast({"label": pl.Enum(grades)})
    kind = pd.CategoricalDtype(grades, ordered=True)
    pivoted = frame.pivot(index="task", columns="worker", values="label").astype(kind)
    for source in (frame.astype({"label": kind}), pivoted, enum):
        data = jaxds.fit(source, "vote", ordered=True).data
        assert (data.classes, triples(data)) == (tuple(grades), sorted(rows))
    enum.write_parquet(tmp_path / "a.parquet")
    streamed = jaxds.fit_stream(tmp_path / "a.parquet", tmp_path / "out", "vote", ordered=True)
    assert streamed.model.classes == tuple(grades)
    numbered = long_rows(crowd(classes=("poor (1)", "fair (2)", "good (3)")))
    assert jaxds.fit(numbered, "vote", ordered=True).data.classes[0] == "poor (1)"


# Plumbing.


def test_text_that_is_not_unicode(path):
    path.write_bytes("task,worker,label\n1,a,grün\n1,b,weiß\n".encode("cp1252"))
    assert "'grün', 'weiß'" in doubt(path)
    data = with_flags(path, advice(doubt(path))[1])
    assert (data.classes, data.warnings) == (("grün", "weiß"), ())


@pytest.mark.parametrize("word", ["✓", "€5", "ok\xa0!", "\x1b[1mx", "+AGE-", "肯定"])
def test_utf8_is_never_taken_for_another_encoding(word):
    data = read(io.BytesIO(f"{word},{word},?\n?,?,{word}\n".encode()), layout="matrix")
    assert (set(data.classes), data.warnings) == ({word, "?"}, ())


def test_quotes_that_would_swallow_rows():
    for tasks in (5, 100):  # short files and long ones have different parsers
        rows = [
            (f"t{at}", "w", "x", {1: '"So', 3: 'there."'}.get(at, "-")) for at in range(tasks * 3)
        ]
        text = "".join("\t".join(row) + "\n" for row in [(*HEADER, "text"), *rows])
        assert len(read(io.StringIO(text))) == len(rows)


def test_long_cells_in_threads_leave_the_csv_module_alone():
    text, limits = table([(*HEADER, "text"), ("t", "w", "x", "a" * 200_000)]), set()

    def lines(_):
        limits.add(csv.field_size_limit())
        return len(read(io.StringIO(text)))

    before = csv.field_size_limit()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lines, range(24))) == {1}
    assert limits == {before, csv.field_size_limit()} == {131_072}


@pytest.mark.parametrize("form", ["[{}]", "{}\n{}"])
def test_json_may_nest_a_hundred_levels(form):
    def nested(depth):
        inner = depth - 1 - (form[0] == "[")
        record = '{"task": 1, "worker": 1, "label": 1, "x": ' + "[" * inner + "]" * inner + "}"
        return io.StringIO(form.format(record, record))

    assert read(nested(100)).shape == (1, 1, 1)
    with pytest.raises(jaxds.InputError, match="limit of 100 levels"):
        read(nested(101))


def test_a_plan_is_utf8_whatever_the_console(path):
    path.write_text("Łukasz\nZoë\nann\n", encoding="utf-16")
    command = [
        sys.executable,
        "-m",
        "jaxds",
        "plan",
        "--workers",
        path,
        "--tasks",
        "2",
        "--budget",
        "6",
    ]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True
    )
    assert "Łukasz" in done.stdout.decode()


def test_a_column_that_says_whether_any_said_yes(path):
    answers = crowd(60, 3, (0, 1), 0.6)
    save(path, wide(np.column_stack([answers, answers.max(axis=1)]), "ann", "bob", "eve", "any"))
    assert by_task(follow(path)) == votes(answers)


def test_a_worker_column_that_names_the_account(path):
    save(path, [("task", "user", "who", "label"), *((t, "admin", w, x) for t, w, x in ROWS)])
    assert triples(follow(path)) == sorted(ROWS)
    assert with_flags(path, "--worker user").warnings == ()


def test_a_common_answer_on_which_nobody_agrees(path):
    answers = crowd(100, 5, (1, 2, 3))
    answers[np.random.default_rng(1).random(answers.shape) < 0.5] = 0
    assert follow(save(path, wide(answers, *"abcde"))).classes == ("1", "2", "3")
    assert with_flags(path, "--missing ''").warnings == ()


def test_counts_without_a_header_and_shares(path):
    counts = (crowd(30, 5)[:, :, None] == np.array(["cat", "dog", "fox"])).sum(axis=1)
    assert read(save(path, counts)).shape == (30, 5, 3)
    assert "shares of classes" in doubt(save(path, wide(counts / 5, "cat", "dog", "fox")))


def test_times_that_name_tasks_make_no_survey(path):
    rows = [(f"2025-01-01 10:{at:02}", *row) for at, row in enumerate(ANSWERS)]
    data = read(save(path, [("Timestamp", "m1", "m2", "m3"), *rows]))
    assert (by_task(data), data.warnings) == (votes(ANSWERS), ())


def test_a_record_for_each_judge():
    given = [[{"id": t, "label": x} for t, w, x in ROWS if w == f"w{at}"] for at in range(3)]
    assert triples(read([{"judge": f"w{at}", "answers": given[at]} for at in range(3)])) == sorted(
        ROWS
    )
