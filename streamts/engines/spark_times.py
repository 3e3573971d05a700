"""Times cross between Spark and Python as whole numbers.

Spark's own conversion gives pandas local times in nanoseconds. That confuses the two hours at the
end of daylight saving, and one timestamp in the year 9999 stops the query.
"""

from __future__ import annotations

import datetime as dt
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as F

from streamts.keyed import Panel
from streamts.timegrid.frequency import DAY, EARLIEST, LATEST

NOT_A_TIME = np.iinfo(np.int64).min  # NumPy reads it as NaT
_ZONED = r":[\d.]+\s*[A-Za-z+-]"  # text in which something follows the time of day


class Times(NamedTuple):
    """The forms of a time column and of its results: "instant", "wall", "date" or "number".

    The column may also be "text".
    """

    given: str
    returned: str
    tz: str | None  # the panel's
    session_zone: str | None  # if it decides the steps

    @classmethod
    def of(cls, events: DataFrame, panel: Panel) -> Times:
        kind = events.schema[panel.time].dataType
        if isinstance(kind, types.TimestampType | types.StringType):
            given, returned = "text" if isinstance(kind, types.StringType) else "instant", "instant"
        elif isinstance(kind, types.TimestampNTZType):
            given, returned = "wall", "instant" if panel.tz else "wall"
        elif isinstance(kind, types.DateType):
            given = returned = "date"
        elif isinstance(kind, types.NumericType):
            given, returned = "number", "instant" if panel.time_unit else "number"
        else:
            raise TypeError(
                f"Column {panel.time!r} must hold timestamps, dates, text or numbers, but is "
                f"{kind.simpleString()}."
            )
        zone = None
        if given in ("instant", "text") and not panel.tz:  # Spark spells out aliases such as PST
            zone = events.sparkSession.sql("values (date_format(now(), 'VV'))").collect()[0][0]
        return cls(given, returned, panel.tz, zone)

    def encode(self, times: Column) -> Column:
        """In Spark: microseconds since 1970, unless the times are numbers already."""
        if self.given == "number":
            return times.cast("double")
        if self.given == "text" and self.tz:  # Spark would take it to be in the session's zone
            local = F.convert_timezone(
                F.lit(self.tz), F.lit("UTC"), times.try_cast("timestamp_ntz")
            )
            micros = F.when(times.rlike(_ZONED), F.unix_micros(times.try_cast("timestamp")))
            micros = micros.otherwise(_wall_micros(local))
        elif self.given in ("instant", "text"):
            micros = F.unix_micros(times.try_cast("timestamp"))
        elif self.given == "wall":
            micros = _wall_micros(times)
        else:
            micros = F.try_multiply(F.unix_date(times).cast("long"), F.lit(DAY))
        return F.when(micros.between(EARLIEST + DAY, LATEST - DAY), micros).otherwise(NOT_A_TIME)

    def read(self, encoded: pd.Series) -> Any:
        """In Python: a column that Panel takes."""
        if self.given == "number":
            return encoded
        times = encoded.to_numpy().view("M8[us]")
        if self.given in ("instant", "text"):
            zone = _zone(self.tz or self.session_zone or "UTC")
            return pd.Series(pd.DatetimeIndex(times, tz="UTC").tz_convert(zone))
        return times.astype("M8[D]") if self.given == "date" else times

    def distinct(self, encoded: pd.Series) -> list[Any]:
        """In Python: the times that can be read, in order, as `Panel.advance` takes them."""
        known = encoded[encoded != NOT_A_TIME].dropna().drop_duplicates().sort_values()
        return self.read(known).tolist()

    def decode(self, numbers: Column) -> Column:
        """In Spark: the times for the numbers that came back."""
        if self.returned == "instant":
            return F.timestamp_micros(numbers)
        if self.returned == "number":
            return numbers
        wall = F.timestamp_add("MICROSECOND", numbers, _wall_epoch())
        return wall.cast("date") if self.returned == "date" else wall


def _zone(name: str) -> str | dt.tzinfo:
    """Java's name for a zone, which may be an offset such as GMT+08:00 or Z, for pandas."""
    if not (offset := re.fullmatch(r"(?:UTC?|GMT)?(Z|[+-]\d\d:[\d:]+)?", name)):
        return name
    return dt.datetime.strptime(offset[1], "%z").tzinfo or dt.UTC if offset[1] else "UTC"


def _wall_micros(times: Column) -> Column:
    """Spark's `timestampdiff` would pass through the session's zone, which lacks an hour."""
    seconds = (times - _wall_epoch()).cast("decimal(19, 6)")
    return (seconds * 1_000_000).cast("long")


def _wall_epoch() -> Column:
    return F.lit("1970-01-01").cast("timestamp_ntz")
