"""`jaxds.rank` against the same model as a crowd, against dense formulas, and in simulation."""

import warnings
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit
from scipy.stats import t

import jaxds
from experiments import ranking as experiment
from jaxds.analysis import ranks
from jaxds.estimators import ranking as estimator

pytestmark = pytest.mark.filterwarnings("ignore::jaxds.JaxdsWarning")
ROWS = experiment.simulate(0, prompts=30, items=5, shown=5, workers=5)
LEFT = pl.col("label") == "left"
WON = (ROWS["label"] == "left").to_numpy()


def by_item(ranking, *columns):
    return ranking.items.sort("item").select(columns).to_numpy().squeeze()


def games(*rows):
    return pl.DataFrame([list(row) for row in rows], ["winner", "loser"], orient="row")


class Judges(NamedTuple):
    knows: jax.Array
    habit: jax.Array

    def confusion(self):
        g, q = jax.nn.sigmoid(self.knows)[:, None, None], jax.nn.sigmoid(self.habit)
        return g * jnp.eye(2) + (1 - g) * jnp.stack([1 - q, q], axis=1)[..., None]

    def log_prior(self):
        return -jnp.sum((self.knows - 1) ** 2 + self.habit**2) / (2 * 1.5**2)


class BradleyTerry(NamedTuple):
    scores: jax.Array  # and last, the advantage of the left side

    def log_prob(self, data):
        lead = data.task_covariates["sides"] @ self.scores
        return jax.nn.log_sigmoid(jnp.stack([-lead, lead], axis=1))

    def log_prior(self):
        return -jnp.sum(self.scores**2) / (2 * 2**2)


def sides(rows):
    return np.eye(6)[rows["left"]] - np.eye(6)[rows["right"]] + np.eye(6)[5]


def plain_model(ranking):
    """The plain model's scores and side, and its chance for each of `ROWS`."""
    offsets = logit(0.5 + ranking.workers.sort("worker")["bias"].to_numpy())[ROWS["worker"]]
    lead = sides(ROWS)[:, :5] @ (scores := by_item(ranking, "score")) + offsets
    shared = crowd_fit()[3]
    side = brentq(lambda h: np.sum(WON - expit(lead + h - shared)) - h / 4, -5, 5)
    return np.r_[scores, side], expit(lead + side - shared)


@cache
def crowd_fit():
    arrays = np.arange(len(ROWS)), ROWS["worker"], WON
    columns = (np.asarray(x, np.int32) for x in arrays)
    names = range(len(ROWS)), range(5), range(2)
    data = jaxds.Annotations(*columns, None, *names, task_covariates={"sides": sides(ROWS)})
    start = jaxds.Crowd(Judges(jnp.ones(5), jnp.zeros(5)), BradleyTerry(jnp.zeros(6)))
    (knows, habit), (scores,) = jaxds.fit_crowd(data, start, tol=1e-6).params
    return *expit([knows, habit]), np.asarray(scores[:5]), float(scores[5])


def test_the_fit_is_that_of_the_crowd_with_a_task_for_each_row():
    ranking, (g, q, scores, side) = jaxds.rank(ROWS), crowd_fit()
    workers = ranking.workers.sort("worker")
    np.testing.assert_allclose(workers["reliability"], g, atol=2e-3)
    np.testing.assert_allclose(workers["bias"], g * expit(side) + (1 - g) * q - 0.5, atol=2e-3)
    shown = by_item(ranking, "score")
    np.testing.assert_allclose(shown / shown[0], scores / scores[0], atol=5e-3)
    expected = g[4] * expit(scores[1] - scores[3] + side) + (1 - g[4]) * q[4]
    assert ranking.predict([1], [3], [4]) == pytest.approx(expected, abs=2e-3)
    # No other multiple of the scores predicts the rows better.
    lead = sides(ROWS)[:, :5] @ shown
    assert (WON - plain_model(ranking)[1]) @ lead == pytest.approx(shown @ shown / 4, abs=0.01)


def test_intervals_are_the_clustered_sandwich_about_the_mean():
    ranking, design, prior = jaxds.rank(ROWS), sides(ROWS), np.eye(6) / 4
    params, chance = plain_model(ranking)
    inverse = np.linalg.inv(design.T @ (design * (chance * (1 - chance))[:, None]) + prior)
    sums = (design * (WON - chance)[:, None]).reshape(30, 30, 6).sum(1)
    clustered = (
        inverse @ (sums.T @ sums + prior) @ inverse * (t.ppf(0.975, 29) / 1.96) ** 2 * 30 / 29
    )
    shift, centre = (inverse @ (sums.sum(axis=0) - prior @ params))[:5], np.eye(5) - 1 / 5
    variances = np.maximum(*(np.diag(centre @ x[:5, :5] @ centre) for x in (inverse, clustered)))
    margins = by_item(ranking, "score_high") - params[:5]
    np.testing.assert_allclose(margins, 1.96 * np.sqrt(variances + shift**2), rtol=1e-3)


def shown_as(*designs):
    """Each design is a worker, the left and the right item, and the wins of each side."""
    rows = [
        (worker, left, right, side)
        for worker, left, right, *wins in designs
        for side, times in zip(("left", "right"), wins, strict=True)
        for _ in range(times)
    ]
    return pl.DataFrame(rows, ["worker", "left", "right", "label"], orient="row")


@pytest.mark.parametrize(
    "designs",
    [
        [("w", "new", "old", 630, 270), ("w", "old", "new", 70, 30)],
        [("w", "new", "old", 500, 9500), ("w", "old", "new", 10, 190)],
        # Two workers favour opposite sides, and each mostly sees "new" on the favoured one.
        [
            *(("v", "new", "old", 720, 180), ("v", "old", "new", 80, 20)),
            *(("w", "old", "new", 180, 720), ("w", "new", "old", 20, 80)),
        ],
    ],
)
def test_a_favoured_side_is_no_merit(designs):
    ranking = jaxds.rank(shown_as(*designs), cluster=[])
    np.testing.assert_allclose(ranking.items["score"], 0, atol=0.03)
    assert ranking.items.select("rank_low", "rank_high").rows() == [(1, 2), (1, 2)]


def test_items_that_never_change_sides_are_not_ordered():
    ranking = jaxds.rank(shown_as(("w", "new", "old", 700, 300)))
    assert ranking.items.select("rank_low", "rank_high").rows() == [(1, 2), (1, 2)]
    assert ranking.warnings[0].startswith("no item was shown on both sides")


def test_scores_are_recovered_when_the_worse_item_mostly_has_the_favoured_side():
    rng, scores = np.random.default_rng(0), np.linspace(-1.5, 1.5, 6)
    pairs = np.sort(rng.permuted(np.tile(np.arange(6), (20_000, 1)), axis=1)[:, :2])
    left, right = np.where(rng.random((len(pairs), 1)) < 0.9, pairs, pairs[:, ::-1]).T
    won = rng.random(len(left)) < expit(scores[left] - scores[right] + 1)
    rows = pl.DataFrame({"left": left, "right": right, "label": np.where(won, "left", "right")})
    np.testing.assert_allclose(by_item(jaxds.rank(rows), "score"), scores, atol=0.1)


def test_intervals_hold_with_shared_prompts_only_if_they_are_clusters():
    found = experiment.covered(60, limit=2000)
    assert min(found["scores"], found["ranks"]) >= 92
    assert found["width"] < 1.25 * found["needed"]
    assert experiment.covered(20, cluster=[], limit=2000)["scores"] < 92


@pytest.mark.parametrize(("prompts", "warned"), [(79, True), (80, False)])
def test_few_clusters_are_warned_of(prompts, warned):
    with warnings.catch_warnings(record=True, action="always") as caught:
        jaxds.rank(experiment.simulate(0, prompts=prompts))
    assert any("may be too short" in str(x.message) for x in caught) == warned


def test_a_rank_is_open_only_among_items_that_cannot_be_told_apart():
    rows = games(*["ab", "ac"] * 40, *["bd", "cd"] * 40, *["bc", "cb"] * 9, "bc", "ba", "dc")
    found = by_item(jaxds.rank(rows), "rank", "rank_low", "rank_high", "wins", "losses")
    assert found.tolist() == [
        [1, 1, 1, 80, 1],
        [2, 2, 3, 51, 49],
        [3, 2, 3, 49, 51],
        [4, 4, 4, 1, 80],
    ]


def test_items_with_the_same_record_share_a_rank():
    rows = games("ab", "ac", "bc").with_columns(tie=np.array([True, False, False]))
    assert by_item(jaxds.rank(rows), "rank").tolist() == [1, 1, 3]


def test_a_tie_is_half_a_win():
    some = ROWS.head(200)
    both = pl.concat([ROWS, *(some.with_columns(label=pl.lit(x)) for x in ("left", "right"))])
    tied = pl.concat([ROWS, *[some.with_columns(label=pl.lit("tie"))] * 2])
    np.testing.assert_allclose(*(by_item(jaxds.rank(x), "score") for x in (both, tied)), atol=1e-3)
    assert jaxds.rank(tied).items["ties"].sum() == 800


def test_a_biased_worker_is_found_and_named():
    ranking = jaxds.rank(experiment.simulate(0, workers=5))
    worker, _, reliability, bias = ranking.workers.row(-1)
    assert (worker, reliability, bias) == pytest.approx((4, 0.4, 0.6 * 0.4), abs=0.12)
    assert ranking.notes[-1].endswith(f"the left is picked by 4 {bias + 0.5:.0%}")


def test_winners_on_one_side_are_no_bias():
    won, lost = (
        pl.when(LEFT).then(a).otherwise(b) for a, b in (("left", "right"), ("right", "left"))
    )
    ranking = jaxds.rank(ROWS.select("worker", winner=won, loser=lost))
    assert ranking.workers["bias"].is_null().all()
    assert ranking.predict([0, 3], [3, 0], 1).sum() == pytest.approx(1, abs=1e-3)
    np.testing.assert_allclose(
        *(by_item(x, "score") for x in (ranking, jaxds.rank(ROWS))), atol=0.05
    )


def test_a_covariate_is_not_rewarded():
    rng = np.random.default_rng(0)
    left, right = rng.permuted(np.tile([0, 1, 2], (3000, 1)), axis=1).T[:2]
    lengths = [300 + 150 * (side == 0) + 100 * rng.normal(size=3000) for side in (left, right)]
    won = rng.random(3000) < expit(0.4 * (left - right) + 0.008 * (lengths[0] - lengths[1]))
    rows = pl.DataFrame(
        [left, right, np.where(won, left, right), *lengths],
        ["left", "right", "label", "left_length", "right_length"],
    )
    assert jaxds.rank(rows).items["item"][0] == 0
    ranking = jaxds.rank(rows, covariates="length")
    np.testing.assert_allclose(by_item(ranking, "score"), [-0.4, 0, 0.4], atol=0.1)
    _, _, low, high = ranking.covariates.row(0)
    assert 0.007 < low < 0.008 < high < 0.009


def test_unbeaten_items_and_separate_groups_are_named():
    ranking = jaxds.rank(games("xy", "yx", "xy", "ab", "bc", "cb", "ac"))
    assert ranking.items.select("item", "group", "rank").rows()[::3] == [("a", 1, 1), ("x", 2, 1)]
    groups, unbeaten = ranking.warnings
    assert "2 groups that were never compared with each other, led by 'a', 'x'" in groups
    assert unbeaten.startswith("1 item never lost: 'a'.")
    sums = ranking.items.group_by("group").agg(pl.col("score").sum())["score"]
    np.testing.assert_allclose(sums, 0, atol=1e-9)


def test_the_short_cuts_for_large_jobs_give_nearly_the_same(monkeypatch):
    rows = experiment.simulate(0, items=20, shown=20, prompts=200)
    exact = by_item(jaxds.rank(rows), "score", "score_high")
    monkeypatch.setattr(estimator, "_MANY", 1000)
    for name, value in {"MAX_ITEMS": 5, "_DENSE": 0, "_PAIRS": 50}.items():
        monkeypatch.setattr(ranks, name, value)
    np.testing.assert_allclose(by_item(jaxds.rank(rows), "score", "score_high"), exact, atol=0.03)


@pytest.mark.usefixtures("data_dir")
def test_the_real_sets_are_ordered_and_predicted():
    found = pl.DataFrame(list(experiment.sets())).mean()
    assert found["tau"].item() >= 0.655
    assert found["held-out log loss"].item() <= 0.58
