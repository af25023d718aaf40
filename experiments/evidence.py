"""Evidence beyond the answers: features, a classifier's probabilities, rules and ratings."""

import os
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import jaxds
from experiments.crowds import annotations
from experiments.hard_cases import assign, workers
from experiments.measures import scores, timed_fit
from experiments.runner import Job, Row, Settings
from experiments.tables import frame_table

RULES, RULE_GOLD = ("youtube", "sms", "trec"), 200


def jobs(settings: Settings) -> list[Job]:
    """The real sets are not downloaded, and are left out where `JAXDS_DATA` does not hold them."""
    trials = settings.seeds(5)[: 1 if settings.quick else None]
    depths = (2,) if settings.quick else (1, 2, 3)
    found: list[Job] = [partial(digits, depth=x, seed=seed) for x in depths for seed in trials]
    if _folder("music_features").is_dir() and not settings.quick:
        found += [partial(music, seed=settings.seed)]
    for name in RULES[: 1 if settings.quick else None] if _folder("rules").is_dir() else ():
        found += [partial(rules, name=name, draws=2 if settings.quick else 20)]
    found += [partial(ratings, name=x) for x in ("emotions", "valence") if _folder(x).is_dir()]
    return found


def _folder(*parts: str) -> Path:
    return Path(os.environ.get("JAXDS_DATA") or os.devnull, *parts)


def digits(depth: int, seed: int) -> Iterator[Row]:
    """scikit-learn's digits, labelled by 20 simulated workers who are 50 to 90% right."""
    from sklearn.datasets import load_digits

    (features, truth), rng = load_digits(return_X_y=True), np.random.default_rng(seed)
    confusion, pairs = workers(rng, 20, 10, 0.5, 0.9), assign(rng, len(truth), 20, max(depth, 2))
    if depth == 1:  # CROWDLAB refuses a job without overlap, so every 20th task keeps two labels
        pairs = pairs[(np.arange(len(pairs)) % 2 == 0) | (pairs[:, 0] % 20 == 0)]
    task, worker = pairs.T
    below = confusion[worker, :-1, truth[task]].cumsum(axis=1)
    answer = np.sum(rng.random((len(task), 1)) >= below, axis=1)
    data = annotations(task, worker, answer, (len(truth), 20, 10))
    for row in beside_crowdlab(data, features, truth):
        yield {"data": f"digits, {depth} a task"} | row
    found = timed_fit(data, "auto", features=features)[0].probabilities
    yield {"data": f"digits, {depth} a task", "method": "auto, features"} | scores(found, truth)


def music(seed: int) -> Iterator[Row]:
    """700 tracks with answers, and 300 with features alone."""
    folder = _folder("music_features")
    data = jaxds.read(folder / "labels.csv")
    table = pl.read_csv(folder / "features.csv.gz", schema_overrides={"task": pl.String})
    result = timed_fit(data, "auto", features=table)[0]
    known = dict(pl.read_csv(folder / "truth.csv", infer_schema=False).rows())
    truth, size = (
        np.array([data.classes.index(known[x]) for x in result.data.tasks]),
        len(data.tasks),
    )
    features = pl.DataFrame({"task": data.tasks}).join(table, "task", maintain_order="left")[:, 1:]
    noise = np.random.default_rng(seed).normal(size=features.shape)
    found = {
        "auto, features": result.probabilities[:size],
        "auto, noise for features": timed_fit(data, "auto", features=noise)[0].probabilities,
    }
    for row in beside_crowdlab(data, features.to_numpy(), truth[:size]):
        yield {"data": "music"} | row
    for method, probabilities in found.items():
        yield {"data": "music", "method": method} | scores(probabilities, truth[:size])
    unanswered = scores(result.probabilities[size:], truth[size:])
    yield {"data": "music, without answers", "method": "auto, features"} | unanswered


def beside_crowdlab(data: jaxds.Annotations, features: Any, truth: np.ndarray) -> Iterator[Row]:
    """Both get the out-of-sample probabilities of a logistic regression on the vote's labels."""
    from cleanlab.multiannotator import get_label_quality_multiannotator
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    vote = timed_fit(data, "vote")[0].probabilities
    voted = (vote + 1e-6 * np.random.default_rng(0).random(vote.shape)).argmax(axis=1)
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
    prior = cross_val_predict(model, features, voted, method="predict_proba")
    answers = np.full(data.shape[:2], np.nan)
    answers[data.task, data.worker] = data.answer
    peer = get_label_quality_multiannotator(
        answers, prior, return_detailed_quality=False, return_weights=True, verbose=False
    )
    found = {
        "auto": timed_fit(data, "auto")[0].probabilities,
        "auto, task_prior": timed_fit(data, "auto", task_prior=prior)[0].probabilities,
        "CROWDLAB": _crowdlab_probabilities(answers, prior, peer),
    }
    for method, probabilities in found.items():
        yield {"method": method} | scores(probabilities, truth)


def _crowdlab_probabilities(answers: np.ndarray, prior: np.ndarray, peer: Any) -> np.ndarray:
    """cleanlab's public result has only each label's confidence, so this asks its inner step."""
    from cleanlab.multiannotator import (
        _get_annotator_agreement_with_consensus,
        _get_post_pred_probs_and_weights,
    )

    labels = peer["label_quality"]["consensus_label"].to_numpy()
    depth, agreement = (
        np.isfinite(answers).sum(axis=1),
        _get_annotator_agreement_with_consensus(answers, labels),
    )
    return _get_post_pred_probs_and_weights(
        answers, labels, prior, depth, agreement, verbose=False
    )[0]


def rules(name: str, draws: int) -> Iterator[Row]:
    """Scored on the rows that have a vote. Snorkel's label model runs if it is installed."""
    matrix = np.loadtxt(_folder("rules", name, "matrix.csv"), int, delimiter=",")
    truth = pl.read_csv(_folder("rules", name, "truth.csv"))["label"].to_numpy()
    data, scored = jaxds.read(matrix, layout="matrix"), np.where(matrix.max(axis=1) >= 0, truth, -1)
    found = {method: timed_fit(data, method)[0].probabilities for method in ("auto", "vote")}
    if find_spec("snorkel"):
        from snorkel.labeling.model import LabelModel

        (peer := LabelModel(len(data.classes), verbose=False)).fit(
            matrix, seed=0, progress_bar=False
        )
        found["Snorkel"] = peer.predict_proba(matrix)
    for method, probabilities in found.items():
        yield {"data": f"rules: {name}", "method": method} | scores(probabilities, scored)
    for seed in range(draws):
        drawn = np.random.default_rng(seed).choice(len(truth), RULE_GOLD, replace=False).tolist()
        result = timed_fit(data, "auto", gold={task: truth[task] for task in drawn})[0]
        figures = scores(result.probabilities, np.where(result.is_gold, -1, scored))
        yield {"data": f"rules: {name}", "method": f"auto, {RULE_GOLD} gold"} | figures


def ratings(name: str) -> Iterator[Row]:
    """The expected rating and the plain mean, against the experts' rating."""
    labels = pl.read_csv(_folder(name, "labels.csv"))
    expected = timed_fit(jaxds.read(labels, ratings=True), "auto", ordered=True)[0].to_polars()
    table = pl.read_csv(_folder(name, "truth.csv")).join(
        labels.group_by("task").agg(mean=pl.col("label").mean()), "task"
    )
    table = table.join(expected.select("task", auto="expected_rating"), "task")
    for method in ("auto", "mean"):
        correlation = table.select(pl.corr("label", method)).item()
        yield {"data": f"ratings: {name}", "method": method, "correlation": correlation}


def report(frame: pl.DataFrame, folder: Path) -> str:
    means = frame.group_by("data", "method", maintain_order=True).agg(
        pl.col("^.*(%|loss|correlation)$").mean()
    )
    return f"## Evidence beyond the answers\n\n{frame_table(means, 3)}"
