"""How a fitted model turns answers into probabilities, which is what `predict` repeats."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from jaxds._numerics.backend import Array
from jaxds.data import Annotations
from jaxds.model.blocks import stack_blocks
from jaxds.model.hedging import hedged
from jaxds.model.likelihood import posterior
from jaxds.model.params import Params
from jaxds.model.pooling import pooled
from jaxds.model.rating import rated
from jaxds.model.votes import vote, weighted_vote


class Rule(NamedTuple):
    """A name in `RULES`, and the arrays that it needs besides the parameters."""

    name: str = "posterior"
    # Workers lie on the first axis, and a mean over it describes an average worker.
    per_worker: Mapping[str, Any] = {}
    shared: Mapping[str, Any] = {}

    def apply(self, params: Params | None, data: Annotations, weights: Any = None) -> Array:
        """The probabilities of each task's classes."""
        rule = partial(RULES[self.name], params, **self.per_worker, **self.shared)
        return stack_blocks(rule, data, weights)


# Saved models name these, so a rule never changes its meaning.
RULES: dict[str, Callable[..., Array]] = {
    "posterior": posterior,
    "vote": lambda _, data, weights: vote(data, weights),
    "hedged": hedged,
    "pooled": pooled,
    "rated": rated,
    "weighted-vote": weighted_vote,
}
# The arrays that a saved model stores under another name than that of the rule's argument.
STORED_NAMES = {
    "worker_weights": "voice",
    "correlation": "echo",
    "subtype_confusion": "kinds",
    "subtype_prior": "shares",
    "subtype_classes": "meaning",
    "vote_weight": "doubt",
}
