"""The models that `auto` pools. Each is fitted to a `Source`, whose weights may be traced."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from jaxds._numerics.arrays import row_sums
from jaxds._numerics.backend import Array, ArrayLike, jit, xp
from jaxds.data import Annotations
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.history import WorkerHistory
from jaxds.estimators.kl import fit_kl
from jaxds.estimators.one_coin import run_one_coin
from jaxds.estimators.ordinal import run_ordinal
from jaxds.estimators.recipes import from_solution
from jaxds.estimators.source import InMemory, Source
from jaxds.estimators.spa import spa
from jaxds.model.blocks import sum_blocks
from jaxds.model.likelihood import posterior, tally
from jaxds.model.params import Params
from jaxds.model.votes import count_votes, tally_votes, vote_params
from jaxds.model.weights import weigh
from jaxds.moments.cells import count_pairs

# The share of EM's pseudo-labels that follows the vote. The others know the class or guess.
FROM_VOTE = 1 / 3
_CROWD_LABELS = 4.0  # that draw a worker's accuracy and habits toward the crowd's
# Cells times classes up to which the pairwise fit is worth its time: as a start, and as a model.
_START_WORK, _MODEL_WORK = 3_000_000, 60_000_000
_COIN_LABELS = 64.0  # one-coin stands in where fits mislead, so it stays close to the vote
_MAJORITY = 8  # raised to this power, a task's vote shares all but pick the winner
_START_TOL = 1e-4


@dataclass(frozen=True, eq=False)
class Models:
    """What the fits share. Classes are in the crowd's order."""

    prior: Any
    tol: float
    max_steps: int
    history: WorkerHistory | None = None
    smoothing: float | None = None  # if the user gave one
    # The models with full matrices also need these `Params`.
    pairwise: Any = None  # the KL fit to the sample
    start: Any = None  # of EM
    pseudo: Any = None  # EM's pseudo-labels

    def fit(self, name: str, source: Source) -> Estimate:
        """Fit one of the models in `notes.auto.MODELS`."""
        found = self._fit(name, source)
        if self.history is None or name == "em":  # EM has it among its pseudo-labels
            return found
        return found._replace(params=self.history.blended_with(found.params))

    def _fit(self, name: str, source: Source) -> Estimate:
        settings: dict[str, Any] = {
            "prior": self.prior,
            "tol": self.tol,
            "max_steps": self.max_steps,
        }
        if name == "em":
            found = source.fit_em(self.start, target=self.pseudo, smoothing=1.0, **settings)
            return from_solution(found)
        if name == "rules":  # no weight of a label or task changes how often a rule fires
            return Estimate(self.start)
        if name == "kl":
            if self.prior is None:  # the classes keep the shares that the majority gives them
                settings["prior"] = vote_params(source.votes(sharpness=_MAJORITY)).prior
            return from_solution(fit_kl(source.moments, self.pairwise, **settings))
        if name == "spa":
            params = spa(source.moments)
            return Estimate(params if self.prior is None else params._replace(prior=self.prior))
        # These have few parameters, so the sample of a streamed job is enough for them.
        labels = source.sample
        run = run_ordinal if name == "ordinal" else partial(run_one_coin, smoothing=_COIN_LABELS)
        settings |= {} if self.smoothing is None else {"smoothing": self.smoothing}
        return run(labels.data, labels.weights, labels.task_weights, **settings)


def pairwise_start(whole: InMemory, part: InMemory) -> Params:
    """MultiSPA and the KL fit on a part of the labels, or the vote where its pairs are too many."""
    if _work(part.data, 1) > _START_WORK:
        return vote_params(whole.votes(sharpness=1))
    return fit_kl(part.moments, spa(part.moments), tol=_START_TOL).params


def pairs_are_affordable(source: Source) -> bool:
    """Whether the pairwise models can be fitted to all labels."""
    data = source.sample.data
    return _work(data, source.labels / len(data)) <= _MODEL_WORK


def _work(data: Annotations, scale: float) -> float:
    """At most so many cells times classes, in `scale` times these labels."""
    _, workers, classes = data.shape
    return classes * min(scale * count_pairs(data), (workers * classes) ** 2 / 2)


@jit
def shrinkage_target(data: Annotations, start: Params, weights: ArrayLike | None) -> Params:
    """What a worker with few labels is taken to be.

    Part is its matrix against the vote. The rest is a worker who either knows the class or
    answers by habit, which takes only its accuracy and the frequencies of its answers. A task
    that nobody else answered says nothing of accuracy, and is left out.
    """
    classes = len(data.classes)

    def count(data: Annotations, weights: ArrayLike | None) -> tuple[Array, Params]:
        depth = row_sums(count_votes(data, None, start.prior.dtype))
        checked = (depth > (1.5 if data.task_evidence is None else 0.5)) * 1.0
        beliefs = weigh(posterior(start, data, weights), checked, "task")
        return tally(data, beliefs, weights), tally_votes(data, weights, checked)

    counts, votes = sum_blocks(count, data, weights)
    # With no overlap at all, the crowd is taken to lie halfway between guessing and knowing.
    crowd = counts.sum(axis=0) + (xp.eye(classes) + 1 / classes) / (2 * classes)
    counts += _CROWD_LABELS * crowd / crowd.sum()
    size = counts.sum(axis=(1, 2), keepdims=True)
    accuracy = counts.trace(axis1=1, axis2=2)[:, None, None] / size
    knows = xp.clip((classes * accuracy - 1) / max(classes - 1, 1), 0, 1)
    simple = knows * xp.eye(classes) + (1 - knows) * counts.sum(axis=2, keepdims=True) / size
    voted = vote_params(votes).confusion
    return Params(FROM_VOTE * voted + (1 - FROM_VOTE) * simple, start.prior)
