"""Files with a tempting wrong reading give the right one, at once or by following the advice."""

from pathlib import Path

import pytest
from crowds import advice, doubt, follow, with_flags

import jaxds
from jaxds.checks.agreement import agreement

FOLDER = Path(__file__).parent / "fixtures" / "misread"
# Tasks, workers and classes; labels; and alpha, where it tells readings apart.
AT_ONCE = {
    "frequencies.csv": ((1010, 3, 2), 3030, None),
    "vote_counts.csv": ((40, 6, 4), 240, 0.554),
    "raters_in_rows.csv": ((30, 4, 4), 120, 0.797),
    "judges_outside.json": ((60, 4, 2), 240, None),
    "worker_first.tsv": ((40, 6, 2), 120, None),
    "task_in_two_columns.csv": ((40, 3, 3), 120, None),
    "task_names_the_job.csv": ((40, 3, 3), 120, None),
    "rater_named_n.csv": ((30, 16, 3), 480, None),
    "raters_beside_text.json": ((20, 3, 3), 60, 0.803),
    "file_for_each_rater": ((20, 3, 2), 60, 0.606),
    "sheet_for_each_rater.xlsx": ((20, 3, 2), 60, 0.606),
    "groups_written_once": ((12, 3, 2), 36, 0.783),
    "stray_quotes.tsv": ((6, 3, 2), 18, 1),
    "mturk_radio.csv": ((4, 3, 3), 12, None),
    "label_studio_rating.csv": ((4, 3, 4), 12, 1),
    "label_studio_comment.csv": ((4, 3, 2), 12, 1),
    "project_for_each_rater": ((12, 3, 2), 36, 0.458),
    "prodigy_pairs.jsonl": ((6, 3, 2), 18, 1),
    "argilla_hub.parquet": ((4, 3, 2), 10, None),
    "argilla_hub.csv": ((4, 3, 2), 10, None),
    "argilla_columns.json": ((4, 3, 2), 10, None),
    "google_forms.csv": ((6, 8, 2), 48, None),
    "qualtrics.csv": ((6, 8, 2), 48, None),
    "zooniverse.csv": ((4, 3, 2), 12, None),
    "sagemaker": ((4, 3, 2), 12, None),
    "labelbox.ndjson": ((4, 3, 2), 12, None),
}
BY_ADVICE = {
    "three_questions.csv": ((40, 3, 2), 120, 0.9),
    "zero_abstains.csv": ((None, 5, 2), None, 0.5),
    "label_is_the_truth.csv": ((40, 3, 3), 120, 0.601),
    "consensus_column.csv": ((60, 3, 3), 180, None),
    "outage.csv": ((32, 3, 3), 96, None),
    "na_among_numbers.csv": ((30, 3, 2), 77, 1),
    "several_in_a_cell.csv": ((30, 3, 2), 90, None),
    "codebook.csv": ((30, 3, 4), 90, None),
    "appen_checkboxes.csv": ((4, 3, 2), 12, None),
    "mturk_two_items.csv": ((4, 3, 2), 12, None),
    "label_studio_two_questions.csv": ((4, 3, 2), 12, None),
}


def assert_is(data, shape, labels, alpha):
    assert data.shape == (shape[0] or len(data.tasks), *shape[1:])
    assert labels in (None, len(data))
    assert alpha is None or agreement(data).alpha == pytest.approx(alpha, abs=5e-4)


@pytest.mark.parametrize("name", AT_ONCE)
def test_read_at_once(name):
    assert_is(jaxds.read(FOLDER / name), *AT_ONCE[name])


@pytest.mark.parametrize("name", BY_ADVICE)
def test_read_by_following_the_advice(name):
    assert_is(follow(FOLDER / name), *BY_ADVICE[name])


def test_the_flags_that_a_user_would_try():
    assert_is(with_flags(FOLDER / "three_questions.csv", "--label label"), (40, 3, 2), 120, 0.933)
    assert with_flags(FOLDER / "worker_first.tsv", "--worker 0 --task 1 --label 2").shape == (
        40,
        6,
        2,
    )
    groups = with_flags(FOLDER / "groups_written_once", "--task System,Run --label Quality")
    assert_is(groups, *AT_ONCE["groups_written_once"])
    assert with_flags(FOLDER / "label_studio_rating.csv", "--label stars").classes == (
        "1",
        "2",
        "9",
        "10",
    )
    assert with_flags(FOLDER / "several_in_a_cell.csv", "--one-label urgent").answer.sum() == 23
    assert jaxds.read(FOLDER / "raters_beside_text.json").tasks == tuple(map(str, range(20)))
    assert jaxds.read(FOLDER / "label_studio_comment.csv").classes == ("angry", "calm")
    assert jaxds.read(FOLDER / "zooniverse.csv").classes == ("No", "Yes")


def test_frequencies_give_the_prevalence():
    result = jaxds.fit(FOLDER / "frequencies.csv", "em")
    assert result.params.prior[1] == pytest.approx(0.103, abs=1e-3)


def test_grades_in_words_need_their_order():
    path = FOLDER / "grades_in_words.csv"
    assert "--classes A,B,C" in advice(doubt(path, "--ordered"))
    data = with_flags(path, "--ordered --classes low,medium,high")
    assert agreement(data, ordered=True).alpha == pytest.approx(0.666, abs=5e-4)


def test_another_code_page_is_shown_as_read():
    assert "'ƒZ'" in doubt(FOLDER / "shift_jis.csv")
    data = with_flags(FOLDER / "shift_jis.csv", "--encoding shift_jis")
    assert (len(data.classes), data.warnings) == (20, ())


def test_what_cannot_be_read_is_named():
    assert "spans or boxes made in Label Studio" in doubt(FOLDER / "label_studio_spans.json")
    assert "a file of their own" in doubt(FOLDER / "prodigy_no_session.jsonl")
