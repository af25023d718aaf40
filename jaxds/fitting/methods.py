"""The table of methods. The command line, the experiments and the shared tests all read it.

It imports no JAX, so that `jaxds --help` is quick.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from jaxds.errors import require_choice

GOLD_SAMPLES = ("random", "selected")
DECISIONS = ("history", "leave_out", "leave_out_flagged", "readmit", "costs")  # around a method
EVIDENCE = ("features", "task_prior")  # options that reach a method as evidence in the labels
BACKENDS = ("auto", "jax", "numpy")


class Method(NamedTuple):
    """A function of the labels, and what it can do."""

    location: str | Callable[..., Any]  # in jaxds, or a user's function itself
    summary: str
    numpy: bool = False  # whether it is written with `xp`, so that NumPy can run it as well as JAX
    streams: bool = False  # whether it takes a `Source` as well as labels in memory
    accelerated: bool = False  # whether it uses the solver, which keeps many earlier parameters
    most_classes: int | None = None  # beyond these it would seem to hang, and is refused
    options: frozenset[str] = frozenset()  # its keywords. The user is told of any other
    differentiable: bool = False  # whether it takes `weights` and `task_weights`, even traced ones
    takes_evidence: bool = False  # whether it labels by a posterior, which a task's prior can enter
    takes_crowd: bool = False  # whether it fits any `Crowd` that it is given as `crowd`
    crowd: Any = None  # the one that a user gave
    name: str = ""

    @property
    def is_custom(self) -> bool:
        """Whether it is a user's function or crowd."""
        return callable(self.location) or self.crowd is not None


def _declare(place: str, summary: str, options: str, **abilities: Any) -> Method:
    return Method(place, summary, options=frozenset(options.split()), **abilities)


_LOOP = "tol max_steps"
_EM = f"start gold prior history smoothing paper {_LOOP}"
_CROWD = f"criterion gold prior solver restarts seed {_LOOP}"
_plain = partial(_declare, numpy=True)
_model = partial(_plain, differentiable=True, takes_evidence=True)
_recipe = partial(_model, streams=True, accelerated=True)
# K² to K⁴ operations in the innermost loop: with 100 classes, a few thousand labels take minutes.
_costly = partial(_declare, most_classes=40)
METHODS = {
    "auto": _recipe(
        "estimators.auto.run:run_auto",
        "the recommended method",
        f"start gold gold_weights prior history ordered smoothing seed {_LOOP}",
    ),
    "spa": _model(
        "estimators.recipes:run_spa",
        "MultiSPA: algebraic, with no iteration",
        "paper align smoothing",
        streams=True,
    ),
    "spa-kl": _recipe(
        "estimators.recipes:run_spa_kl",
        "MultiSPA, then the KL fit to the pairs",
        f"start gold prior solver weighting smoothing paper align {_LOOP}",
    ),
    "spa-em": _recipe("estimators.recipes:run_spa_em", "MultiSPA, then Dawid-Skene EM", _EM),
    "em": _recipe("estimators.recipes:run_em", "Dawid-Skene EM, started from the vote", _EM),
    "vote": _plain(
        "estimators.recipes:run_vote", "the majority vote", "", streams=True, differentiable=True
    ),
    "one-coin": _model(
        "estimators.recipes:run_one_coin",
        "EM with one number for each worker",
        f"start gold prior smoothing {_LOOP}",
    ),
    "mace": _recipe(
        "estimators.recipes:run_mace",
        "MACE: each worker knows the class, or else guesses by habit",
        f"history {_CROWD}",
        takes_crowd=True,
    ),
    "glad": _model(
        "estimators.recipes:run_glad",
        "GLAD: each worker has an ability, and each task a difficulty",
        _CROWD,
        takes_crowd=True,
    ),
    "ebcc": _plain(
        "estimators.ebcc:run_ebcc", "EBCC: each class has subtypes of tasks", f"seed {_LOOP}"
    ),
    "bwa": _plain(
        "estimators.bwa:run_bwa", "BWA: a vote, weighted by each worker's precision", _LOOP
    ),
    "sym-nmf": _costly(
        "baselines.sym_nmf:run_sym_nmf",
        "symmetric NMF of the pairs, the missing ones imputed",
        f"start paper {_LOOP}",
    ),
    "spectral-em": _costly(
        "baselines.spectral_em:run_spectral_em",
        "Spectral-D&S: a tensor decomposition, then EM",
        f"paper seed smoothing {_LOOP}",
        accelerated=True,
    ),
    "tensor-admm": _costly(
        "baselines.triple_admm:run_tensor_admm",
        "TensorADMM: least squares on triples of workers",
        f"paper seed {_LOOP}",
    ),
    "kos": _declare(
        "baselines.kos:run_kos",
        "KOS: message passing; takes the classes as ordered",
        f"paper {_LOOP}",
    ),
    "eigen-ratio": _declare(
        "baselines.eigen_ratio:run_eigen_ratio", "EigenRatio: two classes only", f"paper {_LOOP}"
    ),
    "ghosh-svd": _declare(
        "baselines.ghosh_svd:run_ghosh_svd", "GhoshSVD: two classes only", f"paper {_LOOP}"
    ),
    "minimax-entropy": _costly(
        "baselines.minimax_entropy:run_minimax_entropy",
        "minimax entropy: models hard tasks too",
        f"paper {_LOOP}",
    ),
}
METHODS = {name: method._replace(name=name) for name, method in METHODS.items()}


def find_method(name: str) -> Method:
    """Look a method up by name."""
    require_choice("method", name, METHODS)
    return METHODS[name]
