"""One mistyped rating, or a long tail, must not cost the other tasks their resolution."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr

import jaxds

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")


def table(values):
    task, worker = np.indices(values.shape).reshape(2, -1)
    return pl.DataFrame({"task": task, "worker": worker, "label": values.ravel()})


def ratings(decimals, tasks=200):
    rng = np.random.default_rng(0)
    truth = rng.uniform(1, 9, (tasks, 1))
    return (truth + rng.normal(0, 0.7, (tasks, 5))).clip(0, 10).round(decimals)


def expected(result):
    return result.to_polars()["expected_rating"].to_numpy()


@pytest.mark.parametrize("decimals", [0, 1, 4])
@pytest.mark.parametrize("typos", [[750], [25], [-99, 75, 7500, 7500]])
def test_mistyped_ratings_are_named_and_change_no_other_task(decimals, typos):
    rows = table(values := ratings(decimals))
    clean = jaxds.fit(
        rows.filter((pl.col("worker") > 0) | (pl.col("task") >= len(typos))), ordered=True
    )
    values[: len(typos), 0] = typos
    result = jaxds.fit(table(values), ordered=True)
    assert any(f"such as {typos[0]} from worker 0 for task 0" in x for x in result.warnings)
    assert result.data.classes == clean.data.classes
    np.testing.assert_allclose(expected(result), expected(clean), atol=1e-3)


def test_streams_and_predictions_skip_them_too(tmp_path):
    (values := ratings(1))[0, 0] = 750
    table(values).write_csv(path := tmp_path / "ratings.csv")
    whole = jaxds.fit(path, ordered=True)
    streamed = jaxds.fit_stream(path, tmp_path / "out", ordered=True)
    written = pl.read_csv(tmp_path / "out" / "labels.csv")["expected_rating"]
    np.testing.assert_allclose(written, expected(whole), atol=0.25)  # a stream rounds them
    np.testing.assert_allclose(expected(predicted := whole.predict(path)), expected(whole))
    for result in (streamed, predicted):
        assert any("such as 750" in x for x in result.warnings)


def test_a_distant_value_that_is_common_or_declared_is_kept():
    values = np.random.default_rng(0).choice([0, 1, 2, 100], (100, 1)).repeat(3, axis=1)
    assert jaxds.fit(table(values), ordered=True).data.classes == (0, 1, 2, 100)
    values[1:] %= 3
    values[0, 0] = 100
    declared = jaxds.fit(table(values), ordered=True, classes=[0, 1, 2, 100])
    assert len(declared.data) == values.size


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("spread", [1, 2])
def test_skewed_ratings_keep_their_order_and_size(spread, sign):
    rng = np.random.default_rng(1)
    truth = sign * rng.lognormal(3, spread, 500)
    result = jaxds.fit(table(truth[:, None] * rng.lognormal(0, 0.15, (500, 5))), ordered=True)
    assert len(result.data) == 2500
    assert spearmanr(expected(result), truth).statistic > 0.98
    assert np.median(np.abs(np.log(expected(result) / truth))) < 0.15
