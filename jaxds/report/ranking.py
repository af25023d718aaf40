"""`rank`: from comparisons of two items to tables of the items, the workers and the covariates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from jaxds._numerics.backend import on_numpy
from jaxds.analysis.ranks import ENOUGH_CLUSTERS, MAX_ITEMS, rank_intervals
from jaxds.errors import SHOWN_NAMES, count, join, listing, show, warn
from jaxds.estimators.ranking import Fitted, fit_preferences
from jaxds.io.read import read_comparisons
from jaxds.io.read.comparisons import Compared
from jaxds.io.read.names import match_names
from jaxds.io.read.options import as_list
from jaxds.model.comparisons import Comparisons, Preferences
from jaxds.report.ranking_picture import draw_ranking
from jaxds.report.tables import as_text

# A bias is reported from this size, and from so many rows, with which it is three standard errors.
_BIASED, _ROWS = 0.15, 100


@dataclass(frozen=True, eq=False, repr=False)
class Ranking:
    """What `rank` returns. The tables are Polars frames, and a notebook shows the picture.

    Attributes:
        items: Each item's score and rank with 95% intervals, best first within each group.
        workers: Each worker's reliability, and its bias toward the left side.
        covariates: What one unit of each adds to a score, with a 95% interval.
        notes: How the input was read, and what the intervals allow for.
        warnings: Reasons to doubt the ranking.
    """

    items: pl.DataFrame
    workers: pl.DataFrame
    covariates: pl.DataFrame
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    _params: Preferences
    _names: tuple[Sequence[Any], Sequence[Any]]  # of the items and the workers, in its order

    def predict(self, left: Any, right: Any, worker: Any = None) -> np.ndarray:
        """The probability that each left item is preferred, with equal covariates.

        Each argument is a name or several. An unknown item or worker is taken as a usual one.
        """
        scores, _, side, reliability, habit = self._params
        scores, reliability, habit = (np.r_[x, x.mean()] for x in (scores, reliability, habit))
        items, workers = self._names
        given = (left, items), (right, items), (as_list(worker) or [""], workers)
        places = [match_names(x, known, labels=False) for x, known in given]
        left, right, worker = np.broadcast_arrays(*places)
        rows = Comparisons(left, right, worker, np.zeros(len(left)), np.zeros((len(left), 0)))
        return Preferences(scores, scores[:0], side, reliability, habit).chances(rows)[0]

    def describe(self) -> str:
        """The sizes, in words."""
        rows = count(int(self.workers["comparisons"].sum()), "comparison")
        return f"{rows}, {count(len(self.items), 'item')}, {count(len(self.workers), 'worker')}"

    def __repr__(self) -> str:
        return f"Ranking({self.describe()})\n{self.items}"

    def _repr_svg_(self) -> str:
        return draw_ranking(self.items)


def rank(
    source: Any,
    *,
    left: Any = None,
    right: Any = None,
    label: Any = None,
    wins: Any = None,
    winner: Any = None,
    loser: Any = None,
    worker: Any = None,
    outcomes: Sequence[Any] | None = None,
    cluster: Any = None,
    covariates: Any = None,
    frequency: Any = None,
    merge: bool = True,
    records: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> Ranking:
    """Score and rank items from comparisons of two. Columns with usual names are recognised.

    Args:
        source: A path or a frame, or several, as for `read`.
        left: The column of the item that was shown on the left, or first.
        right: That of the other item.
        label: The column that says who won: the item, its side, or a tie. Several columns are
            several verdicts on each row.
        wins: In place of `label`, the probability that the left item wins, or two columns that
            count the wins of the left and of the right item.
        winner: In place of those three, the column of the item that won,
        loser: and that of the item that lost.
        worker: The column that says who compared.
        outcomes: The values of `label` for a win on the left and on the right, then any for a tie.
            "items" says that they name the items.
        cluster: A column, or several, whose rows the intervals should not take as independent.
            By default it is the prompt, or else the worker. An empty list is none.
        covariates: What the scores should not reward, or a list. "length" finds two columns such
            as `left_length` and `right_length`, and "a,b" names two. One column is a difference.
        frequency: The column that says how many times each row occurred.
        merge: Whether spellings such as "Plover" and "plover" are one item.
        records: As for `read`, like `separator`, `encoding` and `sheet`.

    Raises:
        InputError: The input is damaged or ambiguous. The message says where, and what to do.
    """
    ranking = rank_quietly(**locals())
    warn(ranking.warnings)
    return ranking


@on_numpy()
def rank_quietly(source: Any, **keywords: Any) -> Ranking:
    """`rank`, for a caller that shows the warnings itself."""
    data = read_comparisons(source, **keywords)
    units = np.sqrt(np.mean(data.rows.covariates**2, axis=0))
    units[units == 0] = 1
    rows, size = data.rows._replace(covariates=data.rows.covariates / units), len(data.items)
    # If one side never wins, the file has put the winner on the other.
    sided = data.sided and bool(rows.won.min() < 0.5 < rows.won.max())
    fitted, group = fit_preferences(rows, size, len(data.workers), sided), _groups(rows, size)
    margins, ranks = rank_intervals(fitted, rows, group, list(data.clusters.values()))
    scores, effects = fitted.plain[:2]
    scores = scores - (np.bincount(group, scores) / np.bincount(group))[group]
    items = pl.DataFrame(
        {"item": _names(data.items)}
        | _with_interval("score", scores, margins[:size])
        | dict(zip(("rank", "rank_low", "rank_high"), ranks, strict=True))
        | _record(rows, size)
        | {"group": group + 1}
    ).sort("group", "rank", maintain_order=True)
    workers = _workers_table(data, fitted.params, sided)
    covariates = pl.DataFrame(
        {"covariate": as_text(data.covariates)}
        | _with_interval("effect", effects / units, margins[size:-1] / units)
    )
    notes = *data.notes, *_notes(data, workers)
    warnings = *data.warnings, *_warnings(data, items, fitted, sided)
    names = data.items, data.workers
    return Ranking(items, workers, covariates, notes, warnings, fitted.params, names)


def _groups(rows: Comparisons, items: int) -> np.ndarray:
    """Number the sets of items that comparisons link, the largest first."""
    links = sparse.coo_array(
        (np.ones(len(rows.won), bool), (rows.left, rows.right)), (items, items)
    )
    group = connected_components(links, directed=False)[1]
    return np.argsort(np.argsort(-np.bincount(group), kind="stable"))[group]


def _record(rows: Comparisons, items: int) -> dict[str, np.ndarray]:
    outcome = (
        np.sign(rows.won - 0.5).astype(np.int32) + 1
    )  # of the left item: a loss, a tie or a win
    left, right = (
        np.bincount(3 * x + outcome, minlength=3 * items).reshape(-1, 3) for x in rows[:2]
    )
    return dict(zip(("wins", "ties", "losses"), (left[:, ::-1] + right).T, strict=True))


def _workers_table(data: Compared, params: Preferences, sided: bool) -> pl.DataFrame:
    bias = pl.Series(params.left_share() - 0.5)
    return pl.DataFrame(
        {
            "worker": _names(data.workers),
            "comparisons": np.bincount(data.rows.worker),
            "reliability": expit(params.reliability),
            "bias": bias if sided else bias.clear(len(bias)),
        }
    ).sort("reliability", descending=True, maintain_order=True)


def _names(names: Sequence[Any]) -> pl.Series:
    """Whole numbers stay numbers, so that the tables join back to a frame."""
    whole = all(type(name) is int and abs(name) < 2**63 for name in names)
    return pl.Series(list(names)) if whole else as_text(names)


def _with_interval(name: str, values: np.ndarray, margins: np.ndarray) -> dict[str, np.ndarray]:
    return {name: values, f"{name}_low": values - margins, f"{name}_high": values + margins}


def _notes(data: Compared, workers: pl.DataFrame) -> Iterator[str]:
    if data.clusters:
        yield f"the intervals allow for rows with the same {' or '.join(map(show, data.clusters))}"
    else:
        yield (
            "the intervals take the rows as independent. If some share a prompt, they are too "
            "short: give --cluster COLUMN (cluster= in jaxds.rank)"
        )
    size = pl.col("bias").abs()
    if len(biased := workers.filter(size >= _BIASED, pl.col("comparisons") >= _ROWS).sort(-size)):
        first = biased[:SHOWN_NAMES, ["worker", "bias"]].rows()
        shown = [f"{'the worker' if x == '' else show(x)} {bias + 0.5:.0%}" for x, bias in first]
        yield (
            "the scores allow for workers who favour a side. Of two equal items, the left is "
            f"picked by {join(shown, len(biased))}"
        )


def _warnings(data: Compared, items: pl.DataFrame, fitted: Fitted, sided: bool) -> Iterator[str]:
    if len(leaders := items.unique("group", keep="first", maintain_order=True)["item"]) > 1:
        yield (
            f"the items fall into {len(leaders):,} groups that were never compared with each "
            f"other, led by {listing(leaders)}. Scores and ranks hold only within a group"
        )
    certain = np.isin(data.rows.won, (0, 0.5, 1)).all()  # a probability bounds a score both ways
    for verb, column in (("lost", "losses"), ("won", "wins")) * bool(certain):
        if names := items.filter(pl.col(column) + pl.col("ties") == 0)["item"].to_list():
            yield (
                f"{count(len(names), 'item')} never {verb}: {listing(names)}. The comparisons "
                "bound such a score on one side only, and the prior does on the other"
            )
    left, right = (np.bincount(x, minlength=len(items)) > 0 for x in data.rows[:2])
    if sided and not (left & right).any():
        yield (
            "no item was shown on both sides, so a better item cannot be distinguished from a "
            "favoured side, and the intervals are wide. If the columns are not the sides that were "
            "shown, give the items as --winner and --loser (winner= and loser= in jaxds.rank)"
        )
    for column, cluster in data.clusters.items():
        if (clusters := int(cluster.max()) + 1) < ENOUGH_CLUSTERS:
            yield (
                f"{show(column)} makes only {count(clusters, 'cluster')}: with fewer than "
                f"{ENOUGH_CLUSTERS}, the intervals may be too short"
            )
    if len(items) > MAX_ITEMS:
        yield (
            f"with {len(items):,} items, more than {MAX_ITEMS:,}, each interval takes the other "
            "scores as known, and may be too short"
        )
    if not fitted.converged:
        yield f"the fit had not converged after {fitted.steps:,} steps"
