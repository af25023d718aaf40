"""Models and counts of soft labels are saved, loaded and used like any others."""

import zipfile
from dataclasses import replace

import numpy as np
import pytest

import jaxds
from jaxds.stream.counts import Counts


@pytest.fixture(scope="module")
def vectors():
    """Each of four workers' probabilities for each of 60 tasks."""
    rng = np.random.default_rng(0)
    truth = np.eye(3)[rng.integers(3, size=60)]
    weights = rng.gamma(1 + 4 * truth[:, None].repeat(4, axis=1))
    return weights / weights.sum(axis=2, keepdims=True)


def bayes(model, vectors):
    confusion, prior = map(np.asarray, model.params)
    joint = prior * np.exp(np.einsum("nma,mak->nk", vectors, np.log(confusion)))
    return joint / joint.sum(axis=1, keepdims=True)


def hard_rows(vectors):
    return [(*place, int(answer)) for place, answer in np.ndenumerate(vectors.argmax(axis=2))]


@pytest.mark.parametrize("stored", ["share", "soft"])  # release 0.1.0 wrote "soft"
def test_a_model_of_soft_labels_loads_and_predicts_soft_and_hard(stored, vectors, tmp_path):
    result = jaxds.fit(soft := jaxds.soft_labels(vectors), "em")
    result.save(path := tmp_path / "model.jaxds")
    replace(jaxds.load(path), repeats=stored).save(path)
    assert f'"repeats": "{stored}"'.encode() in zipfile.ZipFile(path).read("model.json")
    model = jaxds.load(path)
    np.testing.assert_allclose(model.predict(soft).probabilities, bayes(model, vectors), atol=1e-5)
    expected = bayes(model, np.eye(3)[vectors.argmax(axis=2)])
    for hard in (rows := hard_rows(vectors), jaxds.read(rows)):
        np.testing.assert_allclose(model.predict(hard).probabilities, expected, atol=1e-5)


def test_a_model_of_hard_labels_keeps_the_probabilities_of_soft_ones(vectors, tmp_path):
    jaxds.fit(hard_rows(vectors), "em", repeats="all").save(tmp_path / "model.jaxds")
    model = jaxds.load(tmp_path / "model.jaxds")
    wider = jaxds.soft_labels(np.dstack([0.9 * vectors, np.full((60, 4), 0.1)]))
    with pytest.warns(jaxds.JaxdsWarning, match="outside the model's classes"):
        found = model.predict(wider)
    np.testing.assert_allclose(found.probabilities, bayes(model, 0.9 * vectors), atol=1e-5)
    with pytest.raises(jaxds.InputError, match="soft labels"):
        model.predict(wider, repeats="all")


@pytest.mark.parametrize("stored", ["share", "soft"])
def test_counts_of_soft_labels_load_and_grow(stored, vectors, tmp_path):
    first = Counts.of(jaxds.soft_labels(vectors[:20]))
    replace(first, repeats=stored).save(tmp_path / "counts")
    grown = Counts.load(tmp_path / "counts").update(jaxds.soft_labels(vectors[20:40]))
    grown = grown.update(hard_rows(vectors[40:]))
    mixed = np.concatenate([vectors[:40], np.eye(3)[vectors[40:].argmax(axis=2)]])
    whole = Counts.of(jaxds.soft_labels(mixed))
    found, expected = (counts.fit().params.confusion for counts in (grown, whole))
    np.testing.assert_allclose(found, expected, atol=1e-4)
