"""Variances gᵀ H⁻¹ g of many quantities, from a few solves with an information matrix H.

One solve serves several quantities: their gradients g are added, with alternating signs and scaled
to about one standard error each, and each reads its own part of the solution. That neglects their
small correlations, and nothing where there are as many probes as quantities.
"""

from collections.abc import Callable

import numpy as np

_PROBES, _LEAST_PROBES = 32, 4
_FLOATS = 2**22  # for all probes in one step of the solver
_TOL, _MAX_STEPS = 0.02, 300  # that residual changes a typical interval's width by under 1%


def deal(size: np.ndarray, floats: int) -> np.ndarray:
    """(quantities, probes), dealt by the rank of `size`. A probe takes `floats` in the solver."""
    probes = min(int(np.clip(_FLOATS // floats, _LEAST_PROBES, _PROBES)), len(size))
    turn, probe = np.divmod(np.argsort(np.argsort(-size.round(9))), probes)
    return np.eye(probes)[probe] * ((-1.0) ** turn * np.sqrt(size))[:, None]


def readers(probes: np.ndarray) -> np.ndarray:
    """The weights with which each quantity reads its part of the solutions."""
    return probes / (probes**2).sum(axis=1, keepdims=True)


def conjugate_gradients(
    matvec: Callable[[np.ndarray], np.ndarray], residual: np.ndarray, diagonal: np.ndarray
) -> np.ndarray:
    """SciPy's solver takes one right-hand side at a time. This takes all, along the last axis."""

    tiny = np.finfo(residual.dtype).tiny ** 0.5

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("rkp,rkp->p", a, b) + tiny

    solution, direction = np.zeros_like(residual), residual / diagonal
    size = first = dot(residual, direction)
    for _ in range(_MAX_STEPS):
        if not (going := size > _TOL**2 * first + tiny).any():
            break
        image = matvec(direction)
        if ((curvature := dot(direction, image)) <= 0)[going].any():
            break  # a fit that was cut short is at no maximum, and further steps would be noise
        step = size / curvature * going
        solution += step * direction
        residual = residual - step * image
        previous, size = size, dot(residual, scaled := residual / diagonal)
        direction = scaled + size / previous * direction
    return solution
