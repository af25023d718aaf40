"""Ids, classes and known answers: what is the same name, and what is said about it."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from jaxds.errors import InputError
from jaxds.io.read import match_names, read, read_answers

AWKWARD = Path(__file__).parent / "fixtures" / "awkward"


def labelled(*labels, **options):
    return read([(task, "w", label) for task, label in enumerate(labels)], **options)


@pytest.mark.parametrize(
    ("name", "classes", "size", "phrase"),
    [
        ("signed_scale", ("-2", "-1", "0", "1", "2"), 15, ""),
        ("none_is_a_class", ("mild", "None", "severe"), 12, "--missing 'None'"),
        ("empty_answers", ("no", "yes"), 6, "3 empty answers. 1 task has no usable answer"),
        ("spellings", ("cat", "dog"), 6, "'DOG' as 'dog' (1)"),
        ("numbers_two_ways", ("0", "1"), 6, "'1.0' as '1'"),
        ("markup", ("<b>x</b>", "a&b"), 6, ""),
        ("one_class", ("ok",), 6, ""),
        ("tie", ("left", "right"), 2, ""),
    ],
)
def test_awkward_files(name, classes, size, phrase):
    data = read(AWKWARD / f"{name}.csv")
    assert (data.classes, len(data), data.warnings) == (classes, size, ())
    assert phrase in " ".join(data.notes)


def test_ids_are_text():
    tasks = read(AWKWARD / "ids_as_text.csv").tasks
    assert tasks == ("007", "7", "1234567890123456789", "1234567890123456788")


@pytest.mark.parametrize("twin", ["007", "+7", "-0", "7.0", "99999999999"])
def test_ids_are_text_in_a_long_column_of_numbers(twin):
    names = [*map(str, range(2000, -1, -1)), twin]
    assert read(pl.DataFrame({"task": names, "worker": "a", "label": "x"})).tasks == tuple(names)


def test_ids_in_two_cases_stay_apart_with_a_warning():
    data = read([("t", "Ann", "x"), ("t", "ann", "x"), (" t", "ann ", "x")])
    assert (data.tasks, data.workers) == (("t",), ("Ann", "ann"))
    assert "'Ann', 'ann'" in data.warnings[0]


@pytest.mark.parametrize(
    "spellings",
    [
        ("pass", "PASS", "pass.", "**pass**", "\u00a0pass\u200b"),
        ("caf\u00e9", "cafe\u0301"),
        ("not sure", "Not  sure"),
        ("2", "2.0", "2,0", "+2", "2.000e+00", "2E+00", "\uff12"),
        ("-0.5", "\u22120.50", "-.5"),
    ],
)
def test_spellings_of_one_class(spellings):
    assert labelled(spellings[0], *spellings).classes == spellings[:1]
    assert len(labelled(*spellings, merge=False).classes) == len(spellings)


def test_what_only_looks_alike_stays_apart():
    labels = ("1", "1,000", "1e3", "1000", "C", "C+", "C#", "p", "p*", "p**", "...", "..")
    assert len(labelled(*labels).classes) == len(labels)


def test_classes_do_not_depend_on_row_order():
    labels = ["10", "Cat", "9", "cat", "-1", "ant"]
    assert labelled(*labels).classes == ("-1", "9", "10", "ant", "cat")
    assert labelled(*labels[::-1]).classes == labelled(*labels).classes


def test_strays_are_named_and_declared_classes_skip_them():
    (warning,) = read(AWKWARD / "judge_failures.csv").warnings
    assert all(part in warning for part in ("'ERROR'", "'I cannot grade this.'", "--classes"))
    for source in (AWKWARD / "judge_failures.csv", read(AWKWARD / "judge_failures.csv")):
        data = read(source, classes=["Pass", "unsure", "fail"])
        assert (data.classes, len(data), data.warnings) == (("Pass", "unsure", "fail"), 46, ())
        assert data.answer[:4].tolist() == [0, 0, 0, 2]
        assert "Skipped 2 answers outside the declared classes" in " ".join(data.notes)


def test_declared_classes_may_differ_by_case_only():
    assert labelled("a", "A", "b", classes=["A", "a", "B"]).answer.tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["x", "x"]}, "declared twice"),
        ({"classes": []}, "must not be empty"),
        ({"classes": ["p", "q"]}, "no answer is one of the expected classes"),
        ({"repeats": "mean"}, "unknown rule"),
        ({"layout": "tall"}, "unknown layout"),
        ({"one_label": "z"}, "no answer holds the label 'z'"),
    ],
)
def test_mistaken_options(options, message):
    with pytest.raises(InputError, match=message):
        labelled("x", "y", **options)


def test_missing_words_are_skipped_and_counted():
    data = read(AWKWARD / "none_is_a_class.csv", missing="none")
    assert data.tasks == ("t2", "t3")
    assert "Skipped 6 answers marked as missing: 'None' (6)." in data.notes


def test_several_labels_are_aggregated_one_at_a_time():
    with pytest.raises(InputError, match=r"line 1: an answer holds several labels.*--one-label"):
        read(AWKWARD / "several_labels.jsonl")
    data = read(AWKWARD / "several_labels.jsonl", one_label="round")
    assert [data.classes[at] for at in data.answer] == ["yes", "no"]
    for text in ('{"choices": ["a", "b"]}', "['a', 'b']"):
        with pytest.raises(InputError, match="several labels"):
            labelled("a", text)


def test_a_thousand_classes_pass_and_free_text_does_not():
    assert labelled(*range(1000)).shape == (1000, 1, 1000)
    with pytest.raises(InputError, match=r"50,000 different answers.*limit is 2,000"):
        labelled(*(f"remark {at}" for at in range(50_000)))


def test_repeats():
    data = read(AWKWARD / "exported_twice.csv")
    assert data.share.tolist() == [0.5] * 24
    assert read(data) is data
    assert read(data, repeats="last").share.tolist() == [0] * 12 + [1] * 12


def test_match_names():
    assert match_names([7, "007", " a", "A", None], ["a", "7"], labels=False).tolist() == [
        1,
        -1,
        0,
        -1,
        -1,
    ]
    assert match_names(["1.0", "PASS", 2], [1, "pass"], labels=True).tolist() == [0, 1, -1]
    assert match_names(["TRUE", 0], [False, True], labels=True).tolist() == [1, 0]


@pytest.fixture
def job():
    return read([(7, "a", "pass"), (8, "a", "fail"), (9, "a", "pass")])


@pytest.mark.parametrize(
    "text",
    [
        "task,label\n9,Pass\n7,fail\n99,other\n8,\n",
        "9,pass\n7,fail\n",
        "Round 2;\nWahrheit;Bild\npass;9\nfail;7\nNA;8\n",
        "id,text,label,gold\n7,hello,pass,fail\n9,there,pass,pass\n",
        ",0\n7,fail\n9,pass\n",
        '{"7": "fail", "9": "pass"}',
        '{"task": 7, "label": "fail"}\n{"task": 9, "label": "pass"}',
        '[[7, "fail"], [9, "pass"]]',
        '["fail", null, "pass"]',
    ],
)
def test_known_answers_from_files(job, tmp_path, text):
    (tmp_path / "truth").write_text(text)
    known = read_answers(tmp_path / "truth", job)
    assert (known.tolist(), known.dtype) == ([0, -1, 1], np.int32)


def test_known_answers_from_python(job):
    pandas = pytest.importorskip("pandas")
    known = {"9": "pass", 7.0: "FAIL"}
    columns = {"task": [9, 7], "label": ["pass", "fail"]}
    frames = pl.DataFrame(columns), pandas.DataFrame(columns), pandas.Series(known)
    for source in (known, columns, list(known.items()), ["fail", None, "pass"], *frames):
        assert read_answers(source, job).tolist() == [0, -1, 1]


def test_known_answers_that_are_refused(job):
    with pytest.raises(InputError, match=r"line 3: 'fial' is not a class.*'fail', 'pass'"):
        read_answers(AWKWARD / "gold_typo.csv", read(AWKWARD / "constant_judge.csv"))
    with pytest.raises(InputError, match=r"row 2.*'fail' here, but 'pass' at row 0"):
        read_answers([(7, "pass"), (7, "Pass"), (7, "fail")], job)
    with pytest.raises(InputError, match="none of the tasks"):
        read_answers({"007": "pass"}, job)
    with pytest.raises(InputError, match="2 answers and no task column"):
        read_answers(["pass", "fail"], job)


def test_a_truth_may_hold_a_class_that_nobody_chose(job):
    known = read_answers({7: "odd", 8: "odder", 9: "pass"}, job, unseen_classes=True)
    assert known.tolist() == [2, 2, 1]


def test_an_id_in_two_encodings_takes_the_usual_one():
    data = read([("\uff17", "Zoe\u0308", "x"), ("7", "Zo\u00eb", "x")])
    assert (data.tasks, data.workers) == (("7",), ("Zo\u00eb",))
