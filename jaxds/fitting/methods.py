"""The table of methods. The command line, the experiments and the shared tests all read it.

It imports no JAX, so that `jaxds --help` is quick.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxds.errors import InputError
from jaxds.notes.refusals import unknown_choice

if TYPE_CHECKING:
    from jaxds.estimators.estimate import Estimate

GOLD_SAMPLES = ("random", "selected")
DECISIONS = ("history", "leave_out", "leave_out_flagged", "costs")  # options around a method
BACKENDS = ("auto", "jax", "numpy")


class Method(NamedTuple):
    """A function of the data and of keyword options. It takes those that it has a use for."""

    location: str | Callable[..., Any]  # in jaxds, or the function itself
    summary: str
    numpy: bool = False  # whether it is written with `xp`, so that NumPy can run it as well as JAX
    streams: bool = False  # whether it takes a `Source` as well as labels in memory
    accelerated: bool = False  # whether it uses the solver, which keeps a history of parameters
    most_classes: int | None = None  # beyond these it would seem to hang, and is refused

    def load(self) -> Callable[..., Estimate]:
        """Import the function."""
        from jaxds.fitting.returned import returning_estimate

        place = self.location
        return returning_estimate(place if callable(place) else resolve_name(f"jaxds.{place}"))


class OwnMethod(str):
    """The name of a user's function, which carries the function to wherever a name goes."""

    function: Callable[..., Any]


_recipe = partial(Method, numpy=True, streams=True)
# K² to K⁴ operations in the innermost loop: with 100 classes, a few thousand labels take minutes.
_costly = partial(Method, most_classes=40)
METHODS = {
    "auto": _recipe("estimators.auto.run:run_auto", "the recommended method", accelerated=True),
    "spa": _recipe("estimators.recipes:run_spa", "MultiSPA: algebraic, with no iteration"),
    "spa-kl": _recipe(
        "estimators.recipes:run_spa_kl", "MultiSPA, then the KL fit to the pairs", accelerated=True
    ),
    "spa-em": _recipe(
        "estimators.recipes:run_spa_em", "MultiSPA, then Dawid-Skene EM", accelerated=True
    ),
    "em": _recipe(
        "estimators.recipes:run_em", "Dawid-Skene EM, started from the vote", accelerated=True
    ),
    "vote": _recipe("estimators.recipes:run_vote", "the majority vote"),
    "one-coin": Method(
        "estimators.one_coin:run_one_coin", "EM with one number for each worker", numpy=True
    ),
    "ebcc": Method(
        "estimators.ebcc:run_ebcc", "EBCC: each class has subtypes of tasks", numpy=True
    ),
    "bwa": Method(
        "estimators.bwa:run_bwa", "BWA: a vote, weighted by each worker's precision", numpy=True
    ),
    "sym-nmf": _costly(
        "baselines.sym_nmf:run_sym_nmf", "symmetric NMF of the pairs, the missing ones imputed"
    ),
    "spectral-em": _costly(
        "baselines.spectral_em:run_spectral_em",
        "Spectral-D&S: a tensor decomposition, then EM",
        accelerated=True,
    ),
    "tensor-admm": _costly(
        "baselines.tensor_admm:run_tensor_admm", "TensorADMM: least squares on triples of workers"
    ),
    "kos": Method("baselines.kos:run_kos", "KOS: message passing; takes the classes as ordered"),
    "eigen-ratio": Method("baselines.eigen_ratio:run_eigen_ratio", "EigenRatio: two classes only"),
    "ghosh-svd": Method("baselines.ghosh_svd:run_ghosh_svd", "GhoshSVD: two classes only"),
    "minimax-entropy": _costly(
        "baselines.minimax_entropy:run_minimax_entropy", "minimax entropy: models hard tasks too"
    ),
}


def method_name(method: str | Callable[..., Any]) -> str:
    """A name for `find_method`. That of a user's function differs from all of ours."""
    if not callable(method):
        return method
    inner = method.func if isinstance(method, partial) else method
    text = getattr(inner, "__name__", type(inner).__name__)
    name = OwnMethod(f"own {text}" if text in METHODS else text)
    name.function = method
    return name


def find_method(name: str) -> Method:
    """Look a method up by name."""
    if isinstance(name, OwnMethod):
        return Method(name.function, "a user's own function")
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(unknown_choice("method", name, METHODS))
    return METHODS[name]
