"""Explanations as tables."""

import numpy as np
import polars as pl

from jaxds.analysis.explanation import SHARE, Explanation
from jaxds.fitting.result import Fit
from jaxds.report.tables import pick


def answers_table(result: Fit, found: Explanation) -> pl.DataFrame:
    """One row an answer. A task's weights and its `other_terms` add up to its `total`."""
    data, rows = result.data, found.rows
    table = {
        "worker": pick(data.workers, data.worker[rows]),
        "answer": pick(data.classes, data.answer[rows]),
        "weight": found.weights,
        "label": pick(data.classes, result.positions[data.task[rows]]),
        "rival": pick(data.classes, found.rival[found.task]),
        "other_terms": np.sum(list(found.terms.values()), axis=0)[found.task],
        "total": found.total[found.task],
    }
    return pl.DataFrame(table)


def strongest_first(answers: pl.DataFrame) -> pl.DataFrame:
    """Answers by their support for the label."""
    return answers.sort("weight", descending=True, maintain_order=True)


def terms_table(result: Fit, task: int, found: Explanation) -> pl.DataFrame:
    """One row for each term of one task, in the order in which the method adds them."""
    terms = {name: x[0] for name, x in found.terms.items() if x[0] or name == SHARE}
    others = pl.DataFrame({"term": list(terms), "weight": np.array(list(terms.values()))})
    answers = strongest_first(answers_table(result, found)).with_columns(term=pl.lit("answer"))
    table = pl.concat([others[:1], answers, others[1:]], how="diagonal")
    label, rival = pick(result.data.classes, np.array([result.positions[task], found.rival[0]]))
    return table.select("term", "worker", "answer", "weight").with_columns(
        label=pl.lit(label, pl.String), rival=pl.lit(rival), total=pl.lit(float(found.total[0]))
    )
