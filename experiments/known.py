"""Random known answers on real sets: what they gain, and whether intervals and `accept=` hold."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import binomtest

from experiments import real_sets
from experiments.measures import label_error, log_loss, timed_fit
from experiments.runner import Job, Row, Settings
from experiments.tables import frame_table

GOLD, ACCEPT_GOLD, AIM = 100, 300, 0.9


def jobs(settings: Settings) -> list[Job]:
    """Only sets whose tasks all have a truth can show whether a figure holds."""
    names = ["rte"] if settings.quick else real_sets.names()
    return [
        partial(study, name=name, seed=seed)
        for name in names
        if ((truth := real_sets.load(name)[1]) >= 0).all()
        for study in (figures, own_draw, acceptance)[: 2 + (len(truth) > ACCEPT_GOLD)]
        for seed in settings.seeds(20)
    ]


def with_gold(name: str, seed: int, size: int, **options: Any) -> tuple[Any, np.ndarray]:
    data, truth = real_sets.load(name)
    drawn = np.random.default_rng(seed).choice(len(truth), size, replace=False)
    gold = {data.tasks[task]: data.classes[truth[task]] for task in drawn.tolist()}
    return timed_fit(data, "auto", gold=gold, **options)[0], truth


@cache
def without_gold(name: str) -> Any:
    return timed_fit(real_sets.load(name)[0], "auto")[0]


def figures(name: str, seed: int) -> Iterator[Row]:
    result, truth = with_gold(name, seed, GOLD)
    data, classes = result.data, range(len(result.data.classes))
    accuracy, share = result.report.accuracy, result.report.shares
    right = np.bincount(data.worker, data.answer == truth[data.task]) / np.bincount(data.worker)
    alone = [
        binomtest(int(np.sum(truth[result.is_gold] == k)), GOLD).proportion_ci(method="wilson")
        for k in classes
    ]
    others, blind = np.where(result.is_gold, -1, truth), without_gold(name).params.accuracy
    gaps = result.confidence - (result.positions == truth)
    yield {
        "shares covered, %": covered(share, np.array([np.mean(truth == k) for k in classes])),
        "width, of the gold's": float(np.mean((share.high - share.low) / np.diff(alone)[:, 0])),
        "accuracies covered, %": covered(accuracy, right),
        "width": float(100 * np.mean(share.high - share.low)),
        "error without gold, %": label_error(without_gold(name).probabilities, others),
        "error, %": label_error(result.probabilities, others),
        "confidence less accuracy": float(100 * np.mean(gaps[others >= 0])),
        "accuracies off without gold": float(100 * np.abs(blind - right).mean()),
        "accuracies off": float(100 * np.abs(accuracy.estimate - right).mean()),
        "log loss": log_loss(result.probabilities, others),
    }


def own_draw(name: str, seed: int) -> Iterator[Row]:
    """As many known answers, on the tasks that `--draw-gold` chooses."""
    data, truth = real_sets.load(name)
    drawn = without_gold(name).report.draw_gold(GOLD, seed=seed)
    labels = {task: data.classes[k] for task, k in zip(data.tasks, truth, strict=True)}
    gold = drawn.with_columns(label=pl.Series([labels[task] for task in drawn["task"]]))
    result = timed_fit(data, "auto", gold=gold)[0]
    share, shares = result.report.shares, np.bincount(truth, minlength=data.shape[2]) / len(truth)
    yield {
        "own draw: covered, %": covered(share, shares),
        "own draw: width": float(100 * np.mean(share.high - share.low)),
    }


def covered(interval: Any, value: np.ndarray) -> float:
    return float(100 * np.mean((interval.low <= value + 1e-9) & (value <= interval.high + 1e-9)))


def acceptance(name: str, seed: int) -> Iterator[Row]:
    """The most that could be accepted is the longest run from the top that meets the aim."""
    result, truth = with_gold(name, seed, ACCEPT_GOLD, accept=AIM)
    others = ~result.is_gold
    right, accepted = (result.positions == truth)[others], result.accepted[others]
    ranked = right[np.argsort(-result.confidence[others], kind="stable")]
    enough = np.cumsum(ranked) >= AIM * np.arange(1, len(ranked) + 1)
    yield {
        "aim met, %": 100 * float(right[accepted].sum() >= AIM * accepted.sum()),
        "accepted, %": float(100 * accepted.mean()),
        "possible, %": float(100 * (np.flatnonzero(enough).max(initial=-1) + 1) / len(ranked)),
    }


def report(frame: pl.DataFrame, folder: Path) -> str:
    sets = frame.drop("seed").group_by("name", maintain_order=True).mean()
    mean = sets.mean().with_columns(name=pl.lit("mean"))
    return f"## Known answers\n\n{frame_table(pl.concat([sets, mean]))}"
