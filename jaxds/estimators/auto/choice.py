"""The model that `auto` chose."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxds.estimators.ebcc import merge_kinds
from jaxds.estimators.gold import reorder
from jaxds.estimators.recipes import Weights
from jaxds.model import Params
from jaxds.rules import Rule


class Choice(NamedTuple):
    name: str
    model: Params  # of the classes, or of kinds of tasks if there is a `meaning`
    refit: Callable[[Weights, Weights], Params]  # the model under weights of labels and tasks
    meaning: np.ndarray | None = None  # (kinds, classes)

    def assemble(self, discounts: dict[str, Any], hedges: dict[str, Any]) -> tuple[Params, Rule]:
        """The confusion matrices, and the rule with these arrays for the workers and for all."""
        own = {name: x for name, x in discounts.items() if x is not None}
        order = hedges["order"]
        if self.meaning is None:
            return reorder(self.model, order), Rule("hedged", own, hedges)
        own["kinds"] = self.model.confusion
        shared = {**hedges, "shares": self.model.prior, "meaning": self.meaning[:, order]}
        return merge_kinds(self.model, shared["meaning"]), Rule("hedged", own, shared)
