"""Which methods and options can be streamed, and the model that a fit without tasks leaves."""

from typing import Any

from jaxds.estimators.estimate import Estimate
from jaxds.fitting.methods import DECISIONS, METHODS, find_method
from jaxds.fitting.options import FOR_ANY_METHOD, accepted_options, given_options
from jaxds.fitting.running import run_method
from jaxds.fitting.saved import Model
from jaxds.io.archive import plain_options
from jaxds.stream.blocks import CannotStream

STREAMED = [name for name, method in METHODS.items() if method.streams]
OPTIONS = FOR_ANY_METHOD.union(
    {"accept", "gold_sample", *DECISIONS}, *(accepted_options(METHODS[name]) for name in STREAMED)
) - {
    "data",
    "weights",
    "task_weights",
}


def check_options(method: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, if the method can stream with them. None is no option."""
    find_method(method)
    if unknown := options.keys() - OPTIONS:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = given_options(options)
    if method not in STREAMED:
        raise CannotStream(f"the method {method} cannot be streamed, unlike {', '.join(STREAMED)}")
    if held := given.keys() & {"accept", *DECISIONS}:
        raise CannotStream(f"--{min(held).replace('_', '-')} cannot be streamed")
    if given.get("paper"):
        raise CannotStream("the paper's settings (--paper) cannot be streamed")
    return given


def fit_model(
    source: Any, method: str, given: dict[str, Any]
) -> tuple[Model, Estimate, dict[str, Any]]:
    """Fit `Partitions` or `Counts`, both of which know their `names` and the votes `given`.

    Returns the model, the estimate that it was made from, and the options that were used.
    """
    names = source.names
    estimate, used = run_method(source, names, method, given)
    fitted = names.workers, names.classes, estimate.params, estimate.rule, source.given
    model = Model(*fitted, method, plain_options(used), names.repeats, estimate.converged, True)
    return model, estimate, used
