"""The constants of `auto`, and its scores when each family of sets has no part in choosing them."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import jax
import numpy as np
import polars as pl

from experiments import real_sets
from experiments.measures import SCORES, label_error, scores, timed_fit
from experiments.runner import Job, Row, Settings
from experiments.tables import frame_table

SMOOTHINGS = 6.0, 12.0, 24.0
# These only change arrays of the fitted rule, so one fit serves all their values.
GRID = {
    "half_misfit": (0.0025, 0.005, 0.01, 0.02),
    "tempering": (0.25, 0.4, 0.55, 0.7),
    "vote_weight": (0.02, 0.05, 0.1),
}
DEFAULTS = {"smoothing": 12.0, "half_misfit": 0.01, "tempering": 0.55, "vote_weight": 0.05}
_WORST = 3.0  # points by which a setting may lose to the vote on a set that chooses it
_MISLEADING = "llmbar"  # built so that judges err, and exempt from that limit


def jobs(settings: Settings) -> list[Job]:
    return [
        partial(measure, name=name, smoothing=smoothing)
        for name in real_sets.names()[: 2 if settings.quick else None]
        for smoothing in SMOOTHINGS
    ]


def measure(name: str, smoothing: float) -> Iterator[Row]:
    data, truth = real_sets.load(name)
    result, scored = timed_fit(data, "auto", smoothing=smoothing)[0], truth >= 0
    vote = label_error(timed_fit(data, "vote")[0].probabilities, truth)
    data = data.select(scored)
    for values in product(*GRID.values()):
        found = scores(retuned(result, *values).apply(result.params, data), truth[scored])
        row = dict(zip(GRID, values, strict=True)) | found
        yield row | {"family": real_sets.family(name), "behind the vote": found["error, %"] - vote}
    jax.clear_caches()


def retuned(result: Any, half_misfit: float, tempering: float, vote_weight: float) -> Any:
    """The rule that `auto` would have made with these constants, from the facts of its note."""
    (facts,) = (note.facts for note in result.notes if "correlation" in getattr(note, "facts", ()))
    misfit = facts["correlation"] / (facts["correlation"] + half_misfit)
    weights, matrices = facts["weights"], 1 - facts["weights"].get("one-coin", 0)
    if "kl" in weights:
        shares = {"spa": misfit / 2, "kl": misfit / 2, "em": 1 - misfit}
        weights = weights | {model: matrices * share for model, share in shares.items()}
    model_weights = np.zeros(len(result.rule.shared["model_weights"]))
    model_weights[: len(weights)] = list(weights.values())  # models without weight come last
    changed = {"correlation": tempering * misfit, "vote_weight": vote_weight}
    shared = {**result.rule.shared, **changed, "model_weights": model_weights}
    return result.rule._replace(shared=shared)


def best(rows: pl.DataFrame) -> pl.DataFrame:
    """Of the settings that never lose much to the vote, that with the least product of scores."""
    worst = pl.col("behind the vote").filter(pl.col("name") != _MISLEADING).max()
    settings = rows.group_by(*DEFAULTS).agg(
        pl.col(*SCORES).mean(), excess=worst.clip(_WORST).fill_null(_WORST)
    )
    merit = pl.sum_horizontal(pl.col(*SCORES).log())
    return settings.sort("excess", merit, *DEFAULTS).head(1).select(*DEFAULTS)


def report(frame: pl.DataFrame, folder: Path) -> str:
    left_out = pl.concat(
        own.join(best(frame.filter(pl.col("family") != family)), list(DEFAULTS))
        for (family,), own in frame.group_by("family", maintain_order=True)
    ).select("name", *DEFAULTS, *SCORES, "behind the vote")
    rows = {
        "chosen without the family that is scored": left_out,
        "the defaults": frame.filter(**DEFAULTS),
        "the best on all sets": frame.join(best(frame), list(DEFAULTS)),
        "the mean of the grid": frame,
    }
    summary = pl.concat(
        x.select(pl.lit(name).alias("constants"), pl.col(*SCORES).mean())
        for name, x in rows.items()
    )
    return (
        f"## The constants of auto\n\n{frame_table(summary, 3)}\n"
        f"Each family under the setting that is best on the others.\n\n{frame_table(left_out, 4)}\n"
        f"The best on all sets.\n\n{frame_table(best(frame), 4)}"
    )
