"""Counts grow, merge and last, and stay exact."""

import zipfile
from dataclasses import replace

import jax
import numpy as np
import polars as pl
import pytest

import jaxds
from jaxds import Counts
from jaxds.io import archive


def assert_same(found, expected):
    for name in ("workers", "classes", "tasks", "repeats"):
        assert getattr(found, name) == getattr(expected, name)
    arrays = ((counts.moments, counts.given) for counts in (found, expected))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-12), *arrays)


def test_new_tasks_bring_new_workers_and_classes(rows):
    early = rows.filter(pl.col("task") < 300, pl.col("label") != "cat", pl.col("worker") != "w2")
    late = rows.filter(pl.col("task") >= 300)
    shouted = late.with_columns(pl.col("label").replace("dog", "DOG"))
    found = Counts.of(early, repeats="all").update(shouted)
    assert_same(found, Counts.of(pl.concat([early, late]), repeats="all"))


def test_declared_classes_keep_their_order():
    counts = Counts.of([(1, "a", "low"), (1, "b", "high")], classes=["low", "high"])
    counts = counts.update([(2, "b", "awful"), (2, "a", "high")])
    assert counts.classes == ("low", "high", "awful")
    np.testing.assert_array_equal(counts.moments.table(0, 1), [[0, 1, 0], [0, 0, 1], [0, 0, 0]])


def test_a_warm_fit_predicts_as_the_fit_of_all_labels(rows, tmp_path):
    early, late = rows.filter(pl.col("task") < 590), rows.filter(pl.col("task") >= 590)
    Counts.of(early).save(tmp_path / "counts")
    before = Counts.load(tmp_path / "counts")
    assert_same(before, Counts.of(early))
    model = before.update(late).fit(start=before.fit())
    expected = jaxds.fit(rows, "spa-kl").probabilities
    np.testing.assert_allclose(model.predict(rows).probabilities, expected, atol=1e-6)
    with pytest.warns(jaxds.JaxdsWarning, match="not converged"):
        assert not before.fit(max_steps=2).converged
    assert before.fit(start=before.fit(), max_steps=2, tol=1e-7).converged


def test_a_streamed_fit_keeps_its_counts(file, tmp_path):
    assert_same(jaxds.fit_stream(file, tmp_path, "spa").counts, Counts.of(file))
    assert jaxds.fit_stream(file, tmp_path, "vote").counts is None


def test_sums_are_exact_beyond_float32():
    data = jaxds.read([(1, "a", "x"), (1, "b", "x")])
    with jax.enable_x64(False):
        one, many = (jaxds.cooccurrence(data, task_weights=[times]) for times in (1.0, 2.0**24))
        assert many.counts.dtype == np.float32
        total = many + one
        counts = replace(Counts.of(data), moments=total).update(data)
    for moments, expected in (total, 2**24 + 1), (counts.moments, 2**24 + 2):
        assert moments.counts[0] == moments.balanced[0] == moments.votes.prior[0] == expected


def test_a_sum_of_moments_has_a_derivative():
    data = jaxds.read([(1, "a", "x"), (1, "b", "x")])
    fixed = jaxds.cooccurrence(data)
    total = lambda weights: (fixed + jaxds.cooccurrence(data, weights)).counts[0]  # noqa: E731
    np.testing.assert_allclose(jax.grad(total)(np.array([2.0, 3.0])), [3, 2])


def test_refusals(rows, tmp_path):
    counts, path = Counts.of(rows), tmp_path / "counts"
    with pytest.raises(jaxds.InputError, match="same repeats="):
        counts.update(rows, repeats="all")
    with pytest.raises(jaxds.InputError, match="spa-kl or spa, not 'em'"):
        counts.fit("em")
    counts.fit("spa").save(path)
    with pytest.raises(jaxds.InputError, match="not a file of jaxds counts"):
        Counts.load(path)
    counts.save(path)
    with pytest.raises(jaxds.InputError, match="not a jaxds model"):
        jaxds.load(path)
    with archive.opened(path, archive.COUNTS, "count") as content:
        header, arrays = content
    for name, change in ("second", 1000), ("counts", -1e9), ("first", 23):
        archive.write_archive(path, header, {**arrays, name: arrays[name] + change}, archive.COUNTS)
        with pytest.raises(jaxds.InputError, match="damaged"):
            Counts.load(path)
    archive.write_archive(path, header, arrays, archive.COUNTS)
    with zipfile.ZipFile(path, "a") as content, content.open("more.npy", "w") as member:
        np.save(member, np.array([{}]), allow_pickle=True)
    with pytest.raises(jaxds.InputError, match="damaged"):
        Counts.load(path)
    archive.write_archive(path, {**header, "version": 2}, arrays, archive.COUNTS)
    with pytest.raises(jaxds.InputError, match="newer jaxds"):
        Counts.load(path)
