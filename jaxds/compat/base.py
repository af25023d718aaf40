"""What the stand-ins share: methods that fit and return a result, and the rounds of a fit."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from jaxds._numerics.backend import on_numpy_alone

State = TypeVar("State")


class Returns:
    """A method that takes the arguments of its class's `fit`, fits, and returns an attribute."""

    def __init__(self, attribute: str) -> None:
        self.attribute = attribute

    def __get__(self, model: Any, owner: Any) -> Callable[..., Any]:
        @wraps(owner.fit, assigned=())
        def fit_predict(model: Aggregator, data: Any, *args: Any, **kwargs: Any) -> Any:
            return owner.fit(model, data, *args, **kwargs)._result(self.attribute, data)

        fit_predict.__doc__ = f"Fit, and return `{self.attribute}`."
        return fit_predict if model is None else fit_predict.__get__(model)


class Aggregator:
    """A subclass has `fit`, which sets attributes whose names end in an underscore."""

    fit_predict = Returns("labels_")

    def __init_subclass__(cls: Any) -> None:
        """Every fit runs in NumPy, in float64, as crowd-kit's does."""
        if "fit" in vars(cls):
            cls.fit = on_numpy_alone()(cls.fit)

    def _result(self, attribute: str, data: Any) -> Any:
        return getattr(self, attribute)


class Iterative(Aggregator):
    """A fit of at most `n_iter` rounds, each of which adds to `loss_history_`."""

    n_iter: int
    tol: float

    def _iterate(self, step: Callable[[State], tuple[State, float]], state: State) -> State:
        self.loss_history_: list[float] = []
        while len(self.loss_history_) < self.n_iter and not self._converged(self.loss_history_):
            state, loss = step(state)
            self.loss_history_.append(float(loss))
        return state

    def _converged(self, losses: list[float]) -> bool:
        """For a loss that is the size of a round's change."""
        return bool(losses) and losses[-1] < self.tol


class EM(Iterative):
    """What crowd-kit calls the loss of these is an objective, which should rise."""

    fit_predict_proba = Returns("probas_")

    def _converged(self, losses: list[float]) -> bool:
        return len(losses) > 1 and losses[-1] - losses[-2] < self.tol
