"""A fitted model apart from its labels: save it, load it, and label further tasks with it."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxds._numerics.backend import on_numpy
from jaxds.data import REPEATS, Annotations, Names, repeat_rule, votes_given
from jaxds.errors import InputError
from jaxds.estimators.task_prior import Classifier, TaskPrior
from jaxds.fitting.counting import describe_counting
from jaxds.fitting.known import describe_acceptance
from jaxds.fitting.leaving_out import without_banned
from jaxds.fitting.portable import PortableCrowd
from jaxds.fitting.record import Past, TrackRecord
from jaxds.fitting.result import Result, issue_warnings
from jaxds.fitting.task_evidence import with_saved_evidence
from jaxds.io import archive
from jaxds.io.files import write_file
from jaxds.io.read import inherited_repeats, match_names, read, read_unrounded
from jaxds.io.read.classes import OutsideClasses
from jaxds.io.read.ratings import as_numbers, on_scale, without_outliers
from jaxds.model.axes import rows_or_typical
from jaxds.model.crowd import Crowd
from jaxds.model.likelihood import posterior
from jaxds.model.params import Params, check_shape
from jaxds.model.pooling import untempered
from jaxds.model.rules import RULES, STORED_NAMES, Rule
from jaxds.notes.phrases import count, listing

MODEL_FILE = "model.jaxds"
_ROUNDING = 1e-3  # allowed in a column's sum; float32 over 2,000 classes stays well inside


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `jaxds.load` returns. It holds no task and no answer."""

    workers: Names
    classes: Names
    params: Params
    rule: Rule
    labels: np.ndarray  # (workers,) how many labels each gave
    method: str
    options: dict[str, Any]  # a record of the fit, as plain values
    repeats: str
    converged: bool
    exact: bool  # whether `rule` gives the probabilities that the method gave
    record: TrackRecord | None = None  # for `history=`
    classifier: Classifier | None = None  # from `features=` or `task_prior=`
    portable: PortableCrowd | None = None  # from a fit of a `Crowd`
    left_out: Names = ()  # workers whom the fit left out, as each prediction then does

    @classmethod
    def of(cls, result: Result) -> "Model":
        """The part of a result that can label further tasks."""
        data = result.data
        beliefs = untempered(result.probabilities, data, result.rule.shared)
        record = TrackRecord.of(data, beliefs, result.flags)
        return cls(
            workers=data.workers,
            classes=data.classes,
            params=result.params,
            rule=result.rule,
            labels=votes_given(data),
            method=result.method,
            options=archive.plain_options(result.options),
            repeats=repeat_rule(data.repeats),
            converged=result.converged,
            exact=result.follows_rule,
            classifier=result.classifier,
            left_out=data.left_out,
            portable=result.crowd and PortableCrowd.of(result.crowd, data, not result.follows_rule),
            record=record if result.past is None else record.after(result.past.record),
        )

    @classmethod
    def without_tasks(cls, result: Result, labels: np.ndarray) -> "Model":
        """The same for a fit to more `labels`, of each worker, than its result holds."""
        data, options = result.data, archive.plain_options(result.options)
        fitted = data.workers, data.classes, result.params, result.rule, labels
        portable = result.crowd and PortableCrowd.of(result.crowd, data, labels_itself=False)
        facts = result.method, options, data.repeats, result.converged
        return cls(*fitted, *facts, exact=True, portable=portable)

    @property
    def crowd(self) -> Crowd | None:
        """The fitted `Crowd`, if there was one. Parameters of tasks are kept only as their mean."""
        return self.portable.crowd if self.portable else None

    def track_record(self) -> TrackRecord:
        """What the model knows of its workers, for a later fit."""
        return self.record or TrackRecord.implied(
            self.workers, self.classes, self.params, self.labels
        )

    def predict(self, source: Any, **reading: Any) -> Result:
        """Label tasks without refitting. `source` and the keywords are those of `jaxds.read`.

        A worker that the model has not seen counts as its average worker, and one that its fit
        left out stays out. An answer of a class that it has not seen is skipped, with a warning.
        `features=` and `task_prior=` are as in `jaxds.fit`. With either, `source` may be None.
        """
        return issue_warnings(self.label(source, **reading))

    def label(self, source: Any, **reading: Any) -> Result:
        """`predict`, leaving the warnings in the result."""
        features, task_prior = reading.pop("features", None), reading.pop("task_prior", None)
        if source is None and features is None and task_prior is None:
            raise InputError("there is nothing to label: give answers, features or task priors")
        none = np.zeros(0, np.int32)
        data = Annotations(none, none, none, None, (), self.workers, self.classes, self.repeats)
        own = None if self.exact or not self.portable or self.portable.obstacle else self.portable
        if own is not None and not isinstance(source, Annotations):
            reading = own.reading() | reading
        data = data if source is None else self._read(source, reading)
        data = without_banned(data, self.left_out)
        data = with_saved_evidence(data, self.classifier, features, task_prior)
        found = match_names(data.workers, self.workers, labels=False)
        params = self.params._replace(confusion=self._rows(self.params.confusion, found))
        rule = self.rule._replace(
            per_worker={name: self._rows(x, found) for name, x in self.rule.per_worker.items()}
        )
        crowd = own.applied_to(data := own.recoded(data), found, self.labels) if own else None
        with on_numpy():
            probabilities = np.array(posterior(crowd, data) if crowd else rule.apply(params, data))
        notes = (*data.notes, *self._caveats(data, found), *describe_counting(data, probabilities))
        obstacle = None if self.exact else self.portable and self.portable.obstacle
        facts = params, rule, self.converged, 0, notes, (*data.warnings, *filter(None, [obstacle]))
        result = Result(data, self.method, self.options, probabilities, *facts, predicted=True)
        result = replace(result, past=Past.unchanged(self.track_record(), data), crowd=crowd)
        if "threshold" not in self.options:
            return result
        return replace(result, notes=(*notes, describe_acceptance(result)))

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
        found = match_names(data.workers, self.workers, labels=False)
        confusion = self._rows(self.params.confusion, found)[:, at[:, None], at]
        prior = np.where(new, 1 / len(at), np.asarray(self.params.prior)[at])
        if new.any() or len(at) != len(self.classes):
            right = np.average(self.params.accuracy, weights=self.labels)
            guess = right * np.eye(len(at)) + (1 - right) / len(at)
            # The addition keeps a column defined when all its answers were of dropped classes.
            confusion = np.where(new[:, None] | new, guess, confusion) + _ROUNDING / len(at)
            prior = prior + _ROUNDING / len(at)
        return Params(confusion / confusion.sum(axis=1, keepdims=True), prior / prior.sum())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, whole or not at all."""
        write_file(path, self.write)

    def write(self, path: Path) -> None:
        """Write straight to `path`, for callers that stage their files themselves."""
        per_worker, shared = (
            {STORED_NAMES.get(name, name): x for name, x in group.items()}
            for group in (self.rule.per_worker, self.rule.shared)
        )
        header = {
            **{name: list(map(archive.encode_name, getattr(self, name))) for name in _NAMES},
            "rule": self.rule.name,
            "per_worker": list(per_worker),
            "shared": list(shared),
            **{name: getattr(self, name) for name in _FACTS},
        }
        arrays = {
            **self.params._asdict(),
            "labels": self.labels,
            **{f"per_worker/{name}": x for name, x in per_worker.items()},
            **{f"shared/{name}": x for name, x in shared.items()},
        }
        for names, numbers in (x.stored() for x in (self.record, self.portable) if x):
            header, arrays = header | names, arrays | numbers
        if self.classifier is not None:
            features, prior = self.classifier
            header["features"] = list(map(archive.encode_name, features))
            arrays |= {f"classifier/{name}": x for name, x in prior._asdict().items()}
        archive.write_archive(path, header, arrays)

    def __repr__(self) -> str:
        sizes = count(len(self.workers), "worker"), count(len(self.classes), "class")
        return f"Model({self.method!r}, {', '.join(sizes)})"

    def _read(self, source: Any, reading: dict[str, Any]) -> Annotations:
        if reading.get("classes") is not None:
            raise InputError(f"a model has its own classes ({listing(self.classes)}): give none")
        repeats = reading.get("repeats") or inherited_repeats(source, self.repeats)
        if self.rule.name == "rated":
            data = read_unrounded(source, **{**reading, "repeats": repeats})
            if as_numbers(data.classes) is None:
                raise InputError(f"the model needs numbers for answers: {listing(data.classes)}")
            return on_scale(without_outliers(data, self.classes), self.classes)
        data = read(source, **{**reading, "classes": self.classes, "repeats": repeats})
        notes, warnings = [], list(data.warnings)
        for note in data.notes:
            if isinstance(note, OutsideClasses):
                warnings.append(note.replace("declared", "model's", 1))
            else:
                notes.append(note)
        return replace(data, classes=self.classes, notes=tuple(notes), warnings=tuple(warnings))

    def _rows(self, array: Any, found: np.ndarray) -> Any:
        """Each worker's row, or where `found` is -1 the mean of all rows, weighted by labels."""
        return rows_or_typical(np.asarray(array), found, self.labels)

    def _caveats(self, data: Annotations, found: np.ndarray) -> list[str]:
        notes: list[str] = []
        if unseen := [data.workers[at] for at in np.flatnonzero(found < 0).tolist()]:
            notes.append(
                f"{len(unseen):,} of {count(len(found), 'worker')} unseen by the model, each "
                f"counted as its average worker: {listing(unseen)}"
            )
        if not self.exact and self.portable is None:
            notes.append(
                f"{self.method} has no rule for further tasks, so these labels are the posterior "
                "under its confusion matrices and may differ from those of a fit"
            )
        return notes


_NAMES = "workers", "classes", "left_out"
_FACTS = {"method": str, "options": dict, "repeats": str, "converged": bool, "exact": bool}


def load(path: str | os.PathLike[str], crowd: Crowd | None = None) -> Model:
    """Load what `result.save` wrote, or the model in a folder that `jaxds fit --out` wrote.

    Nothing in the file is executed. The classes of your own crowd's parts are found by their names,
    if they are defined. If they have moved, or hold functions, give any instance as `crowd`.

    Raises:
        InputError: The file is missing, damaged, no model, or from a newer release.
    """
    file = model_file(path)
    try:
        header, arrays = archive.read_archive(file)
        if header["rule"] not in RULES:
            raise archive.newer(file, f"it predicts by the rule {header['rule']!r}")
        model = replace(_assemble(header, arrays), classifier=_classifier(header, arrays))
        _check(model, arrays)
        if "crowd" in header:
            model = replace(model, portable=PortableCrowd.restored(header["crowd"], arrays, crowd))
    except InputError:
        raise
    except archive.DAMAGE as error:
        raise InputError(
            f"{file} is truncated or damaged ({error}): copy it again, or fit and save anew"
        ) from error
    return model


def model_file(path: str | os.PathLike[str]) -> Path:
    """The file that a path to a model, or to its folder, stands for."""
    return Path(path, MODEL_FILE) if os.path.isdir(path) else Path(path)


def _assemble(header: dict[str, Any], arrays: dict[str, Any]) -> Model:
    argument = {stored: name for name, stored in STORED_NAMES.items()}
    per_worker, shared = (
        {argument.get(name, name): arrays[f"{group}/{name}"] for name in header[group]}
        for group in ("per_worker", "shared")
    )
    header = header | {"repeats": repeat_rule(header["repeats"])}
    return Model(
        tuple(map(archive.decode_name, header["workers"])),
        tuple(map(archive.decode_name, header["classes"])),
        Params(arrays["confusion"], arrays["prior"]),
        Rule(header["rule"], per_worker, shared),
        arrays["labels"],
        **{name: header[name] for name in _FACTS},
        left_out=tuple(map(archive.decode_name, header.get("left_out", ()))),
        record=TrackRecord.restored(header, arrays) if "record" in header else None,
    )


def _classifier(header: dict[str, Any], arrays: dict[str, Any]) -> Classifier | None:
    if "features" not in header:
        return None
    prior = TaskPrior(*(arrays[f"classifier/{name}"] for name in TaskPrior._fields))
    features, classes = len(header["features"]), len(header["classes"])
    waves, trusts = prior.frequencies.shape[-1], (prior.of_features, prior.of_probabilities)
    expansion = (features,), (features,), (features, waves), (features + 2 * waves,)
    shapes = *expansion, (features + 2 * waves, classes), *((2 * bool(len(x)),) for x in trusts)
    if tuple(x.shape for x in prior) != (*shapes, (classes,), (classes,)):
        raise ValueError("its classifier has arrays of the wrong shapes")
    return Classifier(tuple(map(archive.decode_name, header["features"])), prior)


def _check(model: Model, arrays: dict[str, np.ndarray]) -> None:
    """Refuse what would otherwise fail, or mislead, only when predicting."""
    workers, (confusion, prior) = len(model.workers), model.params
    check_shape(model.params, workers, len(model.classes))
    if any(x.dtype.kind not in "biuf" or np.isnan(x).any() for x in arrays.values()):
        raise ValueError("an array holds something other than numbers")
    if model.labels.shape != (workers,) or any(
        len(x) != workers for x in model.rule.per_worker.values()
    ):
        raise ValueError("an array does not have one row a worker")
    sums = np.append(confusion.sum(axis=1), prior.sum())
    if min(confusion.min(), prior.min()) < 0 or np.abs(sums - 1).max() > _ROUNDING:
        raise ValueError("its probabilities do not sum to 1")
    if model.labels.min() < 0 or not 0 < model.labels.sum() < np.inf:
        raise ValueError("its counts of labels are impossible")
    if model.repeats not in REPEATS or any(
        not isinstance(getattr(model, name), kind) for name, kind in _FACTS.items()
    ):
        raise ValueError("its header has a wrong value")
    one = np.zeros(1, np.int32)
    data = Annotations(one, one, one, None, range(1), model.workers, model.classes)
    with on_numpy():
        model.rule.apply(model.params, data)
