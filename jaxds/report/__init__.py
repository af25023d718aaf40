"""What to do with a result: which labels to trust, whom to retrain, and what to relabel."""

import html
import os
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import polars as pl

from jaxds.analysis import explanation
from jaxds.checks.scores import Scores
from jaxds.errors import InputError
from jaxds.errors import show as quote
from jaxds.io.files import write_file
from jaxds.io.read import match_names
from jaxds.io.read.options import as_list
from jaxds.report import headlines, plots, queue, tables
from jaxds.report.catalogue import Catalogue
from jaxds.report.page import render
from jaxds.report.tables import as_polars

__all__ = ["Report"]


class Report(Catalogue):
    """`result.report`. Each part is computed when it is first asked for, and then kept.

    The plots need matplotlib. Each draws on `ax`, or on a new figure, and returns the axes.
    """

    typed: Sequence[str] | None = None  # from the command line, as for `page.commands`

    def explain(
        self, task: Hashable, *, against: Hashable | None = None, full: bool = False
    ) -> pl.DataFrame:
        """As `result.explain`."""
        at = _find(task, self.data.tasks, "task")
        rival = None if against is None else np.array([_find(against, self.data.classes, "class")])
        explained = explanation.explain(self.result, np.array([at]), rival)
        if full:
            return as_polars(tables.terms_table(self.result, at, explained), self.data)
        return as_polars(
            tables.strongest_first(tables.answers_table(self.result, explained)), self.data
        )

    def answers(self, rows: np.ndarray) -> pl.DataFrame:
        """Some labels of the data with their weights, the strongest support first."""
        rows = np.arange(len(self.data))[rows]
        explained = explanation.explain(self.result, np.unique(self.data.task[rows]))
        table = tables.answers_table(self.result, explained)
        return tables.strongest_first(table[np.searchsorted(explained.rows, rows)])

    def queue(self, budget: int, *, cap: int | None = None) -> pl.DataFrame:
        """The labels to buy next: a task and a worker each. A null worker is someone new.

        Args:
            budget: How many labels to ask for.
            cap: The most for one worker. By default it is twice an even share.
        """
        return as_polars(queue.queue_table(self, budget, cap), self.data)

    def draw_gold(
        self, tasks: int, *, seed: int = 0, show: str | Sequence[str] = ()
    ) -> pl.DataFrame:
        """A random sample of tasks to have checked. With `label` filled in, it is `gold=`.

        Unsure tasks are drawn more often, and the column `probability` says how much.

        Args:
            tasks: How many to draw.
            seed: Chooses the draw.
            show: Columns of the input that the checker needs to see, such as the task's text.
                The fit must have kept them, with `keep_columns=`.
        """
        return as_polars(queue.gold_sample(self, tasks, seed, as_list(show)), self.data)

    def headlines(self, scores: Scores | None = None) -> list[str]:
        """The summary, in plain words."""
        return headlines.headlines(self, scores)

    def plot_classes(self, ax: Any = None) -> Any:
        """The share of each class, with its interval."""
        return plots.class_shares(self.table("classes"), ax)

    def plot_workers(self, ax: Any = None) -> Any:
        """Each worker's accuracy with its interval, the best first."""
        return plots.accuracies(self.table("workers"), ax)

    def plot_recall(self, ax: Any = None) -> Any:
        """Each worker's sensitivity and specificity, or recall of each class, with intervals."""
        return plots.recalls(self.table("recall"), ax)

    def plot_confusion(self, worker: Hashable | None = None, ax: Any = None) -> Any:
        """The confusion matrix of one worker, or of the whole crowd."""
        if worker is None:
            return plots.confusion(self.crowd, self.data.classes, "All workers", ax)
        matrix = self.result.params.confusion[_find(worker, self.data.workers, "worker")]
        return plots.confusion(np.asarray(matrix), self.data.classes, str(worker), ax)

    def plot_overlap(self, ax: Any = None) -> Any:
        """The tasks that each two of the busiest workers share."""
        workers, shared = self.overlap
        return plots.overlap(shared, [self.data.workers[at] for at in workers], ax)

    def html(self, scores: Scores | None = None) -> str:
        """The whole report as one page that needs no network."""
        return render(self, scores, self.typed)

    def save(self, path: str | os.PathLike[str], scores: Scores | None = None) -> None:
        """Write the page, whole or not at all."""
        write_file(path, lambda staged: staged.write_text(self.html(scores), encoding="utf-8"))

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script apart from the notebook's.
        return (
            '<iframe title="jaxds report" sandbox="allow-scripts allow-downloads" '
            f'style="width:100%;height:720px;border:0" srcdoc="{html.escape(self.html())}">'
            "</iframe>"
        )

    def __repr__(self) -> str:
        return "\n".join(self.headlines())


def _find(name: Hashable, names: Any, kind: str) -> int:
    if (at := int(match_names([name], names, labels=kind == "class")[0])) < 0:
        raise InputError(f"there is no {kind} {quote(name)} in the data")
    return at
