"""Whether these labels can identify the model: the paper's conditions, measured on a fit.

One of them is scattering. Scale each row of the stacked confusion matrices to sum to 1, so that it
is a point in the simplex of classes. The matrices are sufficiently scattered if the hull of those
points holds the largest ball that the simplex holds. We measure the radius that it does hold.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import helmert
from scipy.spatial import ConvexHull, QhullError

from jaxds._numerics.backend import on_numpy
from jaxds.checks.dependence import MIN_SHARED, Dependence, dependent_pairs
from jaxds.checks.overlap import identifiability_warnings, worker_groups
from jaxds.data import Annotations, assignments, responses
from jaxds.errors import InputError, join
from jaxds.fitting.workflow import run
from jaxds.io.read import read
from jaxds.model.params import Params

EXACT_CLASSES = 5  # a hull's facets multiply with each further dimension
_ROUNDING = 1e-9

LABELS_A_CLASS = 5  # with fewer checked labels a class, a matrix is mostly its regulariser
ANCHOR_USES = 10  # an answer that was given less often may look pure by luck
ILL_CONDITIONED = 10.0  # SPA's bound on the error grows with the square of this
_SHOWN = 5


class Scattering(NamedTuple):
    """Bounds on the radius, where 1 is sufficiently scattered. They are equal where it is exact."""

    lower: float  # reaching 1 is sufficient
    upper: float  # reaching 1 is necessary

    @property
    def exact(self) -> bool:
        return self.upper - self.lower <= _ROUNDING

    @property
    def holds(self) -> bool | None:
        """Whether the condition holds, or None where the bounds leave it open."""
        if self.upper < 1 - _ROUNDING:
            return False
        return True if self.lower >= 1 - _ROUNDING else None


def scattering(confusion: np.ndarray) -> Scattering:
    """Measure the scattering of some workers' matrices, (workers, answer, truth)."""
    classes = confusion.shape[-1]
    points = _points(confusion)
    if classes < 2 or len(points) < classes:
        return Scattering(0.0, 0.0)
    # The ball touches each face of the simplex, so some point has to lie on each.
    upper = max(0.0, float(1 - classes * points.min(axis=0).max()))
    if classes == 2:
        return Scattering(upper, upper)
    if classes <= EXACT_CLASSES:
        radius = _hull_radius(points)
        return Scattering(radius, radius)
    return Scattering(min(_anchor_radius(points), upper), upper)


def split_scattering(confusion: np.ndarray) -> Scattering:
    """The lesser scattering of two disjoint halves of the crowd, as the paper's theorem asks.

    The halves take turns to pick the best worker left for each class. Another split may be better.
    """
    workers, _, classes = confusion.shape
    purity = (confusion / np.maximum(confusion.sum(axis=2, keepdims=True), _ROUNDING)).max(axis=1)
    half = np.full(workers, -1)
    for turn in range(min(workers, 2 * classes)):
        half[np.where(half < 0, purity[:, turn // 2], -1).argmax()] = turn % 2
    half[half < 0] = np.arange(np.count_nonzero(half < 0)) % 2
    halves = (scattering(confusion[half == side]) for side in (0, 1))
    return Scattering(*map(min, *halves))


def _points(confusion: np.ndarray) -> np.ndarray:
    rows = confusion.reshape(-1, confusion.shape[-1])
    rows = rows[rows.sum(axis=1) > _ROUNDING]
    return rows / rows.sum(axis=1, keepdims=True)


def _inradius(classes: int) -> float:
    return (classes * (classes - 1)) ** -0.5


def _hull_radius(points: np.ndarray) -> float:
    """From the simplex's centre to the nearest facet. Helmert's rows span the simplex's plane."""
    classes = points.shape[1]
    try:
        offsets = ConvexHull(points @ helmert(classes).T).equations[:, -1]
    except QhullError:  # the points are flat
        return 0.0
    return max(0.0, float(-offsets.max() / _inradius(classes)))


def _anchor_radius(points: np.ndarray) -> float:
    """The same for the hull of each class's purest point alone, whose facets are its inverse."""
    classes = points.shape[1]
    corners = points[points.argmax(axis=0)]
    if np.linalg.matrix_rank(corners) < classes:
        return 0.0
    facets = np.linalg.inv(corners)
    distances = facets.mean(axis=0) / np.linalg.norm(facets - facets.mean(axis=0), axis=0)
    return max(0.0, float(distances.min() / _inradius(classes)))


class Anchor(NamedTuple):
    """The answer that best gives a class away."""

    worker: Hashable
    answer: Hashable
    epsilon: float  # the Euclidean distance of P(truth | that answer) from certainty
    uses: int


class DependentPair(NamedTuple):
    """Two workers who agree more than the model allows."""

    first: Hashable
    second: Hashable
    shared: int
    agreement: float
    expected: float


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """What `diagnose` found, under the user's names. `print` it for the same in words."""

    data: Annotations
    groups: list[list[Hashable]]  # workers linked by shared tasks, the largest group first
    little_overlap: list[Hashable]
    anchors: dict[Hashable, Anchor | None]  # by class
    condition: np.ndarray  # (workers,) of each confusion matrix; infinite where it is singular
    scattering: Scattering  # in the largest group
    dependent: list[DependentPair]  # the largest gap first
    tested_pairs: int
    effective_workers: float
    warnings: list[str]

    def __repr__(self) -> str:
        sections = _overlap, _anchors, _conditioning, _scattering, _dependence
        parts = ("\n  ".join(section(self)) for section in sections)
        return "\n\n".join([self.data.describe(), *parts])


@on_numpy()
def diagnose(data: Any, params: Params | None = None) -> Diagnosis:
    """Check what the model needs of the labels. It uses no truth.

    Args:
        data: What `jaxds.read` returns or accepts.
        params: The matrices whose anchors, conditioning and scattering are measured. By default
            EM fits them, with one label a task from each group of copies, so that no copy
            looks like an anchor.
    """
    data = read(data)
    _, workers, classes = data.shape
    dependence = dependent_pairs(data)
    if params is None:
        params = _fit_independent(data, dependence)
    confusion, prior = (np.asarray(x, float) for x in params)
    if (confusion.shape, prior.shape) != ((workers, classes, classes), (classes,)):
        raise InputError(f"the parameters are not those of {workers} workers and {classes} classes")

    uses = _checked_uses(data)
    group, checked = worker_groups(data)
    answered = data.load > 0
    groups = sorted(_members(group, answered), key=len, reverse=True)
    thin = ~checked | (uses.sum(axis=1) < LABELS_A_CLASS * classes)
    uses[~checked] = 0
    largest = groups[0][~thin[groups[0]]]
    telling = confusion * (uses >= ANCHOR_USES)[..., None]
    return Diagnosis(
        data=data,
        groups=[_names(data, members) for members in groups],
        little_overlap=_names(data, np.flatnonzero(thin)),
        anchors=dict(zip(data.classes, _best_anchors(data, telling * prior, uses), strict=True)),
        condition=np.linalg.cond(confusion),
        scattering=split_scattering(telling[largest]),
        dependent=[
            DependentPair(data.workers[a], data.workers[b], *figures)
            for a, b, *figures in zip(*(column.tolist() for column in dependence[:5]), strict=True)
        ],
        tested_pairs=dependence.tested,
        effective_workers=dependence.effective_workers,
        warnings=list(identifiability_warnings(data)),
    )


def _fit_independent(data: Annotations, dependence: Dependence) -> Params:
    if dependence.groups:
        data = replace(data, share=dependence.independent.astype(float))
    # One pseudo-label keeps the fit defined, and draws no anchor far from its corner.
    return run(data, "em", smoothing=1.0, tol=1e-6).params


def _checked_uses(data: Annotations) -> np.ndarray:
    """How often each worker gave each answer on a task that another also answered."""
    tasks, workers, classes = data.shape
    shared = np.bincount(np.unique(assignments(data)) // workers, minlength=tasks) > 1
    given = np.asarray(responses(data))[shared[data.task]]
    return np.bincount(given, minlength=workers * classes).reshape(workers, classes)


def _members(group: np.ndarray, kept: np.ndarray) -> list[np.ndarray]:
    order = np.flatnonzero(kept)[np.argsort(group[kept], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(group[order])) + 1)


def _best_anchors(data: Annotations, joint: np.ndarray, uses: np.ndarray) -> list[Anchor | None]:
    """For each class, the nearest to its corner of the answers that make it the most probable."""
    workers, answers = np.nonzero(joint.sum(axis=2) > 0)
    rows = joint[workers, answers]
    class_given_answer = rows / rows.sum(axis=1, keepdims=True)
    pointed = class_given_answer.argmax(axis=1)
    epsilon = np.linalg.norm(class_given_answer - np.eye(len(data.classes))[pointed], axis=1)
    anchors: list[Anchor | None] = [None] * len(data.classes)
    for row in np.argsort(-epsilon):
        m, j = workers[row], answers[row]
        anchor = Anchor(data.workers[m], data.classes[j], float(epsilon[row]), int(uses[m, j]))
        anchors[pointed[row]] = anchor
    return anchors


def _names(data: Annotations, positions: Iterable[int]) -> list[Hashable]:
    return [data.workers[position] for position in positions]


def _some(names: Sequence[object]) -> str:
    return join(list(map(repr, names[:_SHOWN])), len(names))


def _among(names: Sequence[object], workers: int) -> str:
    return f"{len(names):,} of {workers:,} workers, {_some(names)}" if names else "none"


def _overlap(diagnosis: Diagnosis) -> list[str]:
    lines = ["Overlap", *diagnosis.warnings]
    if len(diagnosis.groups) == 1:
        lines.append("all workers form one group, linked by shared tasks")
    else:
        lines += [
            f"a group of {len(group):,}: {_some(group)}" for group in diagnosis.groups[:_SHOWN]
        ]
    thin, least = diagnosis.little_overlap, LABELS_A_CLASS * len(diagnosis.data.classes)
    what = f"under {least} labels on shared tasks, or no third worker's check"
    return [*lines, f"too little overlap ({what}): {_among(thin, len(diagnosis.data.workers))}"]


def _anchors(diagnosis: Diagnosis) -> list[str]:
    lines = ["Anchors (epsilon is 0 where an answer gives the class away)"]
    for name, anchor in diagnosis.anchors.items():
        lines.append(
            f"class {name!r}: none, as no answer with {ANCHOR_USES} checked uses points to it"
            if anchor is None
            else f"class {name!r}: worker {anchor.worker!r} answering {anchor.answer!r}, "
            f"epsilon {anchor.epsilon:.3f} ({anchor.uses:,} times)"
        )
    return lines


def _conditioning(diagnosis: Diagnosis) -> list[str]:
    worst = np.argsort(-diagnosis.condition, kind="stable")
    poor = _names(diagnosis.data, worst[diagnosis.condition[worst] > ILL_CONDITIONED])
    return [
        "Conditioning of the confusion matrices (1 is the best)",
        f"least {diagnosis.condition.min():.3g}, median {np.median(diagnosis.condition):.3g}",
        f"above {ILL_CONDITIONED:g}, so that some classes are hardly told apart: "
        + _among(poor, len(worst)),
    ]


def _scattering(diagnosis: Diagnosis) -> list[str]:
    lower, upper = diagnosis.scattering
    reach = (
        f"{lower:.2f} (exact for the estimated matrices and this split)"
        if diagnosis.scattering.exact
        else f"at least {lower:.2f} (a sufficient check) and at most {upper:.2f} (a necessary one)"
    )
    verdict = {
        True: "the condition holds: the pairs alone fix the model",
        None: "the bounds leave the condition open",
        False: "the further below 1, the more a pairwise fit owes to its regulariser",
    }
    return [
        "Scattering (1 is sufficiently scattered; estimates stay below it)",
        f"two halves of the largest group each reach {reach}",
        verdict[diagnosis.scattering.holds],
    ]


def _dependence(diagnosis: Diagnosis) -> list[str]:
    pairs, workers = diagnosis.dependent, sum(map(len, diagnosis.groups))
    if not diagnosis.tested_pairs:
        return ["Independence", f"not tested: no two workers share {MIN_SHARED} tasks"]
    return [
        "Independence",
        f"pairs that agree more than the model allows: {len(pairs):,} of the "
        f"{diagnosis.tested_pairs:,} that share {MIN_SHARED} tasks or more",
        *(
            f"{pair.first!r} and {pair.second!r} agree on {pair.agreement:.0%} of "
            f"{pair.shared:,} tasks, where {pair.expected:.0%} is expected"
            for pair in pairs[: 4 * _SHOWN]
        ),
        f"effective number of independent workers: {diagnosis.effective_workers:,.1f} "
        f"of {workers:,} at most",
        "a mistake that all workers share would not show here: labels alone cannot reveal it, "
        "only known answers can (jaxds fit --gold)",
    ]
