"""The model as a log-density in unconstrained coordinates, for NumPyro, BlackJAX and the like."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy.linalg import helmert

from jaxds.data import Annotations
from jaxds.model.likelihood import log_likelihood
from jaxds.model.params import Params, check_shape
from jaxds.solve.fixed_point import interior


class LogDensity:
    """The log-posterior of the parameters, up to a constant, with the true classes summed out.

    A position is one flat vector: K - 1 isometric log-ratios for the prior and for each confusion
    column. The density includes the Jacobian of that change of variables.

    Args:
        data: The labels.
        concentration: The Dirichlet prior's parameters, as `Params` whose fields broadcast to
            those of the model. By default all are 1, but 2 for a right answer, which favours
            the order of classes in which workers beat chance.
    """

    def __init__(self, data: Annotations, concentration: Params | None = None) -> None:
        classes = len(data.classes)
        self.data = data
        self.concentration = concentration or Params(1 + jnp.eye(classes), jnp.ones(classes))
        self._basis = np.asarray(helmert(classes))  # (K - 1, K), orthonormal rows that sum to 0

    def __call__(self, position: Array) -> Array:
        """The log-density, as BlackJAX takes it."""
        logs = self._logs(position)
        # The Jacobian, the product of all probabilities, cancels the Dirichlet's exponent of -1.
        prior = jax.tree.map(
            lambda a, x: jnp.sum(jnp.asarray(a, x.dtype) * x), self.concentration, logs
        )
        return log_likelihood(jax.tree.map(jnp.exp, logs), self.data) + sum(prior)

    def potential(self, position: Array) -> Array:
        """Minus the log-density, as NumPyro's `potential_fn` takes it."""
        return -self(position)

    def position(self, params: Params) -> Array:
        """The coordinates of an estimate, at which to start a sampler."""
        check_shape(params, *self.data.shape[1:])
        confusion, prior = interior(params)
        rows = jnp.vstack([prior, confusion.mT.reshape(-1, len(prior))])
        return (jnp.log(rows) @ self._basis.T.astype(rows.dtype)).ravel()

    def params(self, position: ArrayLike) -> Params:
        """The parameters at a position, or at each of an array of samples."""
        return jax.tree.map(jnp.exp, self._logs(jnp.asarray(position)))

    def _logs(self, position: Array) -> Params:
        _, workers, classes = self.data.shape
        batch = position.shape[:-1]
        rows = position.reshape(*batch, workers * classes + 1, classes - 1)
        rows = jax.nn.log_softmax(rows @ self._basis.astype(rows.dtype))
        return Params(
            rows[..., 1:, :].reshape(*batch, workers, classes, classes).mT, rows[..., 0, :]
        )
