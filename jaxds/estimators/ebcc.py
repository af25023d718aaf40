"""EBCC (Li, Rubinstein and Cohn, ICML 2019): each class is a mixture of subtypes of tasks.

Workers answer independently given the subtype, so their errors may be correlated given the class.
With τ the shares of the classes, π_k those of class k's subtypes, and v_ms worker m's answers in
subtype s, all with Dirichlet priors, mean-field variational Bayes repeats

    ρ_n[s] ∝ exp(E log τ[class of s] + E log π[s] + Σ_m E log v_ms[answer of m])

and counts tasks and answers against ρ. The subtypes of all classes are numbered class by class.
"""

from typing import NamedTuple

import numpy as np

from jaxds._numerics.arrays import safe_log
from jaxds._numerics.backend import Array, jit, repeat, special, xp
from jaxds.data import Annotations, responses
from jaxds.errors import require_memory
from jaxds.estimators.calibration import Estimate
from jaxds.kernels.expectation import Tiles, expectation, is_large, tile
from jaxds.model.likelihood import infer, sum_by_task, tally
from jaxds.model.params import Params, Weights, normalise
from jaxds.model.votes import vote
from jaxds.parts.common import declare
from jaxds.parts.matrices import as_crowd
from jaxds.solve.loop import MAX_STEPS

SUBTYPES = 10
RESTARTS = 10  # the authors take 40
ROUND = 50  # steps between two tests of convergence
# Steps after which only the best restart goes on. Subtypes merge more slowly the more labels there
# are, so finishing all restarts would take more than linear time.
TRIAL = 400
_ALPHA = 0.1  # the Dirichlet prior of a class's subtypes, in all
_LEAST = 1e-3  # tasks of a class that nobody names


class Subtypes(NamedTuple):
    """A fit, as the answers and tasks counted against the subtypes."""

    counts: Params  # (workers, answer, subtypes) and (subtypes,)
    pseudo: Array  # (answer, subtypes) every worker's Dirichlet prior
    class_pseudo: Array  # (classes,) the Dirichlet prior of the classes

    @property
    def subtype_classes(self) -> Array:
        """(subtypes, classes): 1 where the subtype is of that class."""
        classes = len(self.class_pseudo)
        return xp.repeat(xp.eye(classes), len(self.counts.prior) // classes, axis=0)

    @property
    def model(self) -> Params:
        """The posterior means, with the subtypes in place of the classes."""
        return normalise(Params(self.counts.confusion + self.pseudo, self.counts.prior + _LEAST))


class _Run(NamedTuple):
    fit: Subtypes
    bound: float = -np.inf
    converged: bool = False
    steps: int = 0


@declare(per_worker="matrices by_subtype")
class Mixture(NamedTuple):
    """The fit as a part of a crowd. Answers are independent only given the task's subtype."""

    matrices: Array  # (workers, answer, truth) with the subtypes merged
    by_subtype: Array  # (workers, answer, subtypes)
    within: Array  # (subtypes, truth) each subtype's share of each class

    def confusion(self) -> Array:
        return self.matrices

    def task_log_prob(self, data: Annotations, weights: Weights = None) -> Array:
        shares, total = infer(None, sum_by_task(safe_log(self.by_subtype), data, weights))
        return safe_log(shares @ self.within) + total[:, None]


def run_ebcc(
    data: Annotations, *, seed: int = 0, tol: float = 1e-3, max_steps: int = MAX_STEPS
) -> Estimate:
    tasks, workers, classes = data.shape
    needed = 8 * SUBTYPES * classes * (12 * workers * classes + len(data) + 3 * tasks)
    require_memory(
        needed,
        f"EBCC's {SUBTYPES * classes:,} subtypes",
        "The method bwa (--method bwa) needs far less.",
    )
    tiles, shares = tile(data), vote(data)

    def run_on(run: _Run, most: int) -> _Run:
        while not run.converged and run.steps < most:
            steps = min(ROUND, most - run.steps)
            fit, bound, change = advance(data, tiles, run.fit, steps=steps)
            run = _Run(fit, float(bound), bool(change <= tol), run.steps + steps)
        return run

    splits = (draw(data, SUBTYPES, int(seed) * RESTARTS + x) for x in range(RESTARTS))
    starts = (_Run(start_subtypes(data, shares, split)) for split in splits)
    trials = (run_on(start, min(TRIAL, max_steps)) for start in starts)
    fit, _, converged, steps = run_on(max(trials, key=lambda run: run.bound), max_steps)
    logs, shares = _expected_logs(fit)
    joint = fit.model.prior[:, None] * fit.subtype_classes
    merged = normalise(Params(fit.model.confusion @ joint, joint.sum(axis=0)))
    within = shares[:, None] * fit.subtype_classes / merged.prior
    crowd = as_crowd(merged)._replace(answers=Mixture(merged.confusion, xp.exp(logs), within))
    return Estimate(crowd, converged=converged, steps=steps)


def draw(data: Annotations, subtypes: int, seed: int) -> np.ndarray:
    """A point of the simplex for each task, uniform but a function of the task's answers alone.

    An answer is known by how often its worker gave it, so no name or order changes the draw.
    """
    response = np.asarray(responses(data))
    high, low = divmod(int(seed), 2**32)
    marks = _scramble(np.bincount(response).astype(np.uint64) + np.uint64(low << 32 | high))
    keys = np.zeros(len(data.tasks), np.uint64)
    np.add.at(keys, np.asarray(data.task), marks[response])
    bits = _scramble(keys[:, None] + _scramble(np.arange(1, subtypes + 1, dtype=np.uint64)))
    waits = -np.log(((bits >> np.uint64(12)) + 0.5) / 2**52)
    return waits / waits.sum(axis=1, keepdims=True)


def _scramble(x: np.ndarray) -> np.ndarray:
    """The mixing function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return x


@jit
def start_subtypes(data: Annotations, beliefs: Array, split: Array | np.ndarray) -> Subtypes:
    """Split each task's beliefs among the subtypes.

    The prior has 1 pseudo-label on each answer, and 3 more on the subtype's own class.
    """
    subtypes = (beliefs[:, :, None] * split[:, None, :]).reshape(len(beliefs), -1)
    pseudo = xp.repeat(1 + 3 * xp.eye(len(data.classes)), split.shape[1], axis=1)
    counts = Params(tally(data, subtypes), subtypes.sum(axis=0))
    return Subtypes(counts, pseudo, beliefs.sum(axis=0) + _LEAST)


@jit(when=is_large, static=("steps",))
def advance(
    data: Annotations, tiles: Tiles, fit: Subtypes, steps: int
) -> tuple[Subtypes, Array, Array]:
    """Take some steps. Also the bound on the evidence, and the last change of a probability."""
    expect = expectation(data, tiles, None, None, fit.class_pseudo.dtype)

    def step(state: tuple[Subtypes, Subtypes, Array]) -> tuple[Subtypes, Subtypes, Array]:
        fit = state[0]
        value, counts = expect(*_expected_logs(fit))
        return fit._replace(counts=counts), fit, value

    fit, before, value = repeat(step, (fit, fit, fit.class_pseudo[0]), steps)
    change = xp.abs(fit.model.confusion - before.model.confusion).max()
    return fit, value - sum(_divergence(*pair) for pair in _dirichlets(before)), change


def _dirichlets(fit: Subtypes) -> list[tuple[Array, Array]]:
    """The posterior and the prior of the answers, the subtypes and the classes, along axis -2."""
    tasks = fit.counts.prior.reshape(len(fit.class_pseudo), -1).T
    alpha, class_pseudo = xp.full_like(tasks, _ALPHA / len(tasks)), fit.class_pseudo[:, None]
    return [
        (fit.counts.confusion + fit.pseudo, fit.pseudo),
        (tasks + alpha, alpha),
        (tasks.sum(axis=0)[:, None] + class_pseudo, class_pseudo),
    ]


def _expected_logs(fit: Subtypes) -> tuple[Array, Array]:
    """The expected logarithms of the answers' probabilities, and the subtypes' geometric means."""
    answers, subtypes, classes = (_expected_log(posterior) for posterior, _ in _dirichlets(fit))
    return answers, (xp.exp(classes) * xp.exp(subtypes.T)).ravel()


def _expected_log(counts: Array) -> Array:
    return special.digamma(counts) - special.digamma(counts.sum(axis=-2, keepdims=True))


def _divergence(posterior: Array, prior: Array) -> Array:
    """The KL divergences between Dirichlet distributions, summed."""
    log_beta = [
        special.gammaln(x).sum(axis=-2) - special.gammaln(x.sum(axis=-2))
        for x in (prior, posterior)
    ]
    slope = (posterior - prior) * _expected_log(posterior)
    return xp.sum(log_beta[0] - log_beta[1]) + slope.sum()
