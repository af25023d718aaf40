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
