"""Several questions in one input: as columns, as an export's controls, and as boxes to tick."""

import io
import json

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from crowds import by_task, crowd, doubt, follow, long_rows, save, triples, votes, with_flags

import jaxds
from jaxds.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
ASKED = {name: crowd(50, 3, ("no", "yes"), seed=at) for at, name in enumerate(("polite", "urgent"))}
POLITE, URGENT = ASKED.values()
CELLS = [(f"t{n}", f"w{m}", POLITE[n, m], URGENT[n, m]) for n, m in np.ndindex(POLITE.shape)]


def ticked(row):
    return [name for name, cell in zip(ASKED, row[2:], strict=True) if cell == "yes"]


def in_columns(pattern):
    names = [pattern.format(q=q, w=w) for w in ("ann", "bob", "eve") for q in ASKED]
    return [
        ("id", *names),
        *((n, *row) for n, row in enumerate(np.dstack([POLITE, URGENT]).reshape(50, 6))),
    ]


def label_studio():
    def annotation(row):
        results = [
            {"from_name": q, "type": "choices", "value": {"choices": [x]}}
            for q, x in zip(ASKED, row[2:], strict=True)
        ]
        return {"completed_by": row[1], "result": results}

    return json.dumps(
        [
            {"id": n, "annotations": list(map(annotation, CELLS[3 * n : 3 * n + 3]))}
            for n in range(50)
        ]
    )


FORMS = {
    "long": [
        ("task", "worker", *ASKED, "comment"),
        *((*row, f"Why {at}") for at, row in enumerate(CELLS)),
    ],
    "worker first": in_columns("{w}_{q}"),
    "question first": in_columns("{q} ({w})"),
    "no workers' names": in_columns("{q}"),
    "controls": label_studio(),
    "lists": json.dumps(
        [{"task": row[0], "worker": row[1], "label": ticked(row)} for row in CELLS]
    ),
    "buttons": [
        ("HITId", "WorkerId", "Answer.kind.polite", "Answer.kind.urgent"),
        *((t, w, str(a == "yes"), str(b == "yes")) for t, w, a, b in CELLS),
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_question_is_read_by_name_or_with_all(form, tmp_path):
    path = save(tmp_path / "labels", FORMS[form])
    assert "--all-questions" in doubt(path)
    assert by_task(follow(path)) == votes(POLITE)
    assert with_flags(path, "--label urgent").answer.tolist() == (URGENT == "yes").ravel().tolist()
    found = jaxds.read_questions(path)
    assert [name.rpartition(".")[2] for name in found] == list(ASKED)
    assert list(map(by_task, found.values())) == list(map(votes, ASKED.values()))


def test_all_columns_can_be_workers_after_all(tmp_path):
    assert with_flags(save(tmp_path / "a", in_columns("{w}_{q}")), "--layout wide").shape == (
        50,
        6,
        2,
    )


def test_judges_with_several_prompts_answer_one_question(tmp_path):
    names = [f"{model}_{prompt}" for model in ("big", "small") for prompt in ("short", "long")]
    assert jaxds.read(save(tmp_path / "a", [names, *crowd(50, 4)])).shape == (50, 4, 3)


@pytest.mark.parametrize("names", [("Annotator 1", "Annotator 2"), ("Maria", "Tom")])
def test_two_rows_of_header_with_merged_cells(names, tmp_path):
    asked = {f"Q{at + 1}": crowd(50, 2, (0, 1), seed=at) for at in range(7)}
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:A2", "Item")
        sheet.write_column("A3", range(50))
        for who, name in enumerate(names):
            sheet.merge_range(0, 1 + 7 * who, 0, 7 + 7 * who, name)
            for at, (question, answers) in enumerate(asked.items()):
                sheet.write_column(1, 1 + 7 * who + at, [question, *answers[:, who]])
    found = jaxds.read_questions(path)
    assert {q: triples(data) for q, data in found.items()} == {
        q: sorted((t[1:], w, x) for t, w, x in long_rows(answers, names))
        for q, answers in asked.items()
    }


def test_a_file_for_each_rater_with_several_questions(tmp_path):
    for worker in ("w0", "w1", "w2"):
        save(
            tmp_path / f"{worker}.csv",
            [("id", *ASKED), *((t, a, b) for t, w, a, b in CELLS if w == worker)],
        )
    assert list(map(by_task, jaxds.read_questions(tmp_path).values())) == [
        votes(POLITE),
        votes(URGENT),
    ]


def test_a_label_is_read_as_before_and_the_other_question_is_named(tmp_path):
    path = save(tmp_path / "a", [("task", "worker", "label", "urgent"), *CELLS])
    data = jaxds.read(path)
    assert (by_task(data), data.warnings) == (votes(POLITE), ())
    assert "--label urgent" in data.notes[0]
    assert list(jaxds.read_questions(path)) == ["label", "urgent"]


@pytest.mark.parametrize("separator", ["|", ", ", "\n"])
def test_boxes_in_one_cell(separator, tmp_path):
    rows = [(*row[:2], separator.join(ticked(row)) or "none") for row in CELLS]
    path = save(tmp_path / "a", [("task", "worker", "label"), *rows])
    assert by_task(follow(path, 1)) == votes(POLITE)
    assert len(with_flags(path, "--no-merge").classes) == 4


def test_a_comma_in_a_class_joins_nothing():
    classes = ("No", "Yes", "Yes, in part")
    assert jaxds.read(long_rows(crowd(classes=classes))).classes == classes


def test_all_are_fitted_in_python():
    frame = pl.DataFrame(CELLS, ["task", "worker", *ASKED], orient="row")
    for source in (frame, jaxds.read_questions(frame)):
        results = jaxds.fit_questions(source, "em", classes=["yes", "no"], max_steps=5)
        alone = jaxds.fit(long_rows(URGENT), "em", classes=["yes", "no"], max_steps=5)
        np.testing.assert_allclose(results["urgent"].probabilities, alone.probabilities)
    with pytest.raises(jaxds.InputError, match="question 'polite': the prior"):
        jaxds.fit_questions(frame, "em", prior=[1, 1, 1])


def test_one_flag_fits_them_all(tmp_path, capsys):
    path = save(tmp_path / "a.csv", [("task", "worker", "../polite?", "Polite"), *CELLS])
    command = ["fit", str(path), "--all-questions", "--method", "vote"]
    assert main(command) == 0
    printed = pl.read_csv(io.StringIO(capsys.readouterr().out))
    majority = [max(set(row), key=list(row).count) for row in (*POLITE, *URGENT)]
    assert printed["label"].to_list() == majority
    assert printed["question"].to_list() == ["../polite?"] * 50 + ["Polite"] * 50
    assert main([*command, "--out", str(tmp_path / "out")]) == 0
    summary = pl.read_csv(tmp_path / "out" / "questions.csv")
    assert summary["folder"].to_list() == ["polite", "Polite_2"]
    written = pl.concat(pl.read_csv(tmp_path / "out" / x / "labels.csv") for x in summary["folder"])
    assert written["label"].to_list() == majority


def test_nothing_is_written_if_one_question_fails(tmp_path, capsys):
    rows = [(*row[:3], x) for row, x in zip(CELLS, crowd(50).ravel(), strict=True)]
    path = save(tmp_path / "a.csv", [("task", "worker", "polite", "animal"), *rows])
    command = [
        "fit",
        str(path),
        "--all-questions",
        "--method",
        "vote",
        "--out",
        str(tmp_path / "out"),
    ]
    assert main([*command, "--ordered"]) == main([*command, "--truth", str(path)]) == 2
    assert "question 'animal': --ordered needs" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_related_questions_get_a_warning(tmp_path):
    first, other = crowd(200), crowd(200, seed=1)
    second = np.where(np.random.default_rng(2).random((200, 1)) < 0.6, first[:, ::-1], other)
    names = [f"{w}_{q}" for q in ("fluent", "clear") for w in ("ann", "bob", "eve")]
    path = save(tmp_path / "a", [names, *np.hstack([first, second])])
    assert by_task(follow(path)) == votes(first)
    assert list(jaxds.read_questions(path)) == ["fluent", "clear"]
