"""A fitted model apart from its labels, and labelling further tasks with it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from jaxds._numerics.backend import Shell
from jaxds.data import Annotations, Names, repeat_rule, votes_given
from jaxds.errors import InputError, count, listing
from jaxds.estimators.calibration import PER_WORKER, Calibration, probabilities, untempered
from jaxds.estimators.task_prior import Classifier
from jaxds.fitting.acceptance import describe_acceptance
from jaxds.fitting.earlier_formats import Raters
from jaxds.fitting.layout import UNKNOWN_AXES, Layout, rows_or_typical
from jaxds.fitting.leaving_out import without_banned
from jaxds.fitting.methods import METHODS, Method
from jaxds.fitting.record import Past, TrackRecord
from jaxds.fitting.result import Fit
from jaxds.fitting.running import count_ties, describe_counting
from jaxds.fitting.task_evidence import with_saved_evidence
from jaxds.io.read import inherited_repeats, match_names, read, read_unrounded
from jaxds.io.read.classes import OutsideClasses
from jaxds.io.read.ratings import as_numbers, as_numeric, without_outliers
from jaxds.model.crowd import Crowd, is_dawid_skene
from jaxds.model.params import Params
from jaxds.parts.gaussian import Gaussian
from jaxds.parts.matrices import as_crowd

_FLOOR = 1e-3  # keeps a column defined when all its answers were of classes that are dropped


class MissingCrowd(NamedTuple):
    """What a file holds of a crowd whose code this program lacks."""

    tree: dict[str, Any]
    arrays: list[np.ndarray]
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel(Shell):
    """A crowd and its calibration under the users' names. It holds no task and no answer."""

    workers: Names
    classes: Names
    crowd: Crowd | None  # parameters of tasks are kept only as their mean
    calibration: Calibration
    params: Params  # those of the result, which a crowd without matrices cannot give again
    layout: Layout | None  # None if the crowd is no more than its matrices and shares
    labels: np.ndarray  # (workers,) how many labels each gave
    method: str
    options: dict[str, Any]  # a record of the fit, as plain values
    repeats: str
    converged: bool
    exact: bool  # whether it gives the probabilities that the method gave
    record: TrackRecord  # for `history=`
    classifier: Classifier | None = None  # from `features=` or `task_prior=`
    left_out: Names = ()  # workers whom the fit left out, as predictions and later fits then do
    missing: MissingCrowd | None = None  # in place of the crowd

    @classmethod
    def of(cls, result: Fit, labels: np.ndarray | None = None) -> Self:
        """The part of a result that can label further tasks.

        `labels` has each worker's number of them, if the fit had more than its result holds.
        """
        data, crowd, layout = result.data.in_numpy(), result.crowd, None
        if (
            hasattr(crowd.answers, "task_log_prob")
            or not is_dawid_skene(crowd, data)
            or result.assumes_shares
        ):
            layout, crowd = Layout.of(crowd, data)
        if result.is_latent:  # no answer was right or wrong, so there is nothing to record
            labels, nothing = votes_given(data), np.zeros((len(data.tasks), len(data.classes)))
            record = TrackRecord.of(data, nothing, result.flags)
        elif labels is None:
            beliefs = untempered(result.probabilities, data, result.calibration)
            labels, record = votes_given(data), TrackRecord.of(data, beliefs, result.flags)
        else:
            record = TrackRecord.implied(data.workers, data.classes, result.params, labels)
            record = record._replace(flags=result.flags) if result.tested else record
        return cls(
            *(data.workers, data.classes, crowd, result.calibration, result.params, layout, labels),
            *(result.method, result.recorded_options, repeat_rule(data.repeats), result.converged),
            exact=result.exact,
            record=record if result.past is None else record.after(result.past.record),
            classifier=result.classifier,
            left_out=data.left_out,
        )

    def label(self, source: Any, **reading: Any) -> Fit:
        """`predict`, leaving the warnings in the result."""
        features, task_prior = reading.pop("features", None), reading.pop("task_prior", None)
        if source is None and features is None and task_prior is None:
            raise InputError("there is nothing to label: give answers, features or task priors")
        if self.layout and self.missing:
            raise InputError(
                f"the model cannot label tasks here, as {self.missing.reason}. In Python, define "
                "its classes first, or give any instance of it to jaxds.load(path, crowd=...)"
            )
        if self.layout and self.layout.axes is None:
            raise InputError(f"the model cannot label other tasks: {UNKNOWN_AXES}")
        data = without_banned(self._read(source, reading), self.left_out)
        data = with_saved_evidence(data, self.classifier, features, task_prior)
        rows = match_names(data.workers, self.workers, labels=False)
        if self.layout and self.crowd:
            data = self.layout.recoded(data)
            crowd = self.layout.applied_to(self.crowd, data, rows, self.labels)
        else:
            crowd = as_crowd(
                self.params._replace(confusion=self._rows(self.params.confusion, rows))
            )
        per_worker = {name: getattr(self.calibration, name) for name in PER_WORKER}
        calibration = self.calibration._replace(
            **{name: self._rows(x, rows) for name, x in per_worker.items() if x is not None}
        )
        beliefs = np.array(probabilities(crowd, calibration, data))
        counting = describe_counting(data.repeats, data.count_repeats(), count_ties(data, beliefs))
        method = METHODS.get(self.method, Method("", "", name=self.method))
        result = Fit(
            *(data, method, self.options, crowd, calibration, beliefs, self.converged),
            notes=(*data.notes, *self._caveats(data, rows), *counting),
            warnings=data.warnings,
            threshold=self.options.get("threshold"),
            predicted=True,
            past=Past.unchanged(self.record, data),
        )
        if result.threshold is None:
            return result
        return replace(result, notes=(*result.notes, describe_acceptance(result)))

    def params_for(self, data: Annotations) -> Params:
        """The parameters in the order of `data`'s workers and classes, to start a fit from.

        A new worker starts as the average one. A new class starts with an even share of the
        prior, and every worker gets it right with the crowd's mean accuracy.
        """
        at = match_names(data.classes, self.classes, labels=True)
        if (new := at < 0).all():
            raise InputError(
                f"the model to start from has the classes {listing(self.classes)}, and the "
                f"labels have none of them: {listing(data.classes)}"
            )
        rows = match_names(data.workers, self.workers, labels=False)
        confusion = self._rows(self.params.confusion, rows)[:, at[:, None], at]
        prior = np.where(new, 1 / len(at), np.asarray(self.params.prior)[at])
        if new.any() or len(at) != len(self.classes):
            right = np.average(self.params.accuracy, weights=self.labels)
            guess = right * np.eye(len(at)) + (1 - right) / len(at)
            confusion = np.where(new[:, None] | new, guess, confusion) + _FLOOR / len(at)
            prior = prior + _FLOOR / len(at)
        return Params(confusion / confusion.sum(axis=1, keepdims=True), prior / prior.sum())

    def __repr__(self) -> str:
        sizes = count(len(self.workers), "worker"), count(len(self.classes), "class")
        return f"Model({self.method!r}, {', '.join(sizes)})"

    def _read(self, source: Any, reading: dict[str, Any]) -> Annotations:
        if source is None:
            none = np.zeros(0, np.int32)
            return Annotations(none, none, none, None, (), self.workers, self.classes, self.repeats)
        if self.layout and not isinstance(source, Annotations):
            reading = self.layout.reading() | reading
        elif self.layout and self.layout.keywords.get("numeric"):
            reading = reading | {"numeric": True}
        if reading.get("classes") is not None:
            raise InputError(f"a model has its own classes ({listing(self.classes)}): give none")
        repeats = reading.get("repeats") or inherited_repeats(source, self.repeats)
        is_rated = self.crowd and isinstance(self.crowd.answers, Raters | Gaussian)
        if (is_numeric := reading.pop("numeric", False)) or is_rated:
            data = read_unrounded(source, **{**reading, "repeats": repeats})
            is_kept = is_numeric or as_numbers(data.classes) is None
            return as_numeric(
                data if is_kept else without_outliers(data, self.classes), self.classes
            )
        data = read(source, **{**reading, "classes": self.classes, "repeats": repeats})
        notes, warnings = [], list(data.warnings)
        for note in data.notes:
            if isinstance(note, OutsideClasses):
                warnings.append(note.replace("declared", "model's", 1))
            else:
                notes.append(note)
        return replace(data, classes=self.classes, notes=tuple(notes), warnings=tuple(warnings))

    def _rows(self, array: Any, rows: np.ndarray) -> Any:
        """Each worker's row, or where `rows` is -1 the mean of all rows, weighted by labels."""
        return rows_or_typical(np.asarray(array), rows, self.labels)

    def _caveats(self, data: Annotations, rows: np.ndarray) -> list[str]:
        notes: list[str] = []
        if unseen := [data.workers[at] for at in np.flatnonzero(rows < 0).tolist()]:
            notes.append(
                f"{len(unseen):,} of {count(len(rows), 'worker')} unseen by the model, each "
                f"counted as its average worker: {listing(unseen)}"
            )
        if not self.exact:
            notes.append(
                f"{self.method} has no rule for further tasks, so these labels are the posterior "
                "under its confusion matrices and may differ from those of a fit"
            )
        return notes
