"""The model as a log-density in unconstrained coordinates, for NumPyro, BlackJAX and the like."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy.linalg import helmert

from jaxds.data import Annotations
from jaxds.estimators.crowd import with_shares
from jaxds.model.crowd import Crowd, flatten
from jaxds.model.likelihood import log_likelihood
from jaxds.model.params import Params, check_shape
from jaxds.solve.fixed_point import interior


class LogDensity:
    """The log-posterior of the parameters, up to a constant, with the true classes summed out.

    A position is one flat vector. That of a crowd holds its parameters, whose prior is its parts'.
    That of `Params` holds K - 1 isometric log-ratios for the prior and for each confusion column,
    and the density includes the Jacobian of that change of variables.

    Args:
        data: The labels.
        concentration: For `Params`, the Dirichlet prior's parameters, as `Params` whose fields
            broadcast to those of the model. By default all are 1, but 2 for a right answer, which
            favours the order of classes in which workers beat chance.
        crowd: A model in place of `Params`. It may also be the second argument.
    """

    def __init__(
        self, data: Annotations, concentration: Any = None, *, crowd: Crowd | None = None
    ) -> None:
        if isinstance(concentration, Crowd):
            concentration, crowd = None, concentration
        classes = len(data.classes)
        self.data = data
        self.concentration = concentration or Params(1 + jnp.eye(classes), jnp.ones(classes))
        self._basis = np.asarray(helmert(classes))  # (K - 1, K), orthonormal rows that sum to 0
        self._flat = crowd and flatten(with_shares(crowd, data))

    def __call__(self, position: Array) -> Array:
        """The log-density, as BlackJAX takes it."""
        if self._flat is not None:
            crowd = self._flat.at(position)
            return log_likelihood(crowd, self.data) + crowd.log_prior()
        logs = self._logs(position)
        # The Jacobian, the product of all probabilities, cancels the Dirichlet's exponent of -1.
        prior = jax.tree.map(
            lambda a, x: jnp.sum(jnp.asarray(a, x.dtype) * x), self.concentration, logs
        )
        return log_likelihood(jax.tree.map(jnp.exp, logs), self.data) + sum(prior)

    def potential(self, position: Array) -> Array:
        """Minus the log-density, as NumPyro's `potential_fn` takes it."""
        return -self(position)

    def position(self, params: Any) -> Array:
        """The coordinates of an estimate, at which to start a sampler."""
        if self._flat is not None:
            return self._flat.vector_of(with_shares(params, self.data))
        check_shape(params, *self.data.shape[1:])
        confusion, prior = interior(params)
        rows = jnp.vstack([prior, confusion.mT.reshape(-1, len(prior))])
        return (jnp.log(rows) @ self._basis.T.astype(rows.dtype)).ravel()

    def params(self, position: ArrayLike) -> Any:
        """The parameters at a position, or at each of an array of samples."""
        if self._flat is not None:
            return self._flat.at(jnp.asarray(position))
        return jax.tree.map(jnp.exp, self._logs(jnp.asarray(position)))

    def _logs(self, position: Array) -> Params:
        _, workers, classes = self.data.shape
        batch = position.shape[:-1]
        rows = position.reshape(*batch, workers * classes + 1, classes - 1)
        rows = jax.nn.log_softmax(rows @ self._basis.astype(rows.dtype))
        return Params(
            rows[..., 1:, :].reshape(*batch, workers, classes, classes).mT, rows[..., 0, :]
        )
