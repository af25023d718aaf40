"""A file that names and shape do not settle is read at once or by a command that is printed."""

import io
import json
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from crowds import (
    by_task,
    commands,
    crowd,
    doubt,
    follow,
    long_rows,
    save,
    triples,
    votes,
    with_flags,
)

import jaxds
from jaxds.checks.agreement import agreement
from jaxds.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
FIXTURES = Path(__file__).parent / "fixtures"
UNREAD = FIXTURES / "unread"
ANSWERS = crowd(40, 4)
# Labels, tasks, workers and classes, and alpha where it tells readings apart.
AT_ONCE = {
    "joined_votes.json": (200, 40, 5, 2, 0.273),
    "vote_lists.jsonl": (200, 40, 5, 3, 0.526),
    "wide_compound_task.csv": (180, 60, 3, 3, 0.320),
    "zooniverse_species_twice.csv": (18, 6, 3, 2, None),
    "qualtrics_german.csv": (50, 10, 5, 3, None),
    "qualtrics_row_for_each_answer.csv": (30, 10, 3, 3, None),
    "google_forms_quiz.csv": (50, 10, 5, 3, None),
    "sagemaker_consolidation_request.json": (12, 4, 3, 2, None),
    "argilla1_hub.parquet": (17, 6, 3, 2, None),
}
BY_THE_FIRST_COMMAND = {
    "records_under_key.json": (150, 30, 5, 4, 0.297),
    "answer_as_key": (120, 30, 4, 4, 0.577),
    "survey_rows.csv": (224, 16, 14, 3, 0.407),
    "consensus_per_question.csv": (90, 45, 2, 3, 0.270),
    "google_forms_two_questions.csv": (40, 8, 5, 2, None),
}
RIGHT = AT_ONCE | BY_THE_FIRST_COMMAND


def assert_right(data, name):
    *sizes, alpha = RIGHT[name]
    assert [len(data), *data.shape] == sizes
    assert alpha is None or agreement(data).alpha == pytest.approx(alpha, abs=5e-4)


@pytest.mark.parametrize("name", RIGHT)
def test_read_at_once_or_by_the_first_command(name):
    data = (with_flags if name in AT_ONCE else follow)(UNREAD / name)
    assert_right(data, name)
    assert data.warnings == ()


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("records_under_key.json", "--label clarity"),
        ("records_under_key.json", "--records instances --explode annotations.clarity.scores"),
        ("answer_as_key", "--label label_annotations.clarity"),
        ("joined_votes.json", "--explode annotators,annotations"),
        ("vote_lists.jsonl", "--label annotator_labels"),
        ("wide_compound_task.csv", "--layout wide --worker choice1,choice2,choice3"),
        ("wide_compound_task.csv", "--layout wide --worker 4,5,6 --task '#'"),
        ("survey_rows.csv", "--layout transposed --classes 'Admit,Review tomorrow,Discharge'"),
        ("consensus_per_question.csv", "--label accuracy"),
        ("consensus_per_question.csv", "--label accuracy --task rating_id"),
        ("google_forms_two_questions.csv", "--label 'Is it an animal?'"),
        ("qualtrics_row_for_each_answer.csv", "--task task --worker worker --label label"),
        ("sagemaker_consolidation_request.json", "--task datasetObjectId"),
    ],
)
def test_the_flags_that_a_user_would_try(name, flags):
    assert_right(with_flags(UNREAD / name, flags), name)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("wide_compound_task.csv", "--layout wide"),
        ("wide_compound_task.csv", "--layout wide --task question_id --worker 4,5,6"),
        ("survey_rows.csv", "--layout transposed"),
        ("consensus_per_question.csv", "--label accuracy --task question_id"),
    ],
)
def test_a_wrong_reading_that_was_spelled_out_gets_the_better_command(name, flags):
    assert_right(follow(UNREAD / name, flags=flags), name)


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("pairwise.csv", "", "side-by-side comparisons of 'left' and 'right'"),
        ("pairwise.csv", "--task left,right", "side-by-side comparisons"),
        ("zooniverse_versions.csv", "", "'T0: Is there an animal?', 'T0: Is the picture empty?'"),
        ("zooniverse_drawings.csv", "", "drawings made in Zooniverse"),
        ("labelbox_no_label_details.ndjson", "", "Export again with label details"),
        ("utf8_with_one_bad_byte.csv", "", "--encoding"),
        ("records_under_key.json", "--records items", "no records under 'items'"),
        ("vote_lists.jsonl", "--explode votes", "nothing at 'votes'"),
        ("joined_votes.json", "--explode annotators,language", "key '1': 'annotators', 'language'"),
    ],
)
def test_the_cause_is_named(name, flags, cause):
    assert cause in doubt(UNREAD / name, flags)


def test_known_answers_follow_one_label():
    data = jaxds.read(UNREAD / "label_studio_gold_one_label.json", one_label="sport")
    assert data.gold == dict(zip("123456", ["yes", "no", "yes", "yes", "no", "yes"], strict=True))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*")), ids=lambda path: path.name)
def test_every_printed_command_reads_what_it_said(path, capsys, monkeypatch):
    def run(arguments):
        return main([*arguments, "--method", "vote"]), capsys.readouterr().err

    monkeypatch.chdir(path.parent)
    waiting, seen = [["fit", path.name, *flags] for flags in ([], ["--layout", "wide"])], set()
    for arguments in waiting:
        said = run(arguments)[1]
        assert len(commands(said)) == len(re.findall("^jaxds fit", said, re.MULTILINE))
        for command, promise in commands(said):
            if (key := shlex.join(command)) not in seen:
                seen.add(key)
                status, told = run(command)
                sizes, alpha = promise.split("; ")[:2]
                assert (command[1], status) == (path.name, 0), told
                assert sizes in told.splitlines()
                measured = re.search(r"^Agreement is .*?(-?\d\.\d+)", told, re.MULTILINE)
                assert not measured or abs(float(measured[1]) - float(alpha.split()[1])) < 0.006


def test_a_call_that_is_printed_for_a_frame_works():
    data = pl.DataFrame(long_rows(ANSWERS), ["Bild", "Wer", "Was"], orient="row")
    with pytest.raises(jaxds.InputError) as refusal:
        jaxds.read(data)
    call = re.search(r"^jaxds\.read\(.*", str(refusal.value), re.MULTILINE)[0]
    assert triples(eval(call)) == sorted(long_rows(ANSWERS))


def test_a_part_of_the_task_without_a_header(tmp_path):
    rows = [(f"p{int(t[1:]) // 4}", int(t[1:]) % 4, w, x) for t, w, x in long_rows(ANSWERS)]
    path = save(tmp_path / "a", [("prompt", "", "judge", "label", ""), *((*x, "") for x in rows)])
    for data in (
        with_flags(path),
        with_flags(path, "--task 'prompt,#1'"),
        jaxds.read(path, task=[0, 1]),
    ):
        assert by_task(data) == votes(ANSWERS)
    assert by_task(follow(path, flags="--task prompt")) == votes(ANSWERS)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("skill", [0.45, 0.8])
def test_a_mark_for_not_rated_in_most_cells(header, skill, tmp_path):
    answers, random = crowd(150, 20, ("1", "0", "-1"), skill), np.random.default_rng(1)
    answers[random.random(answers.shape) > random.uniform(0.1, 0.35, (150, 1))] = "o"
    path = save(tmp_path / "a", [[f"r{at}" for at in range(20)]] * header + answers.tolist())
    data = follow(path)
    assert (data.classes, len(data)) == (("-1", "0", "1"), (answers != "o").sum())


def test_a_rare_class_is_no_sign():
    random = np.random.default_rng(0)
    truth = random.choice(3, (2_000, 1), p=[0.98, 0.01, 0.01])
    answers = np.where(random.random((2_000, 5)) < 0.93, truth, random.integers(3, size=(2_000, 5)))
    assert jaxds.read(answers).warnings == ()


@pytest.mark.parametrize("gap", ["", "NA", ".", "*"])
@pytest.mark.parametrize("first", [None, 0, 1])
@pytest.mark.parametrize("named", [True, False])
def test_a_few_raters_in_rows_with_gaps(gap, first, named, tmp_path):
    cells = ["123321412___", "1233224125_3", "_3332342251_", "12332441251_"]
    rows = [] if first is None else [list(range(first, first + 12))]
    rows += [[gap if cell == "_" else cell for cell in row] for row in cells]
    names = ["", *"ABCD"][first is None :]
    path = save(
        tmp_path / "a", [[name] * named + row for name, row in zip(names, rows, strict=True)]
    )
    for flags in ("", "--layout wide") if first is not None else ("",):
        try:
            data = with_flags(path, flags)
        except jaxds.InputError as error:
            said = str(error)
        else:
            said = "\n".join(data.warnings) + data.describe()
        assert "12 tasks, 4 workers" in said


NESTED = {
    "lists": lambda n, row: {"uid": n, "said": row},
    "lists of any length": lambda n, row: {"text": f"So, {n}", "said": row + [None] * (n % 2)},
    "joined": lambda n, row: {"uid": n, "said": "|".join(row)},
    "paired": lambda n, row: {"uid": n, "said": ", ".join(row), "who": "a, b, c, d"},
    "paired lists": lambda n, row: {"said": row, "who": list("abcd"), "secs": [n + 0.5] * 4},
    "values": lambda n, row: {
        "uid": n,
        "said": {f"{n % 9}{at}": x for at, x in enumerate(row)},
    },
    "records": lambda n, row: {
        "uid": n,
        "x": [{"who": f"w{at}", "said": x} for at, x in enumerate(row)],
    },
}


@pytest.mark.parametrize("form", NESTED)
@pytest.mark.parametrize("wrapping", ["list", "keys", "deep", "csv"])
def test_nested_answers(form, wrapping, tmp_path):
    records = [NESTED[form](n, row) for n, row in enumerate(ANSWERS.tolist())]
    keyed = {f"k{at}": record for at, record in enumerate(records)}
    document = {"list": records, "keys": keyed}.get(wrapping, {"v": 2, "body": {"rows": records}})
    cells = [[x if isinstance(x, str) else json.dumps(x) for x in row.values()] for row in records]
    path = save(tmp_path / "a", [records[0], *cells] if wrapping == "csv" else json.dumps(document))
    try:
        data = with_flags(path)
    except jaxds.InputError:
        data = follow(path)
    assert by_task(data) == votes(ANSWERS)


def test_names_and_answers_with_commas_are_not_paired():
    rows = long_rows(crowd(classes=("No, never", "Yes, often")), ["Doe, Jo", "Roe, Al", "Poe, Ed"])
    assert triples(
        jaxds.read(pl.DataFrame(rows, ["task", "rater", "label"], orient="row"))
    ) == sorted(rows)


def test_features_and_costs_as_a_spreadsheet_saves_them():
    def fit(features, costs):
        rows = long_rows(crowd(4, classes=("a", "b")))
        return jaxds.fit(rows, features=io.StringIO(features), costs=io.StringIO(costs))

    plain = fit("task,x\nt0,0.5\nt1,1\nt2,-2.25\nt3,3\n", "truth,label,cost\na,b,2.5\n")
    saved = fit(
        "task;x;\nt0;0,5;\n;;\nt1;1;\nt2;-2,25;\nt3;3;\n;;\n", "truth;label;cost;\n;;;\na;b;2,5;\n"
    )
    np.testing.assert_array_equal(saved.probabilities, plain.probabilities)
    np.testing.assert_array_equal(saved.options["costs"], [[0, 2.5], [1, 0]])
    with pytest.raises(jaxds.InputError, match="line 2: the comma in '1,000' may"):
        fit("task,x\nt0,1\nt1,1\nt2,2\nt3,3\n", "truth;label;cost\na;b;1,000\n")


def test_advice_names_the_function_that_takes_the_keyword():
    assert "missing= in jaxds.read" in doubt(FIXTURES / "misread" / "na_among_numbers.csv")


@pytest.mark.parametrize("title", ["How sure?", "Sure {}"])
def test_a_survey_whose_confidences_use_the_scale_of_its_answers(title, tmp_path):
    answers, random = crowd(12, 20, ("1", "2", "3")), np.random.default_rng(0)
    cells = np.dstack([answers.T, random.integers(1, 6, (20, 12))]).reshape(20, -1)
    names = [name for at in range(12) for name in (f"Case {at}", title.format(at))]
    path = save(tmp_path / "a", [["id", *names], *([at, *row] for at, row in enumerate(cells))])
    assert by_task(follow(path)) == votes(answers)


def test_a_verdict_on_each_question_is_no_worker(tmp_path):
    first, second = crowd(60, 2), crowd(60, 2, seed=1)
    names = [f"{who} {x}" for x in ("tone", "risk") for who in ("Rater A", "Rater B", "Final")]
    rows = [
        (f"r{n}", n // 3, n % 2, *a, a[0], *b, b[1])
        for n, (a, b) in enumerate(zip(first, second, strict=True))
    ]
    path = save(tmp_path / "a", [["row", "patient", "site", *names], *rows])
    assert [by_task(follow(path, at)) for at in (0, 1)] == [votes(first), votes(second)]


def test_a_list_of_unnamed_raters_who_each_answer_two_questions():
    first, second = crowd(40), crowd(40, seed=1)
    given = [
        [{"tone": x, "risk": y} for x, y in zip(*rows, strict=True)]
        for rows in zip(first, second, strict=True)
    ]
    records = [{"doc": n // 4, "model": n % 4, "experts": row} for n, row in enumerate(given)]
    found = jaxds.read_questions(records)
    assert {name: by_task(data) for name, data in found.items()} == {
        "tone": votes(first),
        "risk": votes(second),
    }
