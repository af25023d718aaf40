"""Columns beside the answers follow their labels, tasks and workers."""

import io
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from crowds import crowd, long_rows, save, triples

import jaxds

TEXT = """task;worker;label;seconds;language;years;when
a;ann;cat;1,500;fr;3;2024-01-01
a;bob;;;;;
b;bob;skip;2;de;10,0;2024-01-01 00:00:30 UTC
b;ann;dog;0,125;de;3;2024-01-01T01:01:00+01:00
c;bob;cat;4;fr;10;2024/01/02
"""
COLUMNS = {
    "label_covariates": ["seconds", "when"],
    "task_covariates": "language",
    "worker_covariates": "years",
}
NEW_YEAR = datetime(2024, 1, 1, tzinfo=UTC).timestamp()


def read(text, **options):
    return jaxds.read(io.StringIO(text), **options)


def test_numbers_times_and_text():
    data = read(TEXT, **COLUMNS)
    assert data.label_covariates["seconds"].tolist() == [1.5, 2, 0.125, 4]
    assert (data.label_covariates["when"] - NEW_YEAR).tolist() == [0, 30, 60, 86_400]
    assert data.levels == {"language": ("de", "fr")}
    assert data.task_covariates["language"].tolist() == [1, 0, 1]
    assert data.task_covariates["language"].dtype == np.int32
    assert data.worker_covariates["years"].tolist() == [3, 10]


def test_they_follow_the_rows_that_are_kept():
    at_once = read(TEXT, classes=["dog", "skip"], **COLUMNS)
    for data in (at_once, jaxds.read(read(TEXT, **COLUMNS), classes=["dog", "skip"])):
        assert data.label_covariates["seconds"].tolist() == [2, 0.125]
        assert [data.levels["language"][at] for at in data.task_covariates["language"]] == ["de"]
        years = dict(zip(data.workers, data.worker_covariates["years"], strict=True))
        assert years == {"ann": 3, "bob": 10}


def test_a_frame_keeps_its_types():
    frame = pl.DataFrame(
        {"task": [1, 1], "worker": ["a", "b"], "label": [0, 1], "paid": [True, False]}
    ).with_columns(day=date(2024, 1, 1))
    for source in (frame, frame.to_pandas()):
        data = jaxds.read(source, task_covariates="day", worker_covariates="paid")
        assert data.task_covariates["day"].tolist() == [NEW_YEAR]
        assert data.worker_covariates["paid"].tolist() == [1, 0]


def test_a_covariate_gets_no_other_role():
    rows = long_rows(crowd())
    frame = pl.DataFrame(rows, ["text", "model", "tone"], orient="row")
    frame = frame.with_columns(item=pl.lit("x"), rater=pl.lit("y"), score=pl.col("tone") == "cat")
    data = jaxds.read(frame, label_covariates=["item", "rater", "score"])
    assert triples(data) == sorted(rows)


def test_a_wide_table_keeps_those_of_a_task_without_answers():
    data = read("ann,bob,level\n1,2,2\nNA,,1\n2,2,1\n1,1,2\n", task_covariates="level")
    assert (data.workers, len(data)) == (("ann", "bob"), 6)
    assert data.task_covariates["level"].tolist() == [2, 1, 1, 2]


def test_an_export_skips_them_with_its_rejected_answers():
    path = Path(__file__).parent / "fixtures" / "exports" / "mturk_batch.csv"
    rows = pl.read_csv(path).filter(pl.col("AssignmentStatus") != "Rejected")
    data = jaxds.read(path, label_covariates="WorkTimeInSeconds")
    assert data.label_covariates["WorkTimeInSeconds"].tolist() == list(rows["WorkTimeInSeconds"])


def test_a_file_for_each_worker(tmp_path):
    save(tmp_path / "ann.csv", "task,label,seconds\na,x,1\nb,y,2\n")
    save(tmp_path / "bob.csv", "task,label,seconds\nb,y,3\na,x,4\n")
    data = jaxds.read(tmp_path, label_covariates="seconds")
    assert data.label_covariates["seconds"].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0,125", "", "line 5: the covariate 'seconds' is empty"),
        (";2;", ";NA;", "line 4: the covariate 'seconds' has 'NA'"),
        (
            "0,125;de",
            "0,1;en",
            "line 5: task 'b' has the 'language' 'en' here, and the 'de' before",
        ),
        (";10;", ";11;", "line 6: worker 'bob' has the 'years' '11' here"),
        ("0,125", "1,125", "line 2: the comma in '1,500' may be a decimal point"),
        ("2024/01/02", "01/02/2024", "line 6: write the date '01/02/2024' as in 2024-01-31"),
        ("years", "age", "no column 'years', which was given as the covariate"),
    ],
)
def test_mistakes_are_placed(old, new, message):
    with pytest.raises(jaxds.InputError, match=message):
        read(TEXT.replace(old, new), **COLUMNS)
