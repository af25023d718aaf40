"""Flatten the nested records of labelling tools, and refuse exports that hold no classes."""

import json
import re
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any

from jaxds.errors import InputError
from jaxds.io.read.lists import Record, elements

Splitter = Callable[[Record], list[Record]]
USERS = ".responses.users"  # ends the name of a column in Argilla's flat records
_DRAWN = "Spans and boxes are not supported: jaxds needs each worker's class for the whole task."
_TAG = re.compile(rb"\s*(?:<\?xml[^>]*>\s*<(\w+)|<(annotations?|html|!DOCTYPE)[\s>])", re.I)
_ARRAY = re.compile(r"array\((\[.*?\]),\s+dtype=\w+\)\s*", re.DOTALL)
_MARKUP = {b"annotations": "an export of CVAT", b"annotation": "a Pascal VOC file"}


def tool_splitter(record: Record) -> Splitter | None:
    """The function that flattens a tool's records, if this is one."""
    if {"annotator", "annotation_id"} <= record.keys():
        return lambda record: [record]  # Label Studio's flat records, whose lists are regions
    if "result" in (fields := _fields(_answers(record))):
        return _label_studio
    if "workerId" in fields and fields & {"answerContent", "annotationData"}:
        return _sagemaker
    if all(isinstance(record.get(key), Mapping) for key in ("data_row", "projects")):
        return _labelbox
    nested = "fields" in record and isinstance(given := record.get("responses"), dict) and given
    flat = any(str(key).endswith(USERS) or _are_responses(cell) for key, cell in record.items())
    return _argilla if nested or flat else None


def is_one_record(document: Record) -> bool:
    """Whether a whole document is a tool's record of one task, and not its columns."""
    return tool_splitter(document) in (_label_studio, _sagemaker, _labelbox)


def form_fields(form: Record, prefix: str) -> dict[str, Any]:
    """Flatten the answers to one of Amazon's forms. A group of buttons lists those that are on."""
    fields: dict[str, Any] = {}
    for key, value in form.items():
        if isinstance(value, dict) and len(value) > 1 and set(map(type, value.values())) == {bool}:
            value = [option for option, ticked in value.items() if ticked]
        name = f"{prefix}.{key}"
        fields |= form_fields(value, name) if isinstance(value, dict) else {name: value}
    return fields


def _answers(record: Record) -> Any:
    lists = (record.get(key) for key in ("annotations", "completions", "answers"))
    return next((given for given in lists if isinstance(given, list) and given), [])


def _fields(given: Any) -> set[Any]:
    """Those of the first record in a list."""
    first = given[0] if isinstance(given, list) and given else None
    return set(first) if isinstance(first, Mapping) else set()


def _label_studio(task: Record) -> list[Record]:
    """One record an annotation, with a `result.<question>` field for each question."""
    outer = {"id": task["id"], "data": task.get("data")}
    rows: list[Record] = []
    for annotation in _answers(task):
        worker, results = annotation.get("completed_by"), annotation.get("result") or []
        worker = worker.get("email") or worker["id"] if isinstance(worker, Mapping) else worker
        row: dict[str, Any] = outer | {
            "completed_by": worker,
            "_drawn": any(str(result.get("type")).endswith("labels") for result in results),
            "was_cancelled": annotation.get("was_cancelled") or annotation.get("skipped"),
            "ground_truth": annotation.get("ground_truth"),
        }
        for result in results:
            if "from_name" in result:  # a relation between two regions has none
                row.setdefault(f"result.{result['from_name']}", []).extend(_chosen(result))
        rows.append(row)
    return rows or [outer]


def _chosen(result: Record) -> list[Any]:
    value, kind = result["value"], str(result.get("type", "choices"))
    if kind == "taxonomy":
        return [" > ".join(path) for path in value[kind]]
    if kind.endswith(("labels", "textarea")) or value.keys() & {"start", "x", "points"}:
        return []  # spans, boxes and comments are not a class of the whole task
    chosen = value.get("selected" if kind == "pairwise" else kind, [])
    return chosen if isinstance(chosen, list) else [chosen]


def _sagemaker(record: Record) -> list[Record]:
    """A task's file of responses, or its entry in a request for consolidation."""
    outer = {key: record[key] for key in record.keys() & {"datasetObjectId"}}
    rows: list[Record] = []
    for answer in _answers(record):
        form = answer.get("answerContent") or json.loads(answer["annotationData"]["content"])
        rows.append(outer | {"workerId": answer["workerId"]} | form_fields(form, "answerContent"))
    return rows


def _labelbox(record: Record) -> list[Record]:
    outer = {"data_row": record["data_row"], "created_by": None, "_drawn": False}
    rows: list[Record] = []
    for label in chain(*(project.get("labels") or [] for project in record["projects"].values())):
        if "label_details" not in label:
            raise InputError("Labelbox names no labellers here. Export again with label details.")
        made = label.get("annotations") or {}
        details = {
            "created_by": label["label_details"]["created_by"],
            "skipped": (label.get("performance_details") or {}).get("skipped"),
            "_drawn": bool(made.get("objects") or made.get("frames")),
        }
        rows.append(outer | details | _classifications(made, "classifications"))
    return rows or [outer]


def _classifications(holder: Record, prefix: str) -> dict[str, Any]:
    """The radio buttons and checklists, with those nested under an answer. Text is left out."""
    fields: dict[str, Any] = {}
    for question in holder.get("classifications") or []:
        name = f"{prefix}.{question['name']}"
        for key in (key for key in question if key.endswith(("radio_answer", "checklist_answers"))):
            chosen = answers if isinstance(answers := question[key] or [], list) else [answers]
            fields[name] = [answer.get("name") or answer["value"] for answer in chosen]
            for answer in chosen:
                fields |= _classifications(answer, name)
    return fields


def _are_responses(cell: Any) -> bool:
    """Argilla 1 has such a column for each question."""
    return _fields(cell) == {"user_id", "value", "status"}


def _argilla(record: Record) -> list[Record]:
    """One record a user, with a `responses.<question>` field for each question."""
    nested = record.get("responses") if "fields" in record else None
    given = dict(nested or {key: cell for key, cell in record.items() if _are_responses(cell)})
    for question in (key.removesuffix(USERS) for key in record if str(key).endswith(USERS)):
        if users := _listed(record[question + USERS]):
            statuses = _listed(record.get(f"{question}.responses.status")) or [None] * len(users)
            lists = zip(users, _listed(record[f"{question}.responses"]), statuses, strict=True)
            given[question] = [{"user_id": x, "value": y, "status": z} for x, y, z in lists]
    name = record.get("id", record.get("external_id") or next(iter(record.values())))
    outer = {"id": name, "fields": record.get("fields"), "metadata": record.get("metadata")}
    rows: dict[Any, dict[str, Any]] = {}
    for question, responses in given.items():
        for response in responses:
            user = {"user_id": response["user_id"], "response_status": response.get("status")}
            row = rows.setdefault(response["user_id"], outer | user)
            row[f"responses.{question}"] = response.get("value")
    return [*rows.values()] or [outer]


def _listed(cell: Any) -> list[Any]:
    """A list, which a CSV file holds as the text that NumPy prints."""
    return elements(_ARRAY.sub(r"\1,", cell) if isinstance(cell, str) else cell)


def refuse_unsupported(record: Mapping[Any, Any], source: str) -> None:
    """Refuse a document, or records like this one."""
    if {"images", "annotations", "categories"} <= record.keys():
        raise InputError(f"{source} is a COCO file. {_DRAWN}")
    if {"shapes", "imagePath"} <= record.keys():
        raise InputError(f"{source} is a LabelMe file. {_DRAWN}")
    lists = [x for x in map(record.get, ("label", "labels", "entities")) if x and type(x) is list]
    spans = (len(x[0]) == 3 if type(x[0]) is list else "start_offset" in _fields(x) for x in lists)
    if "text" in record and any(spans):
        raise InputError(f"{source} holds spans, as doccano exports them. {_DRAWN}")
    described = any(str(key).endswith("-metadata") for key in record)
    if described and record.keys() & {"source", "source-ref"}:
        raise InputError(
            f"{source} is an output manifest of SageMaker Ground Truth, whose labels are already "
            "aggregated. Give the job's folder annotations/worker-response instead."
        )


def refuse_markup(text: bytes, source: str) -> None:
    """Refuse XML, and the web page that a failed download leaves."""
    if tag := _TAG.match(text[:4096]):
        if kind := _MARKUP.get(tag[1] or tag[2]):
            raise InputError(f"{source} is {kind}. {_DRAWN}")
        raise InputError(
            f"{source} is XML or a web page, which jaxds does not read. Save the labels as CSV."
        )
