"""Records that hold all the answers to a task, turned into one record an answer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from jaxds.errors import InputError
from jaxds.io.read import columns
from jaxds.io.read.exports import tool_splitter
from jaxds.io.read.options import Options

Record = Mapping[Any, Any]
_SAMPLE_RECORDS = 1_000  # the first tasks of an export may have no answers yet


def unnest(records: Sequence[Record], where: Callable[[int], str]) -> Iterator[tuple[int, Record]]:
    """Yield flat records, each with the position of the record that it came from."""
    split = next(filter(None, map(_splitter, _spread(records))), None)
    if split is None:
        yield from enumerate(records)
        return
    for at, record in enumerate(records):
        try:
            flat = split(record)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{where(at)}: the answers in this record are incomplete, or not laid out as in "
                "the others."
            ) from None
        for row in flat:
            yield at, row


def is_nested(records: Sequence[Record]) -> bool:
    """Whether records hold several answers each."""
    return any(map(_splitter, _spread(records)))


def _spread(records: Sequence[Record]) -> Iterator[Record]:
    """The first records, then a sample of the others."""
    yield from records[:_SAMPLE_RECORDS]
    yield from records[_SAMPLE_RECORDS :: len(records) // _SAMPLE_RECORDS + 1]


def _splitter(record: Record) -> Callable[[Record], list[Record]] | None:
    """Recognise from one record how all of them hold their answers."""
    if split := tool_splitter(record):
        return split
    nested = {
        key: value for key, value in record.items() if isinstance(value, list | dict) and value
    }
    if not nested:
        return None
    lists = {key: value for key, value in nested.items() if isinstance(value, list)}
    inner = {key: value[0] for key, value in lists.items() if isinstance(value[0], Mapping)}
    for key, first in inner.items():
        if columns.usual(list(first), "worker") or columns.count_roles(list(first), Options()) > 1:
            return lambda record: _children(record, key)
    workers = columns.usual(list(lists), "worker")
    if workers and columns.usual(list(lists), "label"):
        size = len(list(lists.values())[workers[0][0]])
        parallel = [
            key
            for key in lists
            if len(lists[key]) == size and columns.count_roles([key], Options())
        ]
        return lambda record: _parallel(record, parallel)
    if not columns.usual(list(record), "worker"):
        for key, value in nested.items():
            if isinstance(value, dict) and _is_answers_by_worker(key, value):
                return lambda record: _by_worker(record, key)
    return None


def _is_answers_by_worker(key: Any, value: Record) -> bool:
    return bool(columns.usual([key], "label")) and not columns.count_roles(list(value), Options())


def _without(record: Record, *keys: Any) -> dict[Any, Any]:
    return {key: value for key, value in record.items() if key not in keys}


def _children(record: Record, key: Any) -> list[Record]:
    """{"id": 1, "answers": [{"worker": "a", "label": "x"}]}"""
    outer = _without(record, key)
    return [
        outer | {f"{key}.{name}" if name in outer else name: value for name, value in child.items()}
        for child in record.get(key) or [{}]
    ]


def _parallel(record: Record, keys: list[Any]) -> list[Record]:
    """{"id": 1, "workers": ["a", "b"], "labels": ["x", "y"]}"""
    lists = [record.get(key) or [] for key in keys]
    if not all(isinstance(values, list) for values in lists):
        raise TypeError
    outer = _without(record, *keys)
    rows: list[Record] = [
        outer | dict(zip(keys, row, strict=True)) for row in zip(*lists, strict=True)
    ]
    return rows or [outer]


def _by_worker(record: Record, key: Any) -> list[Record]:
    """{"id": 1, "labels": {"a": "x", "b": "y"}}"""
    outer = {
        ("gold" if name == "label" else name): value
        for name, value in _without(record, key).items()
    }
    given = record.get(key) or {None: None}
    return [outer | {"worker": worker, "label": label} for worker, label in given.items()]
