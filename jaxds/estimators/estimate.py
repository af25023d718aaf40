"""What a method returns."""

from typing import Any, NamedTuple

from jaxds.estimators.calibration import Calibration
from jaxds.model.crowd import Crowd

TOL = 1e-9  # a method's default. The core goes further, for the sake of finite differences
LARGE_TOL = 1e-4  # still far below sampling error, and it spares a large job some steps


class Estimate(NamedTuple):
    """The fitted model, which is the first two fields, and how the fit went."""

    crowd: Crowd
    calibration: Calibration = Calibration()
    converged: Any = True
    steps: Any = 0
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()  # options that the method takes, but not with these labels
    criterion: str | None = None  # that of `fit_crowd`, if the crowd is at its maximum
    # (tasks, classes) from a method that can label only the tasks that it was fitted to
    probabilities: Any = None
    # (known tasks, classes) from fits that did not see the task's class, if the method has them
    held_out: Any = None
    corrected: bool = False  # whether known answers have corrected the crowd's own figures
