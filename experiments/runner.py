"""Run an experiment's jobs, keep each finished one, and write the tables and figures.

An experiment is a module with `jobs(settings)`, a list of `functools.partial` objects with plain
keyword arguments, and `report(frame, folder)`, which draws the figures and returns Markdown. A job
yields rows of measurements, and its arguments, other than lists, become columns beside them.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import jax
import polars as pl
from tqdm import tqdm

import jaxds
from experiments.latex import latex_tables
from experiments.measures import method_label

EXPERIMENTS = {
    "uci": "ensembles of classifiers on Nursery, Mushroom and Adult (the paper's Table 1)",
    "amt": "error on the five crowd sets",
    "synthetic": "error of the confusion matrices and of the labels on simulated crowds",
    "theory": "error against shared tasks and against workers; pairs against triples",
    "identifiability": "error of the matrices against their scattering, on exact tables",
    "dispatch": "jaxds.plan against random and team-wise dispatch",
    "ablations": "start, solver, criterion, weighting, regulariser, steps, crowd and who is asked",
    "criteria": "pairs against likelihood, for full matrices, MACE and low rank",
    "leaderboard": "every method and crowd-kit on real crowds, panels, UCI and simulated cases",
    "evidence": "features and a classifier beside CROWDLAB, and labelling rules",
    "ranges": "the default's ranges on the real sets, and its error where the model holds",
    "known": "intervals and thresholds from random known answers, on the real sets",
    "designs": "intervals from known answers drawn by group, in rounds, unevenly or in clusters",
    "relabelling": "the queue against random relabelling and ActiveLab, at one budget",
}
PAPER = "uci", "amt", "synthetic", "theory", "identifiability", "dispatch"
# Rough minutes of one processor core, compilation included.
MINUTES = {
    "amt": 6,
    "uci": 8,
    "synthetic": 11,
    "theory": 2,
    "identifiability": 1,
    "dispatch": 1,
    "ablations": 3,
    "criteria": 6,
    "leaderboard": 30,
    "ranges": 1,
    "evidence": 2,
    "known": 10,
    "designs": 4,
    "relabelling": 1,
}
_MOST_MAPS = 30_000
Row = dict[str, Any]
Job = partial[Iterator[Row]]


class Settings(NamedTuple):
    """The command line's options. Where one is empty, each experiment has its own default."""

    quick: bool = False
    seed: int = 0
    trials: int | None = None
    methods: Sequence[Any] = ()  # names, or functions as for `jaxds.fit`
    shares: Sequence[float] = ()
    encoding: str = "ordinal"
    train_share: float = 0.2

    def seeds(self, usual: int) -> range:
        """One seed a trial. Quick runs take two, the fewest that have a spread."""
        return range(self.seed, self.seed + (self.trials or (2 if self.quick else usual)))


def run(name: str, settings: Settings, folder: Path, *, fresh: bool = False) -> str:
    """Write NAME.csv, .md, .tex and the figures into `folder`, and return the Markdown."""
    experiment = import_module(f"experiments.{name}")
    folder.mkdir(parents=True, exist_ok=True)
    journal = folder / f"{name}.jsonl"
    frame = collect(experiment.jobs(settings), journal, fresh=fresh)
    frame.write_csv(folder / f"{name}.csv")
    text = experiment.report(frame, folder)
    (folder / f"{name}.md").write_text(text, encoding="utf-8")
    (folder / f"{name}.tex").write_text(latex_tables(text), encoding="utf-8")
    return text


def collect(jobs: Sequence[Job], journal: Path, *, fresh: bool = False) -> pl.DataFrame:
    """The rows of all jobs, in float64. Those that the journal holds are not run again.

    `fresh` first takes these jobs out of it. A user's function may have changed, so it always runs.
    """
    done = _read_journal(journal)
    if fresh:
        done = {key: done[key] for key in done.keys() - set(map(_key, jobs))}
        journal.write_text("\n".join(map(json.dumps, done.items())), encoding="utf-8")
    waiting = [job for job in jobs if _key(job) not in done or _has_function(job)]
    start = len(jobs) - len(waiting)
    progress = tqdm(waiting, journal.stem, len(jobs), initial=start, disable=not waiting)
    with journal.open("a", encoding="utf-8") as file, jax.enable_x64(True):
        for job in progress:
            plain = {
                name: method_label(x) if callable(x) else x
                for name, x in job.keywords.items()
                if not isinstance(x, list)
            }
            done[_key(job)] = rows = [plain | row for row in job()]
            # The line break comes first, so that a line torn by a kill spoils no later one.
            print("\n" + json.dumps([_key(job), rows]), end="", file=file, flush=True)
            _limit_programs()
    rows = [row for job in jobs for row in done[_key(job)]]
    if not rows:
        raise jaxds.InputError("none of these methods applies to the data")
    return pl.DataFrame(rows, infer_schema_length=None)


def _limit_programs() -> None:
    """Drop the compiled programs before their memory maps reach Linux's limit of 65,530."""
    with suppress(OSError):
        if Path("/proc/self/maps").read_bytes().count(b"\n") > _MOST_MAPS:
            jax.clear_caches()


def _key(job: Job) -> str:
    parts = [jaxds.__version__, job.func.__name__, job.keywords]
    return json.dumps(parts, sort_keys=True, default=method_label)


def _has_function(job: Job) -> bool:
    values = job.keywords.values()
    return any(
        callable(x) for value in values for x in (value if isinstance(value, list) else [value])
    )


def _read_journal(journal: Path) -> dict[str, list[Row]]:
    done = {}
    for line in journal.read_text("utf-8").splitlines() if journal.exists() else ():
        with suppress(json.JSONDecodeError):
            key, rows = json.loads(line)
            done[key] = rows
    return done
