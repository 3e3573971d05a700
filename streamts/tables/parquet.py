"""What a Parquet file's writer noted beside its columns: time zones, and pandas' periods."""

from __future__ import annotations

import base64
import contextlib
import datetime as dt
import json
import re
import struct
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from streamts.timegrid.zones import Zone, is_zone

_PERIODS = {"Y": "1 year", "A": "1 year", "Q": "3 months", "M": "1 month", "W": "7 days"}
_PERIODS |= {"D": "1 day", "h": "1 hour", "H": "1 hour", "min": "1 minute", "s": "1 second"}
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, struct.error)
_TIMESTAMP = 10  # among Arrow's types


def zones(notes: Mapping[bytes, bytes]) -> dict[str, Zone]:
    """Parquet keeps times in UTC. Arrow's writers, such as Polars, and pandas note their zones."""
    found: dict[str, Zone] = {}
    for read in (_arrow_zones, _pandas_zones):
        with contextlib.suppress(*_DAMAGE):
            for name, zone in read(notes):
                found[name] = zone if is_zone(zone) else _seconds_east(zone)
    return found


def periods(notes: Mapping[bytes, bytes]) -> dict[str, str]:
    """For each column of periods, which count from 1970, SQL for the time at which `{0}` begins."""
    found = {}
    with contextlib.suppress(*_DAMAGE):
        for column in _pandas_columns(notes):
            if period := re.fullmatch(r"period\[\d*([A-Za-z]+)-?(\w*)\]", column["numpy_type"]):
                found[column["field_name"]] = "TIMESTAMP '1970-01-01' + " + _since(*period.groups())
    return found


def _since(unit: str, anchor: str) -> str:
    if unit == "B":
        return "to_days(({0} + 2 * floor(({0} + 3) / 5))::INT)"
    span = f"{{0}} * INTERVAL '{_PERIODS.get(unit)}'"
    if unit == "W":  # week 1 is the first to end on or after Sunday, 4 January 1970
        span += f" - to_days({10 - 'SUNMONTUEWEDTHUFRISAT'.index(anchor) // 3})"
    return span


def _seconds_east(offset: str) -> int:
    return round(-dt.datetime.strptime(f"1970 {offset}", "%Y %z").timestamp())


def _pandas_columns(notes: Mapping[bytes, bytes]) -> list[dict[str, Any]]:
    return json.loads(notes[b"pandas"])["columns"]


def _pandas_zones(notes: Mapping[bytes, bytes]) -> Iterator[tuple[str, str]]:
    for column in _pandas_columns(notes):
        if zone := (column["metadata"] or {}).get("timezone"):
            yield column["field_name"], zone


def _arrow_zones(notes: Mapping[bytes, bytes]) -> Iterator[tuple[str, str]]:
    """The numbers are those of the fields in Arrow's Message.fbs and Schema.fbs."""
    message = _Flat(base64.b64decode(notes[b"ARROW:schema"])[8:], 0).target()
    for column in message.field(2).target().field(1).target().items():
        with contextlib.suppress(KeyError):
            if column.field(2).number("B") == _TIMESTAMP:
                yield column.field(0).text(), column.field(3).target().field(1).text()


class _Flat(NamedTuple):
    """A place in a FlatBuffer. Reading these few fields spares every user the whole of PyArrow."""

    data: bytes
    at: int

    def number(self, form: str, after: int = 0) -> int:
        return struct.unpack_from("<" + form, self.data, self.at + after)[0]

    def moved(self, distance: int) -> _Flat:
        return _Flat(self.data, self.at + distance)

    def target(self) -> _Flat:
        return self.moved(self.number("I"))

    def field(self, i: int) -> _Flat:
        places, entry = self.moved(-self.number("i")), 4 + 2 * i
        if entry >= places.number("H") or not places.number("H", entry):
            raise KeyError(i)
        return self.moved(places.number("H", entry))

    def items(self) -> Iterator[_Flat]:
        return (self.moved(4 + 4 * i).target() for i in range(self.number("I")))

    def text(self) -> str:
        start = self.target()
        return self.data[start.at + 4 :][: start.number("I")].decode()
