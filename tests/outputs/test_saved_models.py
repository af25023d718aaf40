"""Saving, loading and predicting."""

import datetime
import io
import json
import subprocess
import sys
import uuid
import zipfile
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import optax
import pytest
from fits import quiet_fit

import jaxds

VERSION_1 = Path(__file__).parent / "fixtures" / "version-1.jaxds"
# What that file holds: (worker, answer, truth), for ann and 7, who gave 30 and 10 labels.
CONFUSION = np.array([[[0.9, 0.2], [0.1, 0.8]], [[0.6, 0.3], [0.4, 0.7]]])
PRIOR = np.array([0.75, 0.25])


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    return [
        (f"t{task}", f"w{worker}", "abc"[task % 3 if rng.random() < 0.7 else rng.integers(3)])
        for task in range(90)
        for worker in range(5)
    ]


@pytest.fixture(scope="module")
def result(rows):
    return quiet_fit(jaxds.read(rows), "em")


def bayes(*likelihoods):
    joint = PRIOR * np.prod(likelihoods, axis=0)
    return joint / joint.sum()


def rewritten(path, header=None, **arrays):
    with zipfile.ZipFile(VERSION_1) as source, zipfile.ZipFile(path, "w") as target:
        members = {name: source.read(name) for name in source.namelist()}
        members["model.json"] = json.dumps(json.loads(members["model.json"]) | (header or {}))
        for name, array in arrays.items():
            np.save(buffer := io.BytesIO(), array)
            members[f"{name}.npy"] = buffer.getvalue()
        for name, content in members.items():
            target.writestr(name, content)
    return path


def test_version_1_predicts_by_bayes_rule():
    model = jaxds.load(VERSION_1)
    assert (model.workers, model.classes) == (("ann", 7), ("cat", "dog"))
    found = model.predict([("a", "7", "Dog"), ("a", "ann", "cat"), ("b", "ann", "dog")])
    expected = [bayes(CONFUSION[1, 1], CONFUSION[0, 0]), bayes(CONFUSION[0, 1])]
    np.testing.assert_allclose(found.probabilities, expected)
    assert list(found.labels) == ["cat", "dog"]


def test_unseen_worker_is_the_average_and_unseen_class_is_skipped():
    with pytest.warns(jaxds.JaxdsWarning, match="1 answer outside the model's classes: 'fox'"):
        found = jaxds.load(VERSION_1).predict([("a", "new", "dog"), ("a", "ann", "fox")])
    average = 0.75 * CONFUSION[0] + 0.25 * CONFUSION[1]
    np.testing.assert_allclose(found.probabilities, [bayes(average[1])])
    assert any("unseen" in note and "'new'" in note for note in found.notes)
    with pytest.raises(jaxds.InputError, match="expected classes"):
        jaxds.load(VERSION_1).predict([("a", "ann", "fox")])


@pytest.mark.parametrize("method", ["auto", "vote"])
def test_a_new_process_predicts_the_same(method, rows, tmp_path):
    fitted = quiet_fit(jaxds.read(rows), method)
    fitted.save(tmp_path / "m.jaxds")
    (tmp_path / "new.csv").write_text("task,worker,label\n" + "\n".join(map(",".join, rows)))
    command = [sys.executable, "-m", "jaxds", "predict", "m.jaxds", "new.csv"]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    found = np.loadtxt(
        io.StringIO(lines), delimiter=",", skiprows=1, usecols=(3, 4, 5), dtype=np.float32
    )
    np.testing.assert_array_equal(found, fitted.predict(rows).probabilities.astype(np.float32))
    np.testing.assert_allclose(found, fitted.probabilities, atol=1e-7)


def test_row_order_does_not_matter(result, rows):
    found = result.predict(rows[::-1])
    np.testing.assert_allclose(found.probabilities[::-1], result.probabilities, atol=1e-12)


@pytest.mark.parametrize(
    "workers",
    [
        (1, "one", 2.5, 10**30, ("a", 1)),
        (False, datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3), Decimal("1.5"), "é\n"),
        (uuid.UUID(int=1), datetime.time(3, 4), float("inf"), "007", "7"),
    ],
)
def test_names_keep_their_types(workers, result, tmp_path):
    data = replace(result.data, workers=workers, classes=(True, 2, "c"))
    replace(result, data=data, options={"solver": optax.sgd(1.0), "prior": np.ones(3)}).save(
        tmp_path / "m"
    )
    model = jaxds.load(tmp_path / "m")
    assert repr((model.workers, model.classes)) == repr((workers, data.classes))
    assert model.options["prior"] == [1, 1, 1]
    np.testing.assert_allclose(model.predict(data).probabilities, result.probabilities)


def test_a_method_without_a_rule_says_so(result, rows):
    other = jaxds.fit(rows, lambda data: np.full((90, 3), 1 / 3))
    assert any("has no rule" in note for note in other.predict(rows).notes)
    assert not result.predict(rows).notes


def test_every_truncation_is_refused_and_no_flipped_byte_changes_the_model(tmp_path):
    content, path = VERSION_1.read_bytes(), tmp_path / "m"
    for size in range(len(content)):
        path.write_bytes(content[:size])
        with pytest.raises(jaxds.InputError, match="truncated or damaged"):
            jaxds.load(path)
    for at in range(0, len(content), 3):
        path.write_bytes(content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :])
        try:
            model = jaxds.load(path)
        except jaxds.InputError:
            continue
        np.testing.assert_array_equal(model.params.confusion, CONFUSION)
        assert model.workers == ("ann", 7)


@pytest.mark.parametrize(
    ("header", "arrays", "message"),
    [
        ({"version": 5}, {}, "newer jaxds.*version 5"),
        ({"rule": "scaled"}, {}, "newer jaxds.*'scaled'"),
        ({"format": "other"}, {}, "not a jaxds model"),
        ({"workers": ["ann"]}, {}, "damaged"),
        ({"repeats": 3}, {}, "damaged"),
        ({"rule": "vote", "shared": ["x"]}, {}, "damaged"),
        ({}, {"prior": np.array([0.9, 0.9])}, "sum to 1"),
        ({}, {"prior": np.array([np.nan, 1])}, "damaged"),
        ({}, {"prior": np.array([0.75, 0.25], object)}, "allow_pickle"),
    ],
)
def test_wrong_files_are_refused(header, arrays, message, tmp_path):
    with pytest.raises(jaxds.InputError, match=message):
        jaxds.load(rewritten(tmp_path / "m", header, **arrays))


def test_other_and_missing_files_are_refused(tmp_path):
    with pytest.raises(jaxds.InputError, match="not a jaxds model"):
        jaxds.load(__file__)
    with pytest.raises(jaxds.InputError, match="cannot read"):
        jaxds.load(tmp_path)


def test_a_start_is_aligned_by_names(result, rows):
    data = jaxds.read(rows[::-1], classes=["c", "b", "a"])
    start = result.params_for(data)
    np.testing.assert_allclose(start.confusion, result.params.confusion[::-1, ::-1, ::-1])
    assert quiet_fit(data, "em", start=result).steps < result.steps / 2
    wider = result.params_for(jaxds.read([("t", "new", "a"), ("t", "w1", "z")]))
    np.testing.assert_allclose(wider.confusion.sum(axis=1), np.ones((2, 2)))
    assert (wider.accuracy > 0.5).all()
    with pytest.raises(jaxds.InputError, match="none of them"):
        result.params_for(jaxds.read([("t", "w1", "z")]))


def with_crowd(folder, change):
    """A saved MACE model, whose description of its crowd was changed."""
    quiet_fit([(n, m, (n + (m == n % 7)) % 2) for n in range(40) for m in range(4)], "mace").save(
        path := folder / "model"
    )
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    (name,) = (x for x in members if x.endswith(".json"))
    change((header := json.loads(members[name]))["crowd"])
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in (members | {name: json.dumps(header)}).items():
            archive.writestr(member, content)
    return path


@pytest.mark.parametrize("name", ["subprocess.Popen", "pathlib.PosixPath", "argparse.Namespace"])
@pytest.mark.parametrize("place", ["crowd", "part", "field"])
def test_loading_makes_nothing_but_the_parts_of_a_crowd(name, place, tmp_path):
    def change(crowd):
        foreign = {"class": name, "fields": {}}
        if place == "field":
            crowd["fields"]["answers"]["fields"]["knows"] = foreign
        else:
            (crowd if place == "crowd" else crowd["fields"]["answers"]).update(foreign)

    with pytest.raises(jaxds.InputError, match=r"is not a (part of a )?crowd"):
        jaxds.load(with_crowd(tmp_path, change))


@pytest.mark.parametrize("node", [{"array": 99}, {"array": 1}, {"value": "x"}, {}, 3, {"list": 1}])
def test_a_damaged_crowd_gets_a_message(node, tmp_path):
    def change(crowd):
        crowd["fields"]["answers"]["fields"]["knows"] = node

    with pytest.raises(jaxds.InputError, match="damaged"):
        jaxds.load(with_crowd(tmp_path, change))
