"""The model that `auto` chose."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxds.estimators.ebcc import merge_subtypes
from jaxds.estimators.gold import reorder
from jaxds.model.params import Params
from jaxds.model.rules import Rule
from jaxds.model.weights import Weights


class Choice(NamedTuple):
    name: str
    model: Params  # of the classes, or of subtypes of tasks if there is a `subtype_classes`
    refit: Callable[[Weights, Weights], Params]  # the model under weights of labels and tasks
    subtype_classes: np.ndarray | None = None  # (subtypes, classes)

    def assemble(self, discounts: dict[str, Any], hedges: dict[str, Any]) -> tuple[Params, Rule]:
        """The confusion matrices, and the rule with these arrays for the workers and for all."""
        own = {name: x for name, x in discounts.items() if x is not None}
        order = hedges["order"]
        if self.subtype_classes is None:
            return reorder(self.model, order), Rule("hedged", own, hedges)
        own["subtype_confusion"] = self.model.confusion
        shared = {
            **hedges,
            "subtype_prior": self.model.prior,
            "subtype_classes": self.subtype_classes[:, order],
        }
        return merge_subtypes(self.model, shared["subtype_classes"]), Rule("hedged", own, shared)
