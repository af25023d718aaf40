"""Choosing and checking models without the truth."""

from dataclasses import replace

import jax
import models
import numpy as np
import pytest
from models import case

import jaxds
from jaxds import Crowd, parts
from jaxds.data import take_labels

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")


@pytest.mark.parametrize("maker", ["one-coin", "mace", "em"])
def test_cross_validation_picks_the_model_that_made_the_labels(maker):
    like, wins = models.design(tasks=1000, workers=12, classes=4), 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        skill = rng.uniform(0, 1.5, 12)
        true = {
            "one-coin": parts.OneCoin(skill, np.zeros(2), 4),
            "mace": parts.MACE(skill - 0.5, rng.normal(0, 1.2, (12, 3))),
            "em": parts.LowRank(2.5 * np.eye(4), np.eye(12), rng.normal(size=(12, 4, 4))),
        }[maker]
        data, _ = jaxds.simulate(jax.random.key(seed), Crowd(true), like=like)
        losses = {x: jaxds.cross_validate(data, x, tol=1e-4) for x in ("one-coin", "mace", "em")}
        wins += min(losses, key=losses.get) == maker
    assert wins >= 9


def test_the_score_is_that_of_each_answer_given_the_others():
    data, _, true, _ = case("mace", tasks=30)
    params = jaxds.Params(true.answers.confusion(), np.full(3, 1 / 3))
    chances = np.asarray(params.confusion)[data.worker, data.answer].reshape(30, 5, 3)
    whole = chances.prod(axis=1, keepdims=True)
    expected = -np.log(whole.sum(axis=2) / (whole / chances).sum(axis=2)).mean()
    assert jaxds.cross_validate(data, lambda data: params) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["glad", "em", "auto"])
def test_no_answer_helps_to_predict_itself_or_its_repeat(method):
    data = models.design(tasks=200)
    data = replace(data, answer=np.random.default_rng(0).integers(3, size=len(data)))
    rows = np.tile(np.c_[data.task, data.worker, data.answer], (2, 1))
    assert jaxds.cross_validate(jaxds.read(rows, layout="long"), method) > np.log(3)


def test_the_check_of_pairs_finds_a_copier_and_passes_the_true_model():
    data = case("mace", workers=6, depth=6)[0]
    data = take_labels(data, np.lexsort((data.worker, data.task)))
    fair = jaxds.check_agreement(jaxds.fit(data, "mace"))
    assert fair.p_value > 0.1
    assert fair.pairs.height == 15
    answers = data.answer.reshape(400, 6).copy()
    answers[:150, 4] = answers[:150, 1]
    found = jaxds.check_agreement(jaxds.fit(replace(data, answer=answers.ravel()), "mace"))
    worst = found.pairs.row(0, named=True)
    assert found.p_value < 0.02
    assert (worst["worker"], worst["partner"], worst["tasks"]) == (
        1,
        4,
        400,
    )
    assert worst["agreement"] == np.mean(answers[:, 1] == answers[:, 4]) > worst["expected"]
