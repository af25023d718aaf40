"""How models and counts are saved: a zip of one JSON header and `.npy` arrays, with no pickle."""

import datetime
import io
import json
import math
import zipfile
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.lib.format import read_array

from jaxds import __version__
from jaxds._numerics.machine import memory_limit
from jaxds.errors import InputError


class Kind(NamedTuple):
    """What an archive holds."""

    format: str
    version: int
    header: str  # the name of the JSON member
    foreign: str  # what is said of any other file


MODEL = Kind(
    "jaxds-model", 4, "model.json", "a jaxds model: `jaxds fit --out` writes one, model.jaxds"
)
COUNTS = Kind("jaxds-counts", 1, "counts.json", "a file of jaxds counts: `Counts.save` writes one")
# Names that JSON has no type for are written as {tag: text}. A datetime is also a date.
_TYPES = datetime.datetime, datetime.date, datetime.time, Decimal, UUID, float
_TAGGED: dict[str, Any] = {kind.__name__.lower(): kind for kind in _TYPES}


def write_archive(
    path: Path, header: Mapping[str, Any], arrays: Mapping[str, Any], kind: Kind = MODEL
) -> None:
    """Write the members with a fixed date, so that equal models give equal bytes."""
    stamped = {"format": kind.format, "version": kind.version, "written_by": __version__, **header}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(kind.header), json.dumps(stamped, indent=1))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, np.asarray(array), allow_pickle=False)


@contextmanager
def opened(path: Path, kind: Kind, redo: str) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The header and the arrays. Whatever fails while they are read counts as damage."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    foreign = InputError(f"{path} is not {kind.foreign}")
    if not b"PK".startswith(content[:2]):
        raise foreign
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        if sum(member.file_size for member in archive.infolist()) > memory_limit():
            raise ValueError("it unpacks to more than the memory")
        header = json.loads(archive.read(kind.header)) if kind.header in archive.namelist() else {}
        if header.get("format") != kind.format:
            raise foreign
        if (version := header["version"]) > kind.version:
            raise newer(path, f"format version {version}, and this one reads {kind.version}")
        if version not in range(1, kind.version + 1):
            raise ValueError("there is no such format version")
        members = (name for name in archive.namelist() if name.endswith(".npy"))
        yield header, {x[:-4]: read_array(io.BytesIO(archive.read(x))) for x in members}
    except InputError:
        raise
    except Exception as error:  # zipfile, json and NumPy each fail in many ways
        remedy = f"copy it again, or {redo} anew"
        raise InputError(f"{path} is truncated or damaged ({error}): {remedy}") from error


def newer(path: Path, reason: str) -> InputError:
    """The refusal of a file from a later release."""
    return InputError(f"{path} was saved by a newer jaxds ({reason}): upgrade jaxds to load it")


def encode_name(name: Any) -> Any:
    """A name as JSON. One of an unknown type becomes its text, which still matches it."""
    name = name.item() if isinstance(name, np.generic) else name
    if isinstance(name, str | int) or (isinstance(name, float) and math.isfinite(name)):
        return name
    if isinstance(name, tuple):
        return [part if part is None else encode_name(part) for part in name]
    tags = (tag for tag, kind in _TAGGED.items() if isinstance(name, kind))
    return {tag: str(name)} if (tag := next(tags, None)) else str(name)


def decode_name(value: Any) -> Hashable:
    """The inverse of `encode_name`."""
    if isinstance(value, list):
        return tuple(map(decode_name, value))
    if isinstance(value, dict):
        ((tag, text),) = value.items()
        return getattr(_TAGGED[tag], "fromisoformat", _TAGGED[tag])(text)
    return value


def plain_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """A record of a fit's options for JSON. Gold is counted, and an object is named by its type."""
    of_tasks = {name: True for name in ("features", "task_prior") if name in options}
    kept = {name: x for name, x in options.items() if name != "gold"}
    plain = {name: _plain(x) for name, x in (kept | of_tasks).items()}
    if options.get("gold") is not None:
        plain["gold_tasks"] = int(np.count_nonzero(np.asarray(options["gold"]) >= 0))
    return plain


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if type(value) in (list, tuple):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return value if isinstance(value, str | int | float | None) else type(value).__name__
