"""A Panel's settings and parts, for the modules that `panel.py` is built from."""

from __future__ import annotations

import abc
import datetime as dt
import functools
import inspect
from typing import Any

from streamts.anomaly import IncidentDetector
from streamts.keyed.batches import Runner
from streamts.keyed.naming import Name, fields_of
from streamts.keyed.table import Table
from streamts.state.models import Storable
from streamts.time_series.quantiles import Columns
from streamts.timegrid.clock import Clock


class BasePanel(Storable):
    """`Panel` describes each setting, and sets all of these."""

    model: Any
    freq: str | int | dt.timedelta
    horizon: int
    key: Name
    time: str
    target: str
    features: tuple[str, ...]
    groups: tuple[tuple[str, ...], ...] | None
    aggregate: str | None
    lateness: int
    history: int | None
    absent: str | None
    calendar: bool
    holidays: str | None
    quantiles: tuple[float, ...]
    alerts: bool | IncidentDetector
    alert_by: tuple[str, ...] | None
    keep: tuple[str, ...]
    tz: str | None
    max_gap: int
    expire_after: int | None
    max_keys: int

    _columns: Columns
    _detector: IncidentDetector | None
    _runner: Runner
    _table: Table
    _clock: Clock

    @property
    def key_fields(self) -> tuple[str, ...]:
        """The names of the fields that make up a key."""
        return fields_of(self.key)

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in _parameters(type(self))}

    @property
    @abc.abstractmethod
    def lists(self) -> tuple[str, ...]: ...

    @property
    @abc.abstractmethod
    def scalars(self) -> dict[str, type]: ...


def plain_class(cls: type) -> type:
    """Panel itself, whose arguments a user's subclass may not share."""
    panels = (base for base in reversed(cls.__mro__) if issubclass(base, BasePanel))
    return next(base for base in panels if "__init__" in vars(base))


@functools.cache
def _parameters(cls: type) -> tuple[str, ...]:
    return tuple(inspect.signature(plain_class(cls)).parameters)
