"""Probabilities that allow for what a model leaves out: workers who err together, and doubt."""

from typing import Any

from jaxds.arrays import row_sums, safe_log, take_rows
from jaxds.backend import Array, ArrayLike, jit, xp
from jaxds.data import Annotations
from jaxds.model import Params, infer, sum_by_task, weigh
from jaxds.votes import count_votes


@jit
def hedged(
    params: Params,
    data: Annotations,
    weights: ArrayLike | None,
    *,
    voice: Array | None = None,
    echo: Array | None = None,
    kinds: Array | None = None,
    shares: Array | None = None,
    meaning: Array | None = None,
    doubt: ArrayLike = 0.0,
    order: Array | None = None,
    power: ArrayLike | None = None,
    shift: ArrayLike = 0.0,
) -> Array:
    """The posterior with each answer discounted, mixed with the vote. With no keyword it is plain.

    Args:
        params: The confusion matrices and the prior.
        data: The labels.
        weights: One a label.
        voice: (workers,) the part of a vote that each casts; near copies share one.
        echo: (workers,) beside n other votes, an answer's evidence is divided by 1 + n · echo.
        kinds: (workers, answer, kinds) in place of the confusion matrices, for subtypes.
        shares: (kinds,) in place of the prior.
        meaning: (kinds, classes) the class of each kind.
        doubt: The weight of the vote, which has one more vote spread over the classes.
        order: (classes,) the answer that is a vote for each class, if not its own.
        power: Last, the probabilities are raised to this,
        shift: (classes,) and these are added to their logarithms.
    """
    cast: Any = weights
    if voice is not None:
        cast = weigh(take_rows(voice, data.worker), weights, "label")
    votes = count_votes(data, cast, params.prior.dtype)
    votes, depth = votes if order is None else votes[:, order], row_sums(votes)
    if echo is not None:
        cast = 1.0 if cast is None else xp.asarray(cast)
        others = xp.maximum(take_rows(depth, data.task) - cast, 0)
        cast = cast / (1 + take_rows(echo, data.worker) * others)
    table, shares = params if kinds is None or shares is None else (kinds, shares)
    beliefs, _ = infer(shares, sum_by_task(safe_log(table), data, cast))
    beliefs = beliefs if meaning is None else beliefs @ meaning
    mixed = (1 - doubt) * beliefs + doubt * (votes + 1 / votes.shape[1]) / (depth[:, None] + 1)
    if power is None:
        return mixed
    return infer(xp.ones_like(params.prior), power * safe_log(mixed) + shift)[0]
