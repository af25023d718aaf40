"""Exports that hold no class for each worker and task, which are refused by name."""

import re
from collections.abc import Mapping
from typing import Any

from jaxds.errors import InputError

_DRAWN = "Spans and boxes are not supported: jaxds needs each worker's class for the whole task."
_TAG = re.compile(rb"\s*(?:<\?xml[^>]*>\s*<(\w+)|<(annotations?|html|!DOCTYPE)[\s>])", re.I)
_MARKUP = {b"annotations": "an export of CVAT", b"annotation": "a Pascal VOC file"}


def refuse_unsupported(record: Mapping[Any, Any], source: str) -> None:
    """Refuse a document, or records like this one."""
    if {"images", "annotations", "categories"} <= record.keys():
        raise InputError(f"{source} is a COCO file. {_DRAWN}")
    if {"shapes", "imagePath"} <= record.keys():
        raise InputError(f"{source} is a LabelMe file. {_DRAWN}")
    if "text" in record and any(map(_is_span, map(record.get, ("label", "labels", "entities")))):
        raise InputError(f"{source} holds spans, as doccano exports them. {_DRAWN}")
    described = any(str(key).endswith("-metadata") for key in record)
    if described and record.keys() & {"source", "source-ref"}:
        raise InputError(
            f"{source} is an output manifest of SageMaker Ground Truth, whose labels are already "
            "aggregated. Give the job's folder annotations/worker-response instead."
        )


def refuse_markup(text: bytes, source: str) -> None:
    """Refuse XML, and the web page that a failed download leaves."""
    if found := _TAG.match(text[:4096]):
        if kind := _MARKUP.get(found[1] or found[2]):
            raise InputError(f"{source} is {kind}. {_DRAWN}")
        raise InputError(
            f"{source} is XML or a web page, which jaxds does not read. Save the labels as CSV."
        )


def _is_span(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return (isinstance(first, list) and len(first) == 3) or (
        isinstance(first, dict) and "start_offset" in first
    )
