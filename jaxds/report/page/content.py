"""What the page's script is given. Limits keep it to some megabytes, and it tells of each cut."""

import base64
from typing import Any

import numpy as np
import polars as pl

from jaxds._numerics.arrays import lowest
from jaxds.analysis.explanation import explain
from jaxds.checks.agreement import same_answers
from jaxds.checks.overlap import worker_groups
from jaxds.checks.scores import leaders
from jaxds.data import first_answers
from jaxds.report.catalogue import Catalogue, further_tables, relabel_table
from jaxds.report.findings import MAPPED
from jaxds.report.ratings import SPREADS, reaches
from jaxds.report.tables import as_text

LISTED = 20_000  # rows in each list
_CHARACTERS = 2_000_000  # of tasks' names in each list; a name can be a whole document
_TASKS, _ANSWERS = LISTED, 100_000  # that can be explained
_TERMS = 2**22  # those answers times the classes
_ANSWERS_A_TASK = 50  # those with the most weight
_CELLS = 2_000_000  # in all confusion matrices
_COUNTS = 200_000  # cells with a count
_CLASSES = 100  # the commonest, in a matrix


def page_content(report: Catalogue) -> dict[str, Any]:
    """Tables as columns. Elsewhere a worker or a class is its position in the data."""
    data, result = report.data, report.result
    lists = ["actions", "disagreements", "copies", *further_tables(result)]
    relabel, requests = relabel_table(report, LISTED), report.requests
    worker, answer, label, times = report.answered
    agreed = np.bincount(worker, times * (answer == label), len(data.workers)).astype(int)
    workers = report.table("workers").with_columns(same_as_label=agreed[report.ranking])
    for_person = (report.exhausted[requests.task] | (requests.gain == 0)) & (requests.worker < 0)
    relabel = relabel.with_columns(for_person=for_person[:LISTED])
    active, ends = np.flatnonzero(data.load), (data.classes[0], data.classes[-1])
    return {
        "workerNames": list(map(str, data.workers)),
        "classes": _columns(report.table("classes")),
        "workers": _columns(workers),
        **{name: _columns(_first_rows(report.table(name), LISTED)) for name in lists},
        "relabel": _columns(_first_rows(_with_ratings(report, relabel), LISTED)),
        **_explanations(report),
        "totals": {
            **{name: report.table(name).height for name in lists},
            "relabel": len(requests.task),
            "tasks": len(data.tasks),
            "forPerson": int(for_person.sum()),
            "islands": len(np.unique(worker_groups(data)[0][active])),
        },
        "accepts": "accept" in result.options,
        "scale": {"ends": ends, "spreads": SPREADS} if data.scale else None,
        "sampled": report.sampled,
        "hasGold": report.gold is not None,
        "inVotes": result.calibration.is_plain_vote,
        "exact": result.exact,
        "confusion": _matrices(report),
        "overlap": {"workers": report.overlap[0].tolist(), "shared": report.overlap[1].tolist()},
        "panel": _panel(report),
    }


def _columns(table: pl.DataFrame) -> dict[str, list[Any]]:
    return table.with_columns(pl.col(pl.Float64).round(6).fill_nan(None)).to_dict(as_series=False)


def _with_ratings(report: Catalogue, relabel: pl.DataFrame) -> pl.DataFrame:
    if not report.data.scale:
        return relabel
    ratings = report.table("labels").select("expected_rating", "rating_spread")
    return relabel.hstack(ratings[report.requests.task[: relabel.height]])


def _first_rows(table: pl.DataFrame, most: int) -> pl.DataFrame:
    table = table.head(most)
    if "task" not in table.columns:
        return table
    return table.head(max(int((table["task"].str.len_chars().cum_sum() <= _CHARACTERS).sum()), 1))


def _explained_tasks(report: Catalogue) -> np.ndarray:
    """The heads of the page's lists, and then the least confident while there is room."""
    result = report.result
    confidence = 1 / (1 + reaches(result)) if report.data.scale else result.confidence
    priority = confidence.copy()
    for listed in (report.requests.task[: _TASKS // 3], report.overruled[: _TASKS // 3]):
        priority[listed] = -1 / (1 + np.arange(len(listed)))
    tasks = lowest(priority, _TASKS)
    depth = report.data.depth[tasks].clip(0, _ANSWERS_A_TASK)
    tasks = tasks[np.cumsum(depth) <= min(_ANSWERS, _TERMS // len(report.data.classes))]
    tasks = tasks[: _first_rows(report.table("labels").select("task")[tasks], _TASKS).height]
    return tasks[np.argsort(confidence[tasks], kind="stable")]


def _explanations(report: Catalogue) -> dict[str, Any]:
    """Each task against its runner-up, and also against the vote's class if that is a third."""
    result, tasks = report.result, _explained_tasks(report)
    cases = _cases(report, tasks, None)
    voted = report.votes[tasks].argmax(axis=1)
    third = np.isin(tasks, report.overruled) & (voted != cases["rival"]) & (not report.data.scale)
    table = report.labels.select(pl.exclude("^p_(?s:.*)$"))[tasks]
    table = table.with_columns(known=result.is_gold[tasks])
    ties = leaders(result.probabilities[tasks])
    against_vote = _cases(report, tasks[third], voted[third]) if third.any() else {}
    return {
        "tasks": _columns(table),
        "cases": cases,
        "voteCases": against_vote | {"of": np.flatnonzero(third).tolist()},
        "ties": {
            at: np.flatnonzero(ties[at]).tolist() for at in np.flatnonzero(ties.sum(1) > 1).tolist()
        },
    }


def _cases(report: Catalogue, tasks: np.ndarray, against: np.ndarray | None) -> dict[str, Any]:
    """Explanations as columns. JSON has no infinity, so null stands for it."""
    data, why = report.data, explain(report.result, tasks, against)
    order = np.lexsort((-np.abs(why.weights), why.task))
    depth = np.bincount(why.task, minlength=len(tasks))
    shown = np.arange(len(order)) - (np.cumsum(depth) - depth).repeat(depth) < _ANSWERS_A_TASK
    rows, hidden = why.rows[order[shown]], order[~shown]

    def figures(x: np.ndarray) -> list[float | None]:
        return np.where(np.isfinite(x), x.round(5).astype(object), None).tolist()  # type: ignore[call-overload]

    return {
        "rival": why.rival.tolist(),
        "probability": figures(report.result.probabilities[tasks, why.rival]),
        "total": figures(why.total),
        "terms": {name: figures(x) for name, x in why.terms.items() if x.any()},
        "depth": depth.tolist(),
        "ends": np.cumsum(depth.clip(0, _ANSWERS_A_TASK)).tolist(),
        "worker": data.worker[rows].tolist(),
        "answer": data.answer[rows].tolist(),
        "weight": figures(why.weights[order[shown]]),
        "hidden": figures(np.bincount(why.task[hidden], why.weights[hidden], len(tasks)) * 1.0),
    }


def _matrices(report: Catalogue) -> dict[str, Any]:
    """Whole percentages, a byte each, as (matrix, truth, answer). The first is the crowd's.

    `cells` are positions in that array, and `counts` the answers there, against the labels.
    """
    data, (confusion, prior) = report.data, map(np.asarray, report.result.params)
    classes = np.sort(np.argsort(-prior, kind="stable")[:_CLASSES])
    size = len(classes)
    # Those who need action come first, so that their matrices are never cut.
    named = as_text(data.workers).is_in(report.table("actions")["worker"].to_list()).to_numpy()
    workers = np.lexsort((-report.load, ~named))[: _CELLS // size**2]
    workers = workers[np.cumsum(report.load[workers].clip(0, size**2)) <= _COUNTS]
    matrices = np.concatenate(
        [report.crowd[np.ix_(classes, classes)][None], confusion[np.ix_(workers, classes, classes)]]
    )
    percent = (100 * matrices.transpose(0, 2, 1)).round().astype(np.uint8)
    matrix, place = np.full(len(data.workers), -1), np.full(len(prior) + 1, -1)
    matrix[workers], place[classes] = 1 + np.arange(len(workers)), np.arange(size)
    worker, answer, label, times = report.answered
    truth, answer = place[label], place[answer]
    rows = (truth >= 0) & (answer >= 0)
    cell, of_worker = (truth * size + answer)[rows], matrix[worker[rows]]
    shares = (data.share if data.repeats == "soft" else times)[rows]
    shown = of_worker > 0
    counts = np.bincount((of_worker * size**2 + cell)[shown], shares[shown], percent.size) * 1.0
    counts[: size**2] = np.bincount(cell, shares, size**2)
    return {
        "classes": classes.tolist(),
        "workers": workers.tolist(),
        "percent": base64.b64encode(percent.tobytes()).decode(),
        "cells": np.flatnonzero(counts).tolist(),
        "counts": counts[counts > 0].round(1).tolist(),
    }


def _panel(report: Catalogue) -> dict[str, Any]:
    """The groups of copies, what they leave of the panel, and who agrees with whom."""
    data, copies = report.data, report.copies
    copier = np.isin(np.arange(len(data.workers)), [copies.first, copies.second])
    workers = np.lexsort((-report.load, ~copier))[:MAPPED]
    workers = workers[np.lexsort((workers, copies.group[workers], ~copier[workers]))]
    groups = [np.flatnonzero(copies.group == x) for x in np.unique(copies.group[copier])]
    worth = report.gold.worth() if report.gold else None
    counted = data.worker[first_answers(data)] if groups else data.worker[:0]
    tasks = report.result.answered.sum()
    weights = report.result.calibration.worker_weights
    weights = np.ones(len(data.workers)) if weights is None else weights
    return {
        "groups": [{"workers": x.tolist(), "worth": copies.weights[x].sum()} for x in groups],
        "votes": [len(counted) / tasks, copies.weights[counted].sum() / tasks],
        "byGold": worth and str(worth),
        "weights": {
            at: round(float(weights[at]), 2) for at in np.flatnonzero(weights < 1).tolist()
        },
        "workers": workers.tolist(),
        "agreement": [
            [None if np.isnan(x) else round(100 * x) for x in row]
            for row in same_answers(data, workers).tolist()
        ],
    }
