"""Convert a saved model of format 1, 2 or 3 to the present one, so that it predicts as it did.

Those files name a rule, with arrays for each worker and shared ones. Most rules are a crowd
with a calibration. Three label in ways that no fit uses, and have a part here.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jaxds._numerics.arrays import safe_log
from jaxds._numerics.backend import xp
from jaxds.data import Annotations
from jaxds.estimators.ebcc import Mixture
from jaxds.fitting.layout import Layout
from jaxds.fitting.trees import encode_tree
from jaxds.io import archive
from jaxds.model.likelihood import sum_by_task
from jaxds.model.params import Params, Weights
from jaxds.model.votes import count_votes, vote
from jaxds.parts.common import declare
from jaxds.parts.matrices import as_crowd
from jaxds.parts.one_coin import coin_matrices

_POOLED = "jaxds.parts.pooled."
# The stored names of the arrays that are fields of a `Calibration`.
_CALIBRATION = {"voice": "worker_weights", "doubt": "vote_weight", "usual": "pseudo_votes"}
_CALIBRATION |= {x: x for x in ("discounts", "evidence_votes", "precision", "order")}
_CALIBRATION |= {x: x for x in ("power", "shift", "bonus")}


@declare(per_worker="matrices members")
class Pool(NamedTuple):
    """The geometric mean of several fits' matrices, which is not normalised."""

    matrices: Any  # those that the fit showed
    members: Any  # (workers, fits, answer, truth)
    weights: np.ndarray  # (fits,)

    def confusion(self) -> Any:
        return self.matrices

    def task_log_prob(self, data: Annotations, weights: Weights = None) -> Any:
        logs = np.einsum("j,mjak->mak", self.weights, safe_log(self.members))
        return sum_by_task(logs, data, weights)


@declare(per_worker="matrices by_subtype correlation")
class DiscountedMixture(NamedTuple):
    """Subtypes, where an answer beside n other votes counts 1 / (1 + n · correlation)."""

    matrices: Any  # these three are as in `Mixture`
    by_subtype: Any
    within: Any
    correlation: np.ndarray  # (workers,)

    def confusion(self) -> Any:
        return self.matrices

    def task_log_prob(self, data: Annotations, weights: Weights = None) -> Any:
        weight = np.ones(len(data)) if weights is None else weights
        others = np.maximum(count_votes(data, weight, float).sum(axis=1)[data.task] - weight, 0)
        weight = weight / (1 + self.correlation[data.worker] * others)
        return Mixture(self.matrices, self.by_subtype, self.within).task_log_prob(data, weight)


@declare(
    fixed="centred mean_weight pseudo_ratings correlation",
    per_worker="bias slope noise",
    reported="",
)
class Raters(NamedTuple):
    """Rounded ratings x = b + a t + ε, where ε ~ N(0, v) and the true rating t ~ N(0, τ).

    The posterior variance of t is widened for a task that divides its raters, and for their
    correlation.
    """

    bias: Any  # (workers,) b
    slope: Any  # (workers,) a
    noise: Any  # (workers,) v
    spread: Any  # τ
    centred: Any  # (classes,) x of each point
    mean_weight: Any = 0.0  # by which the posterior is moved toward the plain mean of the ratings
    pseudo_ratings: Any = None  # Without it the variance is the Gaussian's own
    correlation: Any = 0.0  # ρ

    def true_ratings(self, data: Annotations, weights: Weights = None) -> tuple[Any, Any]:
        """The posterior mean and variance of each t."""
        trust, x = (self.slope / self.noise)[:, None], self.centred - self.bias[:, None]
        terms = trust * x, trust * self.slope[:, None] * np.ones_like(x)
        pull, precision = sum_by_task(xp.stack(terms, axis=2), data, weights).T
        variance = 1 / (precision + 1 / self.spread)
        return pull * variance, variance

    def log_prob(self, data: Annotations) -> Any:
        expected = self.bias[:, None, None] + self.slope[:, None, None] * self.centred
        squares = (self.centred[:, None] - expected) ** 2 / self.noise[:, None, None]
        return special.log_softmax(-squares / 2, axis=1)[data.worker, data.answer]

    def task_log_prob(self, data: Annotations, weights: Weights = None) -> Any:
        """The log-probability that a task's true rating is nearest to each point."""
        mean, variance = self.true_ratings(data, weights)
        if (k := self.pseudo_ratings) is not None:
            squares = (self.centred - self.bias[:, None]) ** 2 / self.noise[:, None]
            terms = xp.stack([squares, np.ones_like(squares)], axis=2)
            total, n = sum_by_task(terms, data, weights).T
            division = (k + total - mean**2 / variance) / (k + n)
            variance = variance * division * (1 + np.maximum(n - 1, 0) * self.correlation)
        mean += self.mean_weight * (vote(data, weights) @ self.centred - mean)
        edges = (self.centred[1:] + self.centred[:-1]) / 2
        below = special.ndtr((edges - mean[:, None]) / np.sqrt(variance)[:, None])
        below = np.pad(below, ((0, 0), (1, 1)), constant_values=((0, 0), (0, 1)))
        return safe_log(np.diff(below, axis=1))


PARTS = Pool, DiscountedMixture, Raters


def convert(file: Path, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Change the header and the arrays in place."""
    rule, params = header["rule"], Params(arrays["confusion"], arrays["prior"])
    x = {
        name: arrays[f"{kind}/{name}"] for kind in ("per_worker", "shared") for name in header[kind]
    }
    calibration = {new: x[old] for old, new in _CALIBRATION.items() if old in x}
    answers: Any = None
    even = np.full(classes := len(params.prior), 1 / classes)
    if rule in ("vote", "weighted-vote"):
        calibration["vote_weight"] = 1.0
    elif rule == "pooled":
        members = (
            x["confusions"]
            if "confusions" in x
            else coin_matrices(x["accuracies"], classes)[:, None]
        )
        answers = Pool(params.confusion, members[..., x["order"]], x["model_weights"])
        shares = np.exp(x["model_weights"] @ safe_log(x["priors"]))[x["order"]]
        calibration |= {"shares": shares, "correlation": x["echo"], "pseudo_votes": even}
    elif rule == "hedged":
        by_subtype, shares = (x["kinds"], x["shares"]) if "kinds" in x else params
        within = shares[:, None] * x.get("meaning", np.eye(classes)) / params.prior
        correlation = x.get("echo", np.zeros(len(by_subtype)))
        answers = DiscountedMixture(params.confusion, by_subtype, within, correlation)
        calibration = {"vote_weight": 0.0, "shift": 0.0, "pseudo_votes": even} | calibration
    elif rule == "rated":
        x["correlation"] = x.get("echo", 0.0)
        answers = Raters(**{name: x[name] for name in Raters._fields if name in x})
        calibration["shares"] = even
    elif rule != "posterior":
        raise archive.newer(file, f"it predicts by the rule {rule!r}")
    arrays |= {f"calibration/{name}": np.asarray(value) for name, value in calibration.items()}
    header.setdefault("left_out", [])
    if stored := header.get("crowd"):  # a crowd that was not `exact` labelled by its own parts
        layout = None if header["exact"] else {x: stored[x] for x in Layout._fields[:3]}
        if (part := stored["tree"]["fields"]["answers"]).get("class", "").startswith(_POOLED):
            unused = part["fields"].pop("expected")["array"]  # it only served the fit
            for axes in ((layout and layout["axes"]) or {}).values():
                del axes[unused]
        header |= {"crowd": stored["tree"], "layout": layout, "exact": True}
        return
    crowd, leaves = as_crowd(params), list[Any]()
    crowd = crowd if answers is None else crowd._replace(answers=answers)
    header["crowd"] = encode_tree(crowd, leaves)
    header["layout"] = answers and Layout.declared(crowd)._asdict()
    arrays |= {f"crowd/{at}": np.asarray(leaf) for at, leaf in enumerate(leaves)}
