"""A fitted model as a file. docs/saved-models.md describes the format."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxds import parts
from jaxds._numerics.trees import arrays as arrays_of
from jaxds.data import REPEATS, Annotations, repeat_rule
from jaxds.errors import InputError
from jaxds.estimators.calibration import PER_WORKER, Calibration
from jaxds.estimators.ebcc import Mixture
from jaxds.estimators.task_prior import Classifier, TaskPrior
from jaxds.fitting import earlier_formats
from jaxds.fitting.layout import Layout
from jaxds.fitting.model import FittedModel, MissingCrowd
from jaxds.fitting.record import TrackRecord
from jaxds.fitting.trees import NotRebuilt, decode_crowd, encode_tree
from jaxds.io import archive
from jaxds.model.crowd import Crowd
from jaxds.model.params import Params

MODEL_FILE = "model.jaxds"
_ROUNDING = 1e-3  # allowed in a column's sum; float32 over 2,000 classes stays well inside
_NAMES = "workers", "classes", "left_out"
_FACTS = {"method": str, "options": dict, "repeats": str, "converged": bool, "exact": bool}
# A file's own classes are found by their last name, so that their modules may move.
_BUILT_IN = [getattr(parts, name) for name in parts.__all__]
_BUILT_IN += [Mixture, *earlier_formats.PARTS]


def model_file(path: str | os.PathLike[str]) -> Path:
    """The file that a path to a model, or to its folder, stands for."""
    return Path(path, MODEL_FILE) if os.path.isdir(path) else Path(path)


def write_model(model: FittedModel, path: Path) -> None:
    """Write straight to `path`. The caller stages the file."""
    stored: list[Any] = model.missing.arrays if model.missing else []
    tree = model.missing.tree if model.missing else encode_tree(model.crowd, stored)
    header, arrays = model.record.stored()
    header |= {name: list(map(archive.encode_name, getattr(model, name))) for name in _NAMES}
    header |= {name: getattr(model, name) for name in _FACTS}
    header |= {"crowd": tree, "layout": model.layout and model.layout._asdict()}
    arrays |= {**model.params._asdict(), "labels": model.labels}
    arrays |= {f"crowd/{at}": x for at, x in enumerate(stored)}
    arrays |= {
        f"calibration/{x}": y for x, y in model.calibration._asdict().items() if y is not None
    }
    if model.classifier is not None:
        features, prior = model.classifier
        header["features"] = list(map(archive.encode_name, features))
        arrays |= {f"classifier/{name}": x for name, x in prior._asdict().items()}
    archive.write_archive(path, header, arrays)


def read_model(path: str | os.PathLike[str], like: Crowd | None = None) -> FittedModel:
    """The inverse of `write_model`. `like` is any instance of the crowd."""
    with archive.opened(file := model_file(path), archive.MODEL, "fit and save") as (
        header,
        arrays,
    ):
        if any(x.dtype.kind not in "biuf" or np.isnan(x).any() for x in arrays.values()):
            raise ValueError("an array holds something other than numbers")
        if header["version"] < archive.MODEL.version:
            earlier_formats.convert(file, header, arrays)
        _check(model := _assemble(header, arrays, like))
    return model


def _assemble(header: dict[str, Any], arrays: dict[str, Any], like: Crowd | None) -> FittedModel:
    workers, classes, left_out = (tuple(map(archive.decode_name, header[x])) for x in _NAMES)
    params, labels = Params(arrays["confusion"], arrays["prior"]), arrays["labels"]
    if params.confusion.shape != (len(workers), len(classes), *params.prior.shape):
        raise ValueError("its matrices do not suit its workers and classes")
    stored = [arrays[f"crowd/{at}"] for at in range(sum(x.startswith("crowd/") for x in arrays))]
    try:
        crowd, missing = decode_crowd(header["crowd"], stored, like, _BUILT_IN), None
    except NotRebuilt as error:
        if like is not None:
            raise InputError(f"the file holds another model than the one given: {error}") from None
        crowd, missing = None, MissingCrowd(header["crowd"], stored, str(error))
    if "record" in header:
        record = TrackRecord.restored(header, arrays)
    else:
        record = TrackRecord.implied(workers, classes, params, labels)
    calibration = Calibration(*(arrays.get(f"calibration/{x}") for x in Calibration._fields))
    facts: dict[str, Any] = {name: header[name] for name in _FACTS}
    facts |= {"repeats": repeat_rule(header["repeats"]), "left_out": left_out, "missing": missing}
    facts |= {"record": record, "classifier": _classifier(header, arrays)}
    layout = header["layout"] and Layout(**header["layout"])
    return FittedModel(workers, classes, crowd, calibration, params, layout, labels, **facts)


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


def _check(model: FittedModel) -> None:
    """Refuse what would otherwise fail, or mislead, only when predicting."""
    workers, (confusion, prior) = len(model.workers), model.params
    rows = [model.labels, *(getattr(model.calibration, name) for name in PER_WORKER)]
    lengths = {len(x) for x in rows if x is not None}
    if model.crowd and model.layout and model.layout.axes:
        for unit in ("task", "worker"):
            pairs = zip(arrays_of(model.crowd), model.layout.axes[unit], strict=True)
            sizes = {x.shape[axis] for x, axis in pairs if axis is not None}
            lengths |= sizes if unit == "worker" else {workers * size for size in sizes}
    if model.crowd and hasattr(model.crowd.answers, "confusion"):
        lengths |= {math.prod(model.crowd.answers.confusion().shape[:-2])}
    if lengths != {workers} or model.labels.ndim != 1:
        raise ValueError("an array does not have one row for each worker")
    sums = np.append(confusion.sum(axis=1), [prior.sum()])
    if min(confusion.min(), prior.min()) < 0 or np.abs(sums - 1).max() > _ROUNDING:
        raise ValueError("its probabilities do not sum to 1")
    if model.labels.min() < 0 or not 0 < model.labels.sum() < np.inf:
        raise ValueError("its counts of labels are impossible")
    if model.repeats not in REPEATS or any(
        not isinstance(getattr(model, name), kind) for name, kind in _FACTS.items()
    ):
        raise ValueError("its header has a wrong value")
    if model.layout is None or (model.crowd and hasattr(model.crowd.answers, "task_log_prob")):
        one = np.zeros(1, np.int32)  # label one task, so that any other fault shows now
        data = Annotations(one, one, one, None, range(1), model.workers[:1], model.classes)
        if model.label(data).probabilities.shape[1] != len(prior):
            raise ValueError("its crowd does not suit its classes")
        if model.crowd:
            model.crowd.log_joint(replace(data, workers=model.workers))
