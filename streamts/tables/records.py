"""JSON as rows of cells: a list of objects, an object on each line, or Prometheus's answer."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from streamts.tables.messages import TableError, quote

LIKE_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_SPACE = re.compile(r"\s*")
_FORMS = (
    "Give a list of objects, an object on each line, or the answer to a Prometheus range query."
)


def rows_of(text: str) -> Iterator[list[Any]]:
    """The first row has the names."""
    records = [record for value in _values(text) for record in _records(value)]
    if not records:
        raise TableError("The JSON holds no rows. Check the query or the export that made it.")
    names = list(dict.fromkeys(name for record in records for name in record))
    yield names
    for record in records:
        yield [record.get(name) for name in names]


def _values(text: str) -> Iterator[Any]:
    decode, end = json.JSONDecoder(parse_float=str, parse_int=str).raw_decode, 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, end = decode(text, start)
        except json.JSONDecodeError as error:
            raise TableError(
                f"Cannot read the JSON on line {error.lineno}: {error.msg}. Correct it."
            ) from None
        except RecursionError:
            raise TableError(f"The JSON nests too deeply. {_FORMS}") from None
        yield value


def _records(value: Any) -> Iterator[dict[str, Any]]:
    match value:
        case {"status": "error", "errorType": _, "error": error}:
            raise TableError(f"The query failed, so correct it and run it again: {quote(error)}.")
        case {"data": {"resultType": "matrix", "result": list(result)}}:
            for series in result:
                yield from _samples(series)
        case list() if all(map(_is_record, value)):
            yield from value
        case _ if _is_record(value):
            yield value
        case _:
            raise TableError(f"The JSON is not a table. {_FORMS}")


def _is_record(value: Any) -> bool:
    """It has a time and a value at least, beside anything nested."""
    return isinstance(value, dict) and sum(type(v) not in (dict, list) for v in value.values()) > 1


def _samples(series: Any) -> Iterator[dict[str, Any]]:
    """The key is the series' name as Prometheus writes it, such as `up{job="api"}`."""
    try:
        labels = dict(sorted(series["metric"].items()))
        name = labels.pop("__name__", "")
        pairs = (
            f"{label}={json.dumps(text, ensure_ascii=False)}" for label, text in labels.items()
        )
        key = f"{name}{{{','.join(pairs)}}}"
        for time, value in series["values"]:
            yield {"unique_id": key, "timestamp": time, "value": value}
    except (LookupError, TypeError, ValueError, AttributeError):
        raise TableError("A series has no plain samples. Query numbers, not histograms.") from None
