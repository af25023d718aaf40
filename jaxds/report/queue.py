"""Next week's work as tables to upload: labels to buy, and tasks to have checked."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from jaxds.analysis.gold_plan import answers_needed, draw_tasks
from jaxds.analysis.relabel import Requests, plan_queue
from jaxds.data import Annotations
from jaxds.errors import InputError, count, require_count
from jaxds.io.read.gold import PROBABILITY, ROUND
from jaxds.report.findings import Findings
from jaxds.report.tables import pick, with_input_columns

_HALF_WIDTHS = 10, 5, 3, 2, 1  # in points


def queue_table(report: Findings, budget: int, cap: int | None) -> pl.DataFrame:
    """One row a label. It shows no present label, which would sway whoever reads the file."""
    require_count("budget", budget)
    cap = report.team.even_cap(budget) if cap is None else cap
    require_count("cap", cap)
    tasks = np.flatnonzero(~report.result.accepted)
    requests = plan_queue(report.result, report.team, tasks, budget, cap)
    names = pick(report.data.tasks, requests.task).alias("task")
    return assignments(requests, report.data).insert_column(0, names)


def assignments(requests: Requests, data: Annotations) -> pl.DataFrame:
    """Whom each request asks, and what it would gain."""
    table = {
        "worker": pick(data.workers, requests.worker),
        "alternative": pick(data.workers, requests.alternative),
        "gain_bits": pl.Series(requests.gain, nan_to_null=True),
    }
    return pl.DataFrame(table)


def describe_queue(report: Findings, queue: pl.DataFrame, budget: int) -> list[str]:
    """How the work is shared out, and what could not be."""
    loads = queue["worker"].drop_nulls().value_counts()["count"].to_list()
    size = f"{count(queue.height, 'label')} on {count(queue['task'].n_unique(), 'task')}"
    if loads:
        size += f", from {count(len(loads), 'known worker')}. None gets more than {max(loads):,}"
    notes = [f"The queue asks for {size}."]
    unassigned = queue["task"].filter(queue["worker"].is_null())
    spent = unassigned.is_in(pick(report.data.tasks, np.flatnonzero(report.exhausted)).to_list())
    if tasks := unassigned.filter(spent).n_unique():
        notes.append(
            f"Every trusted worker has already answered {count(tasks, 'task')} of the queue, so it "
            "names nobody there. These tasks are for a person to check."
        )
    if labels := int((~spent).sum()):
        notes.append(
            f"The queue names no worker for {count(labels, 'label')}, as the trusted workers have "
            "reached the cap or have the task already. Give these to someone new."
        )
    if queue.height < budget:
        notes.append(
            f"The queue uses {queue.height:,} of the budget of {budget:,}: further answers would "
            "tell next to nothing."
        )
    return notes


def gold_sample(report: Findings, tasks: int, seed: int, show: Collection[str]) -> pl.DataFrame:
    """Tasks drawn from those with no known answer, beside an empty column for the truth.

    It has no column of the input but those to `show`, because another could give the answer away.
    """
    if lacking := [name for name in show if name not in report.data.columns]:
        raise InputError(
            f"cannot show the column {lacking[0]!r}, because the fit did not keep it. "
            f"Fit with keep_columns={lacking!r}."
        )
    require_count("the size of the sample", tasks)
    require_count("seed", seed, least=0)
    unknown = np.flatnonzero(~report.result.is_gold)
    if tasks > len(unknown):
        raise InputError(
            f"cannot draw {tasks:,} tasks to check: only {len(unknown):,} have no known answer"
        )
    drawn, probability = draw_tasks(report.result, tasks, seed)
    earlier = report.result.draw
    table = {
        "task": pick(report.data.tasks, drawn),
        "label": pl.Series([None] * tasks, dtype=pl.String),
    }
    about = {PROBABILITY: probability, ROUND: 1 + (earlier.rounds if earlier else 0)}
    shown = replace(report.data, columns={name: report.data.columns[name] for name in show})
    return with_input_columns(pl.DataFrame(table | about), shown, drawn)


def describe_sample(report: Findings, tasks: int) -> list[str]:
    """What to do with the tasks that were drawn, and how many a wanted width takes."""
    needed = {x: answers_needed(report.result, report.gold, x / 100) for x in _HALF_WIDTHS}
    earlier = int(report.result.is_gold.sum())
    also = f", after another --gold for the {count(earlier, 'answer')} that you have"
    sizes = {x: [f"{size:,}" for size in dict.fromkeys(y or ())] for x, y in needed.items()}
    widths = "; ".join(f"±{x} takes {' to '.join(y) or 'more tasks'}" for x, y in sizes.items())
    if any(len(x) > 1 for x in sizes.values()):
        widths += ". The lower number holds if the confidences are right"
    return [
        f"Drew {count(tasks, 'task')} at random, and unsure ones more often. Fill in each true "
        "label, keep the columns 'probability' and 'draw_round', and give the file as --gold"
        f"{also * bool(earlier)}. The input's other columns are left out, unless --show "
        "names them.",
        "How many known answers in all give the shares a wanted width, in points and for "
        f"independent tasks: {widths}.",
    ]
