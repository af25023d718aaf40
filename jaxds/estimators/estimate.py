"""What a method returns."""

from typing import Any, NamedTuple

from jaxds.model.crowd import Crowd
from jaxds.model.params import Params
from jaxds.model.rules import Rule
from jaxds.solve.solution import Solution

TOL = 1e-9  # a method's default. The core goes further, for the sake of finite differences
LARGE_TOL = 1e-4  # still far below sampling error, and it spares a large job some steps


class Estimate(NamedTuple):
    """What a method returns."""

    params: Params
    probabilities: Any = None  # (tasks, classes); None for those that `rule` gives
    converged: Any = True
    steps: Any = 0
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    rule: Rule = Rule()  # how further tasks are labelled; by default the posterior
    # (known tasks, classes) from fits that did not see the task's class, if the method has them
    held_out: Any = None
    crowd: Crowd | None = None  # the fitted model, if the method states it as one
    unused: tuple[str, ...] = ()  # options that the method takes, but not with these labels


def from_solution(solution: Solution) -> Estimate:
    """An iterative fit as a method's result."""
    return Estimate(solution.params, None, solution.converged, solution.steps)
