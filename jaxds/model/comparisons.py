"""Which of two items a worker prefers: Bradley and Terry (1952), with careless workers.

    P(worker w prefers the left item) = g_w σ(s_left − s_right + x β + h) + (1 − g_w) q_w

With probability g_w the worker judges by the items' scores s, and by covariates x such as the
difference in length. The term h is the advantage of the left side, which all workers share.
Otherwise the worker picks the left side with probability q_w. A tie is half a win.

That is a crowd with a task for each row, Bradley-Terry for the truth and MACE for the answers. A
task has one answer, so the truth sums out, and the derivatives are short enough to write down.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from jaxds._numerics.backend import add_up
from jaxds._numerics.machine import map_in_threads

_FLOOR = 1e-12  # no outcome is less probable
_BLOCK = 2**15  # rows whose intermediates stay in the cache


class Comparisons(NamedTuple):
    """One entry a row. Items and workers are positions."""

    left: np.ndarray
    right: np.ndarray
    worker: np.ndarray
    won: np.ndarray  # 1 if the left item won, 0 if it lost, and ½ for a tie
    covariates: np.ndarray  # (rows, covariates) x

    def take(self, rows: slice) -> "Comparisons":
        return Comparisons(*(column[rows] for column in self))


class Preferences(NamedTuple):
    """The parameters. As one vector they stand in this order."""

    scores: np.ndarray  # (items,) s
    effects: np.ndarray  # (covariates,) β
    side: Any  # (1,) h
    reliability: np.ndarray  # (workers,) the log-odds of g
    habit: np.ndarray  # (workers,) the log-odds of q

    def at(self, vector: np.ndarray) -> "Preferences":
        """Parameters of these sizes, from a vector."""
        return Preferences(*np.split(vector, np.cumsum(list(map(len, self[:-1])))))

    def lead(self, rows: Comparisons) -> np.ndarray:
        """s_left − s_right + x β + h."""
        lead = (self.scores + self.side).take(rows.left) - self.scores.take(rows.right)
        return lead + rows.covariates @ self.effects if len(self.effects) else lead

    def left_share(self) -> np.ndarray:
        """Each worker's probability of picking the left of two equal items."""
        g, q = expit(self.reliability), expit(self.habit)
        return g * expit(self.side) + (1 - g) * q

    def chances(self, rows: Comparisons) -> tuple[np.ndarray, ...]:
        """P(the left item is preferred), and its slopes in the lead and the odds."""
        better = 1 / (1 + np.exp(-self.lead(rows).clip(-500)))  # which is faster than `expit`
        g, q = (expit(odds).take(rows.worker) for odds in (self.reliability, self.habit))
        judged, guessed = g * better, (1 - g) * q
        chance = (judged + guessed).clip(_FLOOR, 1 - _FLOOR)
        return chance, judged * (1 - better), (1 - g) * (chance - q), guessed * (1 - q)


def log_likelihood(params: Preferences, rows: Comparisons) -> tuple[float, np.ndarray]:
    """The log-likelihood and its gradient."""

    def of_block(rows: Comparisons) -> tuple[float, np.ndarray]:
        chance, *slopes = params.chances(rows)
        other = 1 - chance
        residual = (rows.won - chance) / (chance * other)
        value = rows.won @ np.log(chance) + (1 - rows.won) @ np.log(other)
        return value, _collect(params, rows, [residual * x for x in slopes], power=1)

    return sum_blocks(of_block, rows, sum(map(len, params)))


def curvature(params: Preferences, rows: Comparisons) -> Preferences:
    """The diagonal of the Fisher information."""

    def of_block(rows: Comparisons) -> np.ndarray:
        chance, *slopes = params.chances(rows)
        return _collect(params, rows, [x**2 / (chance * (1 - chance)) for x in slopes], power=2)

    return params.at(sum_blocks(of_block, rows, sum(map(len, params))))


def _collect(params: Preferences, rows: Comparisons, terms: list[Any], power: int) -> np.ndarray:
    """Carry the rows' terms for their lead and odds to the parameters, by the chain rule."""
    left, right = (np.bincount(x, terms[0], len(params.scores)) for x in rows[:2])
    odds = (np.bincount(rows.worker, x, len(params.reliability)) for x in terms[1:])
    effects = terms[0] @ rows.covariates**power
    return np.concatenate([left + (-1) ** power * right, effects, [left.sum()], *odds])


def sum_blocks(function: Callable[[Comparisons], Any], rows: Comparisons, least: int = 0) -> Any:
    """Add a function up over blocks of rows. Each is at `least` so long, to repay its sums."""
    size = max(_BLOCK, least)

    def of_block(first: int) -> Any:
        block = rows.take(slice(first, first + size))
        # NumPy would widen the positions again at each use.
        return function(Comparisons(*(x.astype(np.intp) for x in block[:3]), *block[3:]))  # type: ignore[call-arg]

    return add_up(map_in_threads(of_block, range(0, len(rows.won), size)))
