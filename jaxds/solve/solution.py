"""What an iterative fit returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxds._numerics.backend import Array, pytree


class History(NamedTuple):
    """One entry a step. After the last step its entry is repeated, up to `max_steps` entries."""

    objective: Array  # what the fit minimises
    residual: Array


class Solution(NamedTuple):
    """Where an iterative fit stopped. It unpacks into these four values."""

    params: Any  # `Params`, or whatever else the fit was started at
    converged: Array  # whether the residual met the tolerance
    steps: Array
    residual: Array  # how far one more plain step would move the parameters

    @property
    def history(self) -> History | None:
        """The `objective` and the `residual` at each step, of a fit with `history=True`."""
        return getattr(self, "_history", None)


@pytree
class Recorded(Solution):
    """A solution with its history, which as a fifth field would break unpacking."""

    _history: History

    def _replace(self, **fields: Any) -> Solution:  # type: ignore[override]
        return with_history(Solution(*self)._replace(**fields), self._history)

    def tree_flatten(self) -> tuple[tuple[Any, ...], None]:
        return (Solution(*self), self._history), None

    @classmethod
    def tree_unflatten(cls, _: None, parts: Sequence[Any]) -> Solution:
        return with_history(*parts)


def with_history(solution: Solution, history: History | None) -> Solution:
    """The same solution, with this history if there is one."""
    if history is None:
        return solution
    recorded = Recorded(*solution)
    recorded._history = history
    return recorded
