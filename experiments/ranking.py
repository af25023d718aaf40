"""How well `jaxds.rank` orders the six real sets of comparisons, and whether its intervals hold.

python -m experiments.ranking [sets] [coverage]
"""

import os
import sys
import warnings
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

import jaxds
from experiments.runner import Row
from experiments.tables import frame_table

SETS = "wmt13", "llmfao", "vicuna_answers", "lightfield", "convarg", "sp2024"
# The arguments of `simulate`.
DESIGNS: dict[str, dict[str, Any]] = {
    "80 prompts, 8 items": {},
    "80 prompts, 30 items, 4 a prompt": {"items": 30, "shown": 4},
    "80 prompts, one judge": {"workers": 1},
    "300 prompts, 200 workers": {"prompts": 300, "workers": 200},
    "20 prompts": {"prompts": 20},
}


def load(name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The comparisons and the truth, from the folder that `JAXDS_DATA` names."""
    folder = Path(os.environ["JAXDS_DATA"], "comparisons", name)
    rows, truth = (
        pl.read_csv(folder / x, infer_schema=False) for x in ("comparisons.csv.gz", "truth.csv")
    )
    return rows, truth.cast({"score": float})


def tau(scores: dict[str, float], truth: pl.DataFrame) -> float:
    """Kendall's tau, over the pairs of a group that the truth orders."""
    signs = [
        np.sign((scores[a] - scores[b]) * (first - second))
        for group in truth.filter(pl.col("item").is_in(list(scores))).partition_by("group")
        for (a, first), (b, second) in combinations(group.select("item", "score").rows(), 2)
        if first != second
    ]
    return float(np.mean(signs))


def held_out_loss(rows: pl.DataFrame, seed: int = 0) -> float:
    """The log loss of a random fifth of the rows, without its ties."""
    held = np.random.default_rng(seed).random(len(rows)) < 0.2
    test = rows.filter(held).filter(pl.col("label") != "tie")
    chance = jaxds.rank(rows.filter(~held)).predict(test["left"], test["right"], test["worker"])
    return float(-np.log(np.where(test["label"] == "left", chance, 1 - chance)).mean())


def sets() -> Iterator[Row]:
    for name in SETS:
        rows, truth = load(name)
        scores = dict(jaxds.rank(rows).items.select("item", "score").rows())
        yield {"set": name, "tau": tau(scores, truth), "held-out log loss": held_out_loss(rows)}


def simulate(
    seed: int, prompts: int = 80, items: int = 8, shown: int = 8, workers: int = 10, rows: int = 30
) -> pl.DataFrame:
    """Scores from −1 to 1, which each prompt shifts with a deviation of 1, in `rows` comparisons.

    Every fifth worker judges only 40% of the time, and else picks the left side nine times in ten.
    """
    rng, prompt = np.random.default_rng(seed), np.repeat(np.arange(prompts), rows)
    quality = np.linspace(-1, 1, items) + rng.normal(size=(prompts, items))
    chosen = rng.random((prompts, items)).argsort(axis=1)[:, :shown]
    left, right = chosen[prompt, rng.random((len(prompt), shown)).argsort(axis=1)[:, :2].T]
    worker = rng.integers(workers, size=len(prompt))
    judges = np.where(worker % 5 == 4, 0.4, 1)
    chance = judges * expit(quality[prompt, left] - quality[prompt, right]) + (1 - judges) * 0.9
    label = np.where(rng.random(len(prompt)) < chance, "left", "right")
    return pl.DataFrame(
        {"worker": worker, "prompt": prompt, "left": left, "right": right, "label": label}
    )


def covered(draws: int, cluster: Any = None, limit: int = 20_000, **design: Any) -> Row:
    """How often intervals hold the true ranks, and the scores that `limit` prompts give."""
    large = jaxds.rank(simulate(draws, **design | {"prompts": limit})).items
    fits = [jaxds.rank(simulate(seed, **design), cluster=cluster).items for seed in range(draws)]
    found = pl.concat(fits).join(large.select("item", limit="score"), on="item")
    place = len(large) - pl.col("item")
    return found.select(
        scores=100 * pl.col("limit").is_between("score_low", "score_high").mean(),
        ranks=100 * place.is_between("rank_low", "rank_high").mean(),
        width=(pl.col("score_high") - pl.col("score_low")).mean(),
        needed=2 * (pl.col("score") - pl.col("limit")).abs().quantile(0.95),
    ).row(0, named=True)


def coverage() -> Iterator[Row]:
    for name, design in DESIGNS.items():
        yield {"design": name} | covered(200, **design)
    yield {"design": "the first, with no clusters"} | covered(200, cluster=[])


if __name__ == "__main__":
    warnings.simplefilter("ignore", jaxds.JaxdsWarning)
    for part in sys.argv[1:] or ("sets", "coverage"):
        print(
            frame_table(pl.DataFrame(list({"sets": sets, "coverage": coverage}[part]()))),
            flush=True,
        )
