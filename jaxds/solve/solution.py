"""What an iterative fit returns."""

from typing import Any, NamedTuple

from jaxds._numerics.backend import Array


class History(NamedTuple):
    """One entry a step. After the last step its entry is repeated, up to `max_steps` entries."""

    objective: Array  # what the fit minimises
    residual: Array


class Solution(NamedTuple):
    """Where an iterative fit stopped."""

    params: Any  # `Params`, or whatever else the fit was started at
    converged: Array  # whether the residual met the tolerance
    steps: Array
    residual: Array  # how far one more plain step would move the parameters
    history: History | None = None  # of a fit with `history=True`
