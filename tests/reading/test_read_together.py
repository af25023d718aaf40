"""Several files as one, probabilities beside classes, and details of the tools' exports."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from crowds import by_task, commands, crowd, doubt, follow, long_rows, save, triples, votes

import jaxds
from jaxds import InputError, read

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
FILES = Path(__file__).parent / "fixtures" / "refused"
HEADER = "task", "worker", "label"


@pytest.mark.parametrize(
    ("name", "options", "sizes"),
    [
        ("rows_in_order", {"task": "#", "label": "rust"}, (160, 40, 4, 2)),
        ("judge_logs", {}, (120, 40, 3, 3)),
        ("one_soft_judge.csv", {}, (180, 60, 3, 2)),
        ("one_double_pick.csv", {}, (159, 40, 6, 4)),
        ("upload_prefixes", {}, (72, 24, 3, 2)),
        ("patterns_by_group.csv", {"by": "herd"}, (2098, 1049, 2, 2)),
        ("patterns_by_group.csv", {"task_covariates": "herd"}, (2098, 1049, 2, 2)),
        ("zooniverse_dropdown.csv", {}, (160, 40, 4, 3)),
        ("zooniverse_dropdown_old.csv", {}, (160, 40, 4, 3)),
        ("zooniverse_two_questions.csv", {"label": "T1"}, (160, 40, 4, 3)),
        ("labelbox_checklist.ndjson", {}, (160, 40, 4, 3)),
        ("qualtrics_statuses.csv", {}, (200, 40, 5, 3)),
    ],
)
def test_sizes(name, options, sizes):
    expected = "{:,} labels, {:,} tasks, {} workers, {} classes".format(*sizes)
    assert read(FILES / name, **options).describe() == expected


def test_a_dropdown_is_a_question_of_its_own():
    assert list(jaxds.read_questions(FILES / "zooniverse_two_questions.csv")) == ["T0", "T1"]


@pytest.mark.parametrize("header", [[("label",)], [("mood",)], []], ids=str)
def test_rows_are_matched_by_position_only_on_request(header, tmp_path):
    answers = crowd(30, 3)
    for at, name in enumerate(("ann", "bob", "eve")):
        save(tmp_path / f"{name}.csv", [*header, *answers[:, at : at + 1].tolist()])
    assert by_task(follow(tmp_path)) == votes(answers)
    save(tmp_path / "eve.csv", [*header, *answers[1:, :1].tolist()])
    with pytest.raises(InputError, match="from 29 to 30"):
        read(tmp_path, task="#")


def test_tasks_are_matched_by_a_part_of_their_name(tmp_path):
    rows = long_rows(crowd(20, 3))
    path = save(tmp_path / "a.csv", [HEADER, *((f"{w}9f-{t}.jpg", w, x) for t, w, x in rows)])
    assert triples(read(path, task_pattern=r"-(.*)\.jpg")) == sorted(rows)
    with pytest.raises(InputError, match=r"line 2: the task 'w09f-t0\.jpg' does not match"):
        read(path, task_pattern="png")
    with pytest.raises(InputError, match="no regular expression"):
        read(path, task_pattern="(")


def test_files_of_one_judge_each_are_checked_together(tmp_path):
    answers = crowd(40, 3)
    for at in range(3):
        rows = [(f"p{n // 2}", "xy"[n % 2], f"j{at}", x) for n, x in enumerate(answers[:, at])]
        save(tmp_path / f"{at}.csv", [("prompt", "variant", "judge", "verdict"), *rows])
    assert by_task(read(tmp_path)) == votes(answers)


def with_soft_judge(classes, low=0):
    answers = crowd(60, 3, classes=classes, skill=0.9)
    second = answers[:, 2] == classes[1]
    shares = np.abs(second - np.random.default_rng(0).uniform(0.01, 0.45, 60)).round(3)
    answers[:, 2] = low + shares
    return answers, shares


@pytest.mark.parametrize(("classes", "low"), [(("0", "1"), 0), (("1", "2"), 1), (("No", "Yes"), 0)])
def test_a_probability_shares_its_vote(classes, low):
    answers, shares = with_soft_judge(classes, low)
    data = read(long_rows(answers))
    assert (data.classes, data.warnings) == (classes, ())
    given = np.zeros(data.shape)
    np.add.at(given, (data.task, data.worker, data.answer), data.share)
    np.testing.assert_allclose(given.sum(axis=2), 1)
    np.testing.assert_allclose(given[:, 2, 1], shares)
    assert jaxds.fit(data).params.accuracy[2] > 0.7


def test_the_class_of_a_probability_is_asked_for_where_names_do_not_show_it(tmp_path):
    path = save(tmp_path / "a.csv", [HEADER, *long_rows(with_soft_judge(("toxic", "fine"))[0])])
    assert follow(path).classes == ("toxic", "fine")
    assert len(commands(doubt(path))) == 1  # the other order agrees only by chance
    result = jaxds.fit(path, classes=["toxic", "fine"])
    assert result.params.accuracy[2] > 0.7


def test_a_column_of_probabilities_in_a_wide_table_is_offered_as_a_worker(tmp_path):
    rows = [(f"t{n}", *row) for n, row in enumerate(with_soft_judge(("0", "1"))[0])]
    path = save(tmp_path / "a.csv", [("id", "ann", "bob", "model"), *rows])
    assert read(path).workers == ("ann", "bob")
    data = follow(path)
    assert (data.shape, data.warnings) == ((60, 3, 2), ())


def test_frequencies_may_be_named_cases():
    table = pl.read_csv(FILES / "patterns_by_group.csv").rename({"count": "cases"})
    assert read(table, by="herd").shape == (1049, 2, 2)


def test_ratings_and_half_points_are_no_probabilities():
    answers = crowd(60, 3, classes=("1", "2"))
    answers[::5, 2] = "1.5"
    assert read(long_rows(answers)).classes == ("1", "1.5", "2")
    assert read(long_rows(with_soft_judge(("0", "1"))[0]), ratings=True).scale


def test_a_rare_double_answer_is_skipped_and_common_ones_are_boxes():
    answers = crowd(40, 3)
    answers[0, 0] = '["cat", "dog"]'
    data = read(long_rows(answers))
    assert (len(data), len(data.classes)) == (119, 3)
    assert any(note.startswith("Skipped 1 answer with several labels") for note in data.notes)
    answers[::3] = answers[0, 0]
    with pytest.raises(InputError, match="--one-label"):
        read(long_rows(answers))


def test_two_close_readings_are_both_shown(tmp_path):
    answers = crowd(300, 5, skill=0.6)
    habit = np.random.default_rng(1).random(answers.shape) < 0.35
    answers = np.where(habit, np.array(["cat", "dog", "fox", "cat", "dog"], object), answers)
    keyed = {f"j{m}": {f"t{n}": x for n, x in enumerate(answers[:, m])} for m in range(5)}
    (path := tmp_path / "a.json").write_text(json.dumps(keyed))
    assert [follow(path, at).shape[:2] for at in (0, 1)] == [(300, 5), (5, 300)]


@pytest.mark.parametrize("field", [{"task": "sentiment", "choice": None}, {"task": None}], ids=str)
def test_a_field_of_label_studio_may_be_named_task(field, tmp_path):
    rows = long_rows(answers := crowd(20, 3))
    records = [
        {"id": task[1:], "annotator": worker[1:], "annotation_id": at, "text": f"On {task}"}
        | {name: value or label for name, value in field.items()}
        for at, (task, worker, label) in enumerate(rows)
    ]
    assert by_task(read(records)) == by_task(read(pl.DataFrame(records))) == votes(answers)


@pytest.mark.parametrize("keyword", ["by", "cluster", "task_covariates"])
@pytest.mark.parametrize("column", ["prompt", "system"])
@pytest.mark.parametrize("layout", ["long", "wide"])
def test_naming_a_column_changes_no_reading(keyword, column, layout):
    answers, number = crowd(60, 3), np.arange(60)
    table = pl.DataFrame({"prompt": [f"p{x}" for x in number // 2], "system": ["x", "y"] * 30})
    table = table.with_columns(pl.Series(f"rater{m}", answers[:, m].tolist()) for m in range(3))
    if layout == "long":
        table = table.unpivot(index=["prompt", "system"], variable_name="rater", value_name="label")
    assert triples(read(table, **{keyword: column})) == triples(read(table))
