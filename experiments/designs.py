"""Whether intervals hold when known answers are drawn by group, in rounds or unevenly.

A job is fitted once, without gold. Those probabilities saw no known answer, so they serve as the
held-out ones in every draw. All else is as in `jaxds.fit`.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import jaxds
from experiments import real_sets
from experiments.crowds import annotations
from experiments.measures import timed_fit
from experiments.runner import Job, Row, Settings
from experiments.tables import frame_table
from jaxds.analysis.gold_plan import draw_tasks
from jaxds.fitting.gold_draw import judge_gold
from jaxds.io.read.gold import Gold

GOLD = 200


class Study(NamedTuple):
    """A fit without gold, and for each task its class, its group and its document."""

    blind: jaxds.Result
    truth: np.ndarray
    group: np.ndarray
    document: np.ndarray

    def of(self, tasks: np.ndarray, document: np.ndarray) -> "Study":
        """These tasks, which may repeat."""
        data = self.blind.data.by_task()
        rows = np.arange(len(data)).reshape(len(data.tasks), -1)[tasks]
        task, shape = np.indices(rows.shape)[0].ravel(), (len(tasks), *data.shape[1:])
        data = annotations(task, data.worker[rows.ravel()], data.answer[rows.ravel()], shape)
        data = replace(data, groups=dict(enumerate(self.group[tasks].tolist())))
        blind = replace(self.blind, data=data, probabilities=self.blind.probabilities[tasks])
        return Study(blind, self.truth[tasks], self.group[tasks], document)

    def known(self, *rounds: tuple[np.ndarray, np.ndarray | float]) -> jaxds.Result:
        """The result with gold on each round's tasks, which have these probabilities."""
        gold = Gold.plain(np.full(len(self.truth), -1))
        for number, (tasks, probability) in enumerate(rounds):
            gold.classes[tasks], gold.probability[tasks] = self.truth[tasks], probability
            gold.round[tasks] = number
        options, draw, _ = judge_gold(self.blind.data, self.blind.estimator, {"gold": gold})
        assert draw is not None
        f, drawn = self.blind.probabilities, (gold.classes >= 0) & ~draw.picked
        fixed = np.where(gold.classes[:, None] < 0, f, np.eye(f.shape[1])[gold.classes])
        options |= self.blind.options
        return replace(
            self.blind, options=options, draw=draw, probabilities=fixed, held_out=f[drawn]
        )


def simulated() -> tuple[jaxds.Annotations, np.ndarray, np.ndarray, np.ndarray]:
    """Four systems on 100 documents, with four grades. Five judges all overrate the first."""
    rng = np.random.default_rng(0)
    document, system, _ = np.indices((100, 4, 5)).reshape(3, -1)
    merit = 1 + 0.25 * system + rng.normal(0, 0.6, 100)[document] + rng.normal(0, 0.6, 2000)
    seen = merit + 0.7 * (system == 0) + rng.normal(0, 0.3, 2000)
    answers = np.clip(seen[:, None] + rng.normal(0, 0.5, (2000, 5)), 0, 3).round()
    task, worker = np.indices(answers.shape).reshape(2, -1)
    data = annotations(task, worker, answers.ravel(), (2000, 5, 4))
    return data, merit.clip(0, 3).round().astype(int), system, document


@cache
def load(name: str) -> Study:
    """summeval's groups are its systems, and framing's the kinds of question."""
    if name == "simulated":
        data, truth, group, document = simulated()
    else:
        data, truth = real_sets.load(name)
        parts = [str(task).split("__") for task in data.tasks]
        columns = [x[1][: None if name == "summeval" else 2] for x in parts], [x[0] for x in parts]
        group, document = (np.unique(x, return_inverse=True)[1] for x in columns)
    blind = timed_fit(data, "auto", ordered=len(data.classes) > 2)[0]
    tasks = np.flatnonzero(truth >= 0)
    return Study(blind, truth, group, document).of(tasks, document[tasks])


def even(study: Study, rng: np.random.Generator) -> jaxds.Result:
    return study.known((rng.permutation(len(study.truth))[:GOLD], np.nan))


def strata(study: Study, rng: np.random.Generator, told: bool = True) -> jaxds.Result:
    """The first group gets two thirds of the answers."""
    first = study.group == 0
    sizes = {2 * GOLD // 3: first, GOLD // 3: ~first}
    tasks = np.concatenate([rng.permutation(np.flatnonzero(x))[:n] for n, x in sizes.items()])
    probability = np.concatenate([np.full(n, n / x.sum()) for n, x in sizes.items()])
    return study.known((tasks, probability if told else np.nan))


def then_the_least_sure(study: Study, rng: np.random.Generator) -> jaxds.Result:
    """150 random tasks, and then the 100 least sure of the others."""
    drawn, rest = np.split(rng.permutation(len(study.truth)), [150])
    unsure = rest[np.argsort(study.blind.confidence[rest], kind="stable")[:100]]
    return study.known((drawn, 150 / len(study.truth)), (unsure, 1.0))


def uneven(
    study: Study, rng: np.random.Generator, sizes: tuple[int, ...] = (GOLD,)
) -> jaxds.Result:
    """By `--draw-gold`, in rounds of these sizes."""
    result, rounds = study.blind, []
    for size in sizes:
        rounds.append(draw_tasks(result, size, int(rng.integers(2**31))))
        result = study.known(*rounds)
    return result


def clusters(study: Study, rng: np.random.Generator) -> jaxds.Result:
    """A new job of 30 documents, drawn with replacement, whose figures are to hold for all."""
    drawn = rng.choice(np.unique(study.document), 30)
    tasks = [np.flatnonzero(study.document == document) for document in drawn]
    job = study.of(np.concatenate(tasks), np.arange(30).repeat(list(map(len, tasks))))
    data = replace(job.blind.data, clusters=dict(enumerate(job.document.tolist())))
    return even(job._replace(blind=replace(job.blind, data=data)), rng)


DESIGNS: dict[str, Callable[[Study, np.random.Generator], jaxds.Result]] = {
    "even": even,
    "strata": strata,
    "strata, by --by alone": partial(strata, told=False),
    "random, then the least sure": then_the_least_sure,
    "--draw-gold": uneven,
    "--draw-gold twice": partial(uneven, sizes=(GOLD - 50, 50)),
    "clusters": clusters,
}


def jobs(settings: Settings) -> list[Job]:
    real = [x for x in ("summeval", "framing") if x in real_sets.names() and not settings.quick]
    seeds = list(settings.seeds(200))
    return [
        partial(trials, name=name, design=design, seeds=seeds)
        for name in ("simulated", *real)
        for design in DESIGNS
    ]


def trials(name: str, design: str, seeds: list[int]) -> Iterator[Row]:
    study = load(name)
    found = [measure(study, DESIGNS[design](study, np.random.default_rng(x))) for x in seeds]
    yield pl.DataFrame(found).mean().row(0, named=True)


def measure(study: Study, result: jaxds.Result) -> Row:
    """The % of each kind of interval that hold the whole study's figure."""
    import statsmodels.api as sm

    def hold(low: Any, value: Any, high: Any) -> np.ndarray:
        return 100.0 * ((np.asarray(low) <= value + 1e-9) & (value - 1e-9 <= np.asarray(high)))

    report, classes = result.report, len(result.data.classes)
    if report.gold is None:  # about one even draw in a thousand is taken for selected
        return {}
    y = study.truth + (0.0 if report.grades is None else report.grades[0])
    means = np.bincount(study.group, y) / np.bincount(study.group)
    shares, outcomes = report.shares, result.to_polars("outcomes")
    gaps = result.to_polars("differences").gather_every(2 if classes == 2 else 1, classes == 2)
    gap = means[gaps["group"].cast(int)] - means[gaps["other"].cast(int)]
    z, x = outcomes["z_1" if classes == 2 else "grade"], outcomes["group"].cast(int)
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": result.clusters}}
    line = sm.OLS(z.to_numpy(), sm.add_constant(x.to_numpy())).fit(
        use_t=True, **(errors if result.clusters is not None else {"cov_type": "HC3"})
    )
    (low, high), slope = line.conf_int()[1], np.polyfit(study.group, y, 1)[0]
    row = {
        "shares": hold(shares.low, np.bincount(study.truth) / len(y), shares.high).mean(),
        "differences": hold(gaps["alone_low"], gap, gaps["alone_high"]).mean(),
        "all differences": hold(gaps["difference_low"], gap, gaps["difference_high"]).min(),
        "slope": hold(low, slope, high),
        "width of shares": 100 * np.mean(shares.high - shares.low),
    }
    if (mean := report.mean_grade) is not None:
        groups = result.to_polars("groups").gather_every(classes)
        own = means[groups["group"].cast(int)]
        row["mean grade"] = hold(mean.low, y.mean(), mean.high)
        row["groups' means"] = hold(groups["mean_low"], own, groups["mean_high"]).mean()
    return {name: float(value) for name, value in row.items()}


def report(frame: pl.DataFrame, folder: Path) -> str:
    table = frame_table(frame.drop("seeds", strict=False), 1)
    return f"## Known answers, however they were drawn\n\n95% intervals that hold, in %\n\n{table}"
