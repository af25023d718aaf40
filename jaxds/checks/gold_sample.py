"""Whether known answers are a random sample of the tasks. The test does not need their classes.

Corrections lie where the workers disagree, and confirmed positives where they vote for one class.
A random sample has the agreement and the votes of all tasks. Each of the two tests calls about
one random sample in a thousand selected, or fewer.
"""

import numpy as np
from scipy.special import bdtr, bdtrc

from jaxds.checks.agreement import vote_counts
from jaxds.checks.scores import leaders
from jaxds.data import Annotations

_LEVEL = 0.001
_BOUND = 0.01  # Chernoff's bound on a tail is some ten times the tail itself
_TILTS = np.geomspace(0.01, 100, 60)


def looks_random(data: Annotations, known: np.ndarray) -> bool:
    """Test the tasks that `known` marks."""
    votes = vote_counts(data)
    depth = votes.sum(axis=1)
    won = leaders(votes)[depth > 0]
    won, drawn = won & (won.sum(axis=1, keepdims=True) == 1), known[depth > 0]
    wins, size, usual = won[drawn].sum(axis=0), int(drawn.sum()), won.mean(axis=0)
    tails = np.minimum(bdtr(wins, size, usual), bdtrc(wins - 1, size, usual))
    if size and 2 * len(tails) * tails.min() < _LEVEL:
        return False
    shared = depth > 1.5
    agreeing = np.sum(votes**2, axis=1) - depth
    agreement = agreeing[shared] / (depth * (depth - 1))[shared]
    return not known[shared].any() or _chernoff(agreement, known[shared]) > _BOUND


def _chernoff(values: np.ndarray, drawn: np.ndarray) -> float:
    """A bound on the chance that as many random values have a mean as far out as the drawn ones."""
    values, mean = values.round(3), values[drawn].round(3).mean()
    distinct, times = np.unique(values, return_counts=True)
    tilts = np.concatenate([-_TILTS, _TILTS])
    moments = np.exp(np.outer(tilts, distinct - mean)) @ times / len(values)
    return float(min(moments.min(), 1) ** drawn.sum())
