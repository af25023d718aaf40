"""Global settings that suit a short process. Only the command line may change them."""

import argparse
import atexit
import gc
from typing import TYPE_CHECKING

from jaxds.methods import find_method

if TYPE_CHECKING:
    from jaxds.data import Annotations

_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_SMALL = 10**6  # floats in one step, up to which a whole fit runs in a part of a second


def collect_less() -> None:
    """Importing and tracing make many lasting objects, which the collector would keep visiting."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def compile_quickly(args: argparse.Namespace, data: "Annotations") -> None:
    """Skip the compiler's optimisations where they take longer than the fit that they speed up.

    That is a small job with one of our own methods and its usual few dozen steps.
    """
    import jax

    from jaxds.cells import count_pairs

    _, workers, classes = data.shape
    small = (count_pairs(data) + len(data) + workers * classes) * classes <= _SMALL
    ours = find_method(args.method).location.startswith("estimators.")
    if args.whole_program and small and ours and args.smoothing is None and args.solver is None:
        jax.config.update("jax_disable_most_optimizations", True)
