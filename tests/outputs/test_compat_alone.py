"""`jaxds.compat` without crowd-kit. `test_compat.py` compares the two, among the slow tests."""

import pandas as pd
import pytest

from jaxds import compat

# Workers a and b agree on every task. Worker c disagrees with them on t3 and t4.
ANSWERS = {"a": "xxyyx", "b": "xxyyx", "c": "xxyxy"}
FRAME = pd.DataFrame(
    [(f"t{n}", worker, label) for worker, row in ANSWERS.items() for n, label in enumerate(row)],
    columns=["task", "worker", "label"],
)


@pytest.mark.parametrize("name", ["DawidSkene", "OneCoinDawidSkene", "MajorityVote"])
def test_each_class_labels_a_frame_and_finds_the_worse_worker(name):
    model = getattr(compat, name)().fit(FRAME)
    assert model.labels_.to_dict() == {f"t{n}": label for n, label in enumerate(ANSWERS["a"])}
    assert model.probas_.idxmax(axis=1).to_dict() == model.labels_.to_dict()
    if name == "DawidSkene":
        assert model.errors_.loc[("c", "x"), "y"] == pytest.approx(1 / 2, abs=0.02)
    else:
        assert model.skills_["c"] == pytest.approx(3 / 5, abs=0.02)


OTHERS = "GLAD", "KOS", "MACE", "MMSR", "Wawa", "ZeroBasedSkill"


@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.parametrize("kind", ["whole", "categories", "one answer a task", "empty"])
def test_each_other_class_labels_as_the_better_workers_do(name, kind):
    frame = {
        "whole": pd.concat([FRAME, FRAME[:5].assign(worker="d")]),
        "categories": pd.concat([FRAME, FRAME[:5].assign(worker="d")]).astype("category"),
        "one answer a task": FRAME[:5],
        "empty": FRAME[:0],
    }[kind]
    if (name, kind) == ("KOS", "one answer a task"):  # a message needs a second worker
        frame = FRAME[:10]
    found = getattr(compat, name)().fit_predict(frame)
    assert found.name == "agg_label"
    assert found.to_dict() == dict(frame[:5][["task", "label"]].to_numpy())


def test_skills_from_gold_weigh_other_tasks():
    model = compat.GoldMajorityVote().fit(FRAME, pd.Series({"t2": "y", "t3": "x"}))
    assert model.skills_.to_dict() == {"a": 0.5, "b": 0.5, "c": 1}
    later = pd.DataFrame({"task": "new", "worker": ["a", "c"], "label": ["x", "y"]})
    assert model.predict_proba(later).loc["new"].tolist() == pytest.approx([1 / 3, 2 / 3])
    assert model.labels_.to_dict() == {"new": "y"}


def test_the_loss_of_glad_rises_until_it_settles():
    gains = pd.Series(compat.GLAD(tol=1e-7).fit(FRAME).loss_history_).diff()[1:]
    assert len(gains) > 1
    assert (gains[:-1] >= 1e-7).all()
    assert 0 <= gains.iloc[-1] < 1e-7


def test_bradley_terry_converges_to_the_odds_of_winning():
    frame = pd.DataFrame(
        {"left": list("aaaabbb"), "right": list("bbbbccc"), "label": list("aaabbbc")}
    )
    scores = compat.BradleyTerry(n_iter=1000, tol=1e-12).fit_predict(frame)
    assert scores.tolist() == pytest.approx([6 / 9, 2 / 9, 1 / 9])
    with pytest.raises(ValueError, match="'tie' in row 0 is neither"):
        compat.BradleyTerry(n_iter=1).fit(frame.assign(label="tie"))


def test_alpha_is_that_of_krippendorffs_example():
    """Four coders and twelve units, from "Computing Krippendorff's alpha-reliability" (2011)."""
    coders = "123321412...", "1233224125.3", ".3332342251.", "12332441251."
    rows = [(n, m, int(x)) for m, row in enumerate(coders) for n, x in enumerate(row) if x != "."]
    frame = pd.DataFrame(rows, columns=["task", "worker", "label"])
    assert compat.alpha_krippendorff(frame) == pytest.approx(0.743, abs=5e-4)
    interval = compat.alpha_krippendorff(frame, lambda a, b: (a - b) ** 2)
    assert interval == pytest.approx(0.849, abs=5e-4)


def test_a_class_that_is_left_out_is_an_ordinary_missing_attribute():
    assert not hasattr(compat, "ROVER")


def test_any_of_a_tasks_true_labels_is_right():
    gold = pd.Series(["y", "x", "x"], ["t3", "t3", "t4"])
    assert compat.GoldMajorityVote().fit(FRAME, gold).skills_.tolist() == [1, 1, 0.5]


@pytest.mark.parametrize("name", ["DawidSkene", "GoldMajorityVote"])
def test_true_labels_of_another_type_are_refused(name):
    numbers = FRAME.assign(label=1 * (FRAME["label"] == "y"))
    for frame, label in (numbers, "1"), (numbers.astype(str), 1):
        with pytest.raises(ValueError, match="give both the same type"):
            getattr(compat, name)().fit(frame, pd.Series({"t2": label}))
    assert getattr(compat, name)().fit_predict(numbers, pd.Series({"t2": 1.0}))["t2"] == 1


@pytest.mark.parametrize("base", ["MajorityVote", "DawidSkene", "Wawa"])
def test_binary_relevance_decides_each_class_separately(base):
    lists = {"x": ["tree", "car"], "y": []}
    frame = FRAME.assign(label=[lists[label] for label in FRAME["label"]])
    labels = compat.BinaryRelevance(getattr(compat, base)()).fit_predict(frame)
    assert labels.tolist() == [sorted(lists[label]) for label in ANSWERS["a"]]
