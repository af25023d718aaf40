"""How widely a crowd's answers are scattered, which decides whether the pairs fix the model.

Scale each row of the stacked confusion matrices to sum to 1, so that it is a point in the simplex
of classes. The matrices are sufficiently scattered if the hull of those points holds the largest
ball that the simplex holds. The measure here is the radius that it does hold, as a share of that.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert
from scipy.spatial import ConvexHull, QhullError

EXACT_CLASSES = 5  # a hull's facets multiply with each further dimension
_ROUNDING = 1e-9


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
