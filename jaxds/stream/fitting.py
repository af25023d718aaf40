"""Which methods and options can be streamed."""

from typing import Any

from jaxds.fitting.methods import DECISIONS, METHODS, Method
from jaxds.fitting.options import FOR_ANY_METHOD, given_options
from jaxds.stream.blocks import CannotStream

STREAMED = [name for name, method in METHODS.items() if method.streams]
_HELD = {"accept", *DECISIONS}  # these need all tasks in memory
OPTIONS = FOR_ANY_METHOD.union(_HELD, {"gold_sample"}, *(METHODS[x].options for x in STREAMED))
OPTIONS -= {"gold_weights"}


def check_options(method: Method, options: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, if the method can stream with them. None is no option."""
    if unknown := options.keys() - OPTIONS:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given = given_options(options)
    if not method.streams:
        able = f"{', '.join(STREAMED)} and crowds with confusion matrices"
        raise CannotStream(f"the method {method.name} cannot be streamed, unlike {able}")
    if held := given.keys() & _HELD:
        raise CannotStream(f"--{min(held).replace('_', '-')} cannot be streamed")
    if given.get("paper"):
        raise CannotStream("the paper's settings (--paper) cannot be streamed")
    return given
