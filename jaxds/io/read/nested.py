"""Cells and records with several values: lists, objects, and the records of labelling tools."""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from jaxds.errors import InputError, listing
from jaxds.io.read import columns
from jaxds.io.read.coded import Coded, count_pairs
from jaxds.io.read.names import label_key, number, plain
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table

_LONGEST_LIST = 10_000  # characters; longer text is not tried as a Python list
_LIST = re.compile(r"""\s*(\[\s*(\[\s*)?["'\]{]|\{\s*["'])""")
_SEPARATORS = "\n|;,"
# The one field under which a labelling tool keeps a class of the whole task.
_VALUE_FIELDS = frozenset({"choices", "rating", "number", "selected", "taxonomy", "label", "value"})
_FEW = 3  # fewer answers with a separator are strays
Record = Mapping[Any, Any]
KEY = ".key"  # after a path, the column of each element's key, or of its position from 1
Splitter = Callable[[Record], list[Record]]
USERS = ".responses.users"  # ends the name of a column in Argilla's flat records
_DRAWN = "Spans and boxes are not supported: jaxds needs each worker's class for the whole task."
_TAG = re.compile(rb"\s*(?:<\?xml[^>]*>\s*<(\w+)|<(annotations?|html|!DOCTYPE)[\s>])", re.I)
_ARRAY = re.compile(r"array\((\[.*?\]),\s+dtype=\w+\)\s*", re.DOTALL)
_MARKUP = {b"annotations": "an export of CVAT", b"annotation": "a Pascal VOC file"}


def parse(value: Any) -> Any:
    """The list or object that a text spells in JSON or Python, or else the value itself."""
    if isinstance(value, str) and _LIST.match(value):
        simple = len(value) <= _LONGEST_LIST and "\\" not in value
        # NumPy writes a list without commas, which Python would read as one long text.
        spaced = re.sub(r"""(?<=['"])\s+(?=['"])""", ", ", value)
        for read, text in [(json.loads, value), *[(ast.literal_eval, spaced)] * simple]:
            try:
                return read(text)  # type: ignore[operator]
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value


def parts(value: Any) -> tuple[Any, ...]:
    """The labels in one answer. An object that is no mere wrapping stays whole, as JSON."""
    parsed = parse(value)
    if isinstance(parsed, dict) and len(parsed) == 1 and parsed.keys() <= _VALUE_FIELDS:
        ((field, parsed),) = parsed.items()
        if field == "taxonomy" and isinstance(parsed, list):
            parsed = [" > ".join(map(str, x)) if isinstance(x, list) else x for x in parsed]
        labels = parsed if isinstance(parsed, list) else [parsed]
        parsed = [x if isinstance(x, dict | list) else str(x) for x in labels if x is not None]
    if not isinstance(parsed, list | tuple):
        return (value,)
    inner = map(plain, parsed)
    return tuple(y for x in inner for y in (parts(x) if isinstance(parse(x), dict) else (x,)))


def unwrap(value: Any) -> Any:
    """The label in an answer that lists only one. An empty list is no answer."""
    return labels[0] if len(labels := parts(value)) == 1 else value if labels else None


def elements(value: Any) -> list[Any]:
    """The items of a list, of a list in JSON or Python, or of a text that joins them."""
    if isinstance(value := parse(value), list | tuple | dict):
        return list(value)
    if not isinstance(value, str):
        return [] if plain(value) is None else [value]
    text = value.strip().removeprefix("[").removesuffix("]")
    numbers = all(number(part) is not None for part in text.split())
    separator = next((x for x in _SEPARATORS if x in text), None if numbers else "\n")
    return [part.strip() for part in text.split(separator)] if text else []


def fields(answer: Any) -> list[str]:
    """The fields of an answer that is an object, such as a span or a box."""
    parsed = parse(answer)
    return list(map(str, parsed)) if isinstance(parsed, dict) else []


def split(value: Any, separator: str) -> tuple[Any, ...]:
    """The labels in a cell that parts them with a character."""
    if not isinstance(value, str) or separator not in value or number(value) is not None:
        return parts(value)
    return tuple(filter(None, map(str.strip, value.split(separator))))


def find_separator(label: Coded, wanted: Any = None) -> str | None:
    """The character that joins labels: what it parts comes again, alone or in other company."""
    uses = dict(zip(label.values, label.counts.tolist(), strict=True))
    plain_text = [x for x in uses if isinstance(x, str) and parse(x) is x]
    alone = set(map(label_key, uses))
    for separator in _SEPARATORS:
        joined = {x: set(map(label_key, split(x, separator))) for x in plain_text if separator in x}
        joined = {value: keys for value, keys in joined.items() if len(keys) > 1}
        company = Counter(key for keys in {*map(frozenset, joined.values())} for key in keys)
        if wanted is not None and label_key(wanted) in company:
            return separator
        known = sum(
            uses[value]
            for value, keys in joined.items()
            if all(key in alone or company[key] > 1 for key in keys)
        )
        enough = known >= min(_FEW, 0.1 * sum(uses.values()))
        if enough and 2 * known > sum(map(uses.__getitem__, joined)) and alone & company.keys():
            return separator
    return None


def explode(record: Record, paths: Sequence[str]) -> list[Record]:
    """A record for each element of a list, a joined text or an object. Several are paired."""
    lists = []
    for path in paths:
        record, value = _take(record, path)
        value = parse(value)
        lists.append(value if isinstance(value, dict) else dict(enumerate(elements(value), 1)))
    if len(sizes := set(map(len, lists))) > 1:
        raise InputError(f"{listing(paths)} should list as many values, but list {sorted(sizes)}.")
    if "label" in record and not any(isinstance(x, dict) for x in lists[0].values()):
        record = {"gold" if name == "label" else name: value for name, value in record.items()}
    rows = {key: {**record, paths[0] + KEY: str(key)} for items in lists for key in items}
    for path, items in zip(paths, lists, strict=True):
        for key, value in items.items():
            if not isinstance(value, dict):
                rows[key][path] = value
            elif record.keys().isdisjoint(value):
                rows[key] |= value
            else:
                rows[key] |= {f"{path}.{x}" if x in record else x: value[x] for x in value}
    return [*rows.values()] or [record]


def _take(record: Record, path: str) -> tuple[Record, Any]:
    """The record without the value at a dotted path, and that value."""
    if path in (rest := dict(record)):
        return rest, rest.pop(path)
    for key, value in record.items():
        if path.startswith(f"{key}.") and isinstance(value := parse(value), Mapping):
            rest[key], taken = _take(value, path.removeprefix(f"{key}."))
            return rest, taken
    inside = {x: str(x).removeprefix(f"{path}.") for x in record if str(x).startswith(f"{path}.")}
    rest = {name: value for name, value in record.items() if name not in inside}
    return rest, {key: record[name] for name, key in inside.items()} or None  # a frame is flat


def paths_by_names(records: Sequence[Record]) -> list[str]:
    """Where the names of the fields say that records hold their answers, if anywhere."""
    for record in records:
        for key, value in record.items():
            if isinstance(value, list) and value and isinstance(value[0], Mapping):
                fields = list(value[0])  # [{"worker": "a", "label": "x"}]
                if columns.usual(fields, "worker") or columns.count_roles(fields, Options()) > 1:
                    return [str(key)]
            elif isinstance(value, dict) and value and columns.usual([key], "label"):
                plain = not any(isinstance(x, dict) for x in value.values())  # {"a": "x", "b": "y"}
                named = columns.usual(list(record), "worker")
                if plain and not named and not columns.count_roles(list(value), Options()):
                    return [str(key)]
    return []


def with_roles(table: Table, paths: list[str], origins: list[int], asked: bool) -> Table:
    """Elements are answers by their keys to a record's task, unless names say otherwise."""
    key, table = table.names.index(paths[0] + KEY), replace(table, steps={"explode": paths})
    inside = [table.names.index(path) for path in paths if path in table.names]
    fields = [] if inside else [at for at in table.used() if at > key]  # of records as elements
    workers = [at for at in columns.having(table.names, "worker") if at not in inside]
    if set(fields) & {*workers, *columns.having(table.names, "task")} or not (inside or asked):
        return table.blank([key]) if workers and not asked else table
    if len(inside) == 1 and workers and not columns.usual(table.names, "task"):
        return replace(table, roles={"task": [key], "worker": workers[:1], "label": inside})
    table = table.with_columns({"#": list(map(str, origins)) if table.text else origins})
    record = table["#"]
    outer = [at for at, name in enumerate(table.names) if name == ""]
    among = [*outer, *columns.having(table.names, "task"), 0, table.names.index("#")]
    sizes = ((x, len(table.column(x).values), count_pairs(table.column(x), record)) for x in among)
    task = next(at for at, names, pairs in sizes if names == pairs == len(record.values))
    ids = [at for at in fields if columns.holds_classes(table.column(at))]
    ids = [at for at in ids if count_pairs(table.column(at), record) == table.height]
    roles = {"task": [task], "worker": (inside[:-1] or ids or [key])[:1]}
    return replace(table, roles=roles | ({"label": inside[-1:]} if inside else {}))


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
    lists = [x for x in map(record.get, ("label", "labels", "entities")) if type(x) is list and x]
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
