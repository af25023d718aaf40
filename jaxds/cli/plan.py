"""`jaxds plan`."""

import argparse
import csv
import sys
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from jaxds.cli.options import add_command, tell
from jaxds.errors import InputError

_DETAILS = """The plan is a CSV of task and worker on standard output.

examples:
  jaxds plan --workers 20 --tasks 1000 --budget 3000 > plan.csv
  jaxds plan --workers names.txt --tasks images.txt --budget 3000 > plan.csv
"""


def register(commands: Any) -> None:
    summary = "assign tasks so that all pairs of workers share them evenly"
    parser = add_command(commands, "plan", summary, _DETAILS)
    for flag in ("--workers", "--tasks"):
        parser.add_argument(
            flag, required=True, metavar="N|FILE", help="a number, or a file with one name a line"
        )
    parser.add_argument(
        "--budget", required=True, type=int, metavar="LABELS", help="labels to ask for, in all"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="for another such plan")
    parser.add_argument("--encoding", metavar="NAME", help="of the files, if they are not Unicode")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from jaxds.analysis.dispatch import plan

    workers = _names(args.workers, "--workers", args.encoding)
    tasks = _names(args.tasks, "--tasks", args.encoding)
    rows = plan(workers, tasks, args.budget, seed=args.seed)
    _describe(rows, workers if isinstance(workers, int) else len(workers))
    csv.writer(sys.stdout, lineterminator="\n").writerows([("task", "worker"), *rows])


def _names(argument: str, flag: str, encoding: str | None) -> int | list[str]:
    if argument.removeprefix("-").isdecimal():
        return int(argument)
    from jaxds.io.read.sources import to_utf8

    try:
        text, warnings = to_utf8(Path(argument).read_bytes(), argument, encoding)
    except OSError as error:
        raise InputError(
            f"{flag} {argument} is neither a whole number nor a readable file of names"
        ) from error
    tell(warnings=[f"{argument}: {warning}" for warning in warnings])
    lines = text.decode().splitlines()
    return [name for line in lines if (name := line.strip())]


def _describe(rows: Sequence[tuple[Hashable, Hashable]], workers: int) -> None:
    """Say how even the plan is, and whether its labels will identify the workers."""
    import numpy as np
    from scipy import sparse

    from jaxds.checks.overlap import identifiability_warnings
    from jaxds.data import unnamed

    task, worker = (np.unique(names, return_inverse=True)[1] for names in zip(*rows, strict=True))
    tasks = int(task.max()) + 1
    seats = sparse.csr_array((np.ones(len(rows), np.int32), (task, worker)), (tasks, workers))
    met, pairs = sparse.triu(seats.T @ seats, 1).data, workers * (workers - 1) // 2
    shared = met if len(met) == pairs > 0 else np.append(met, [0])

    def span(counts: np.ndarray) -> str:
        return " to ".join(f"{x:,}" for x in sorted({counts.min(), counts.max()}))

    # The answers are unknown. Any two classes will do, as only the overlap is judged.
    answer = np.arange(len(rows)) % 2
    data = unnamed((tasks, workers, 2), task, worker, answer)
    tell(
        f"workers a task: {span(seats.sum(axis=1))}; tasks a worker: {span(seats.sum(axis=0))}; "
        f"shared tasks a pair: {span(shared)} ({len(met):,} of {pairs:,} pairs meet)",
        warnings=identifiability_warnings(data) if len(rows) > 1 else (),
    )
