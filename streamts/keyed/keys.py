"""A Panel as a collection of keys: looking them up, dropping them, and storing them."""

from __future__ import annotations

import abc
import copy
import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, Self, TypeVar, cast

import numpy as np

from streamts import state
from streamts.base.forecaster import Forecaster
from streamts.kernels.panel.journal import NEVER, STALE
from streamts.keyed import alerts, frames, snapshots
from streamts.keyed.base import BasePanel
from streamts.keyed.groups.lending import Groups
from streamts.keyed.naming import Key, check_key, fit
from streamts.keyed.runner import Events
from streamts.keyed.settings import BINDING, MAX_CELLS, describe
from streamts.keyed.waves import Waves
from streamts.state.container import VERSION
from streamts.state.models import is_ours
from streamts.state.settings import check_same

Method = TypeVar("Method", bound=Callable[..., Any])
_WAVES = "alert_by", "groups"  # the settings that say which keys' alerts are merged


def in_turn(method: Method) -> Method:
    @functools.wraps(method)
    def locked(self: Keys, *args: Any, **options: Any) -> Any:
        with self._lock:
            return method(self, *args, **options)

    return cast(Method, locked)


class Keys(BasePanel):
    bookmark: Any
    _waves: Waves | None
    _compiled: bool
    _groups: Groups | None
    _whole: Groups
    _last_frame: frames.Kind | None
    _envelopes: snapshots.KeyEnvelopes
    _stores_live = (
        False  # for a store that is read at every event: it is larger, but needs no replay
    )

    @abc.abstractmethod
    def _start(self, model: Any) -> None:
        """Begin with no keys."""

    @abc.abstractmethod
    def _events(self, frame: frames.Frame, sort: bool) -> AbstractContextManager[Events]:
        """Read a frame, as `batches.events` does."""

    @in_turn
    def __len__(self) -> int:
        self._table.sweep()
        return len(self._table.rows)

    @in_turn
    def __iter__(self) -> Iterator[Key]:
        self._table.sweep()
        return iter(list(self._table.rows))

    @in_turn
    def __contains__(self, key: Any) -> bool:
        return self._table.find(key) is not None

    @in_turn
    def __getitem__(self, key: Any) -> Any:
        """A copy of a key's model."""
        return self._runner.model_of(self._row_of(key))

    def _row_of(self, key: Any) -> int:
        if (row := self._table.find(key)) is None:
            raise KeyError(key)
        return row

    @property
    @in_turn
    def n_glitches(self) -> dict[Key, int]:
        """How many values each key's model has held back, if it is one that does."""
        keys, fields = list(self), self._table.layout.fields
        if not (names := [name for name in fields if name.endswith(".n_glitches")]):
            return {}
        self._runner.catch_up(self._table.used())
        counts = fields[names[0]].of(self._table.states)[self._table.used()]
        return dict(zip(keys, counts.astype(int).tolist(), strict=True))

    @in_turn
    def forget(self, key: Any) -> None:
        """Drop a key, if it is there. Its next event starts it afresh."""
        self._table.forget(key)

    @in_turn
    def expire(self, before: Any) -> list[Key]:
        """Drop the keys whose last step, open or not, is earlier than `before`. Return them."""
        position, style = self._clock.read(before)
        rows, column = self._table.used(), self._table.column
        steps, styles = np.maximum(column("head"), column("until"))[rows], column("style")[rows]
        lasts = self._runner.positions(rows, steps, self._clock)
        return self._table.forget_where((lasts < position) & ((styles == 0) == (style == 0)))

    # Copies and stored state

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Self:
        """A panel with the same settings, but for `new_params`.

        It has no keys, unless you `include_attributes`. Then its model and grid cannot change.
        """
        clone = type(self)(**self.settings | (new_params or {}))
        if include_attributes:
            clone.check_fits(self)
            with self._lock:
                stored: dict[str, Any] = {"version": VERSION} | self._export(live=True)
            clone._check_keys(stored["keys"])
            alerts.refit(stored, self._detector, clone._detector, clone._export(live=True))
            snapshots.import_all(clone._runner, clone._clock, stored)
            if clone.alerts and not self.alerts:
                clone._start_detectors()
            if clone._waves and all(clone.settings[x] == self.settings[x] for x in _WAVES):
                clone._waves.load(stored["waves"])
            clone.bookmark = copy.deepcopy(self.bookmark)
        return clone

    def _start_detectors(self) -> None:
        """They learn what the journals have, and raise no alert for it."""
        rows = self._table.used()
        self._table.column("learned")[rows], self._table.column("heard")[rows] = STALE, NEVER
        self._runner.catch_up(rows, hush=True)

    def __setattr__(self, name: str, value: Any) -> None:
        """The settings of alerts can change, and the keys keep what they have learned."""
        if name not in ("alerts", "alert_by") or "_lock" not in vars(self):
            return super().__setattr__(name, value)
        with self._lock:
            changed = vars(self.clone({name: value}, include_attributes=True))
            vars(self).pop("_whole", None)
            vars(self).update(
                changed | {name: vars(self)[name] for name in ("_lock", "_last_frame")}
            )

    def __repr__(self) -> str:
        return f"Panel({describe(self.settings)})"

    @in_turn
    def dump_key(self, key: Any, *, allow_pickle: bool = False) -> bytes:
        """One key's state, for an engine that stores each key apart."""
        row = self._row_of(key)
        data = self._envelopes.dump(row)
        if data is None:
            single = self.clone()
            single._adopt("" if isinstance(self.key, str) else ("",) * len(self.key), self, row)
            single._stores_live = True
            data = state.dumps(single, allow_pickle=allow_pickle)
            if self._takes_envelopes:
                self._envelopes.remember(row, data)
        return data

    @in_turn
    def load_key(self, key: Any, data: bytes, *, allow_pickle: bool = False) -> None:
        """Give `key` the state that `dump_key` stored from a panel with the same model and grid."""
        key = check_key(self.key, key)
        if type(data) is bytes and self._envelopes.load(key, data):
            return
        single = state.loads(data, allow_pickle=allow_pickle)
        if not isinstance(single, Keys) or len(single._table.rows) != 1:
            raise state.StateError("The state is not that of one key. Store it with dump_key.")
        self.check_fits(single)
        if repr(single._detector) != repr(self._detector):
            single.alerts = self.alerts
        if self._compiled and self.model._key() != single.model._key():
            self._take_on_members(single.model)
        self._adopt(key, single, 0)
        if self._takes_envelopes:
            self.dump_key(key, allow_pickle=allow_pickle)  # for a panel that only loads

    @property
    def _takes_envelopes(self) -> bool:
        """Whether a key's file ends with its row as it is. Expiry counts from each load."""
        return self._compiled and not self._table.patience and is_ours(self)

    def check_fits(self, other: Keys) -> None:
        """Raise `StateError` unless the keys of `other` could carry on here."""
        check_same({name: getattr(self, name) for name in BINDING}, other.settings)

    def _check_keys(self, keys: list[Any]) -> None:
        if not fit(self.key, keys):
            raise state.StateError(f"The stored keys do not have the fields of key={self.key!r}.")

    def _take_on_members(self, model: Forecaster) -> None:
        """A key carries on with the pool that it was stored with, which all rows must share."""
        if len(self):
            raise state.StateError(
                "The state is from a release whose model has other members. Load it into a panel "
                "that has no keys."
            )
        vars(self)["model"] = model  # its settings are the same
        self._start(model)

    def _adopt(self, key: Key, other: Keys, row: int) -> None:
        stored = snapshots.export_rows(other._runner, other._clock, np.array([row]), live=True)
        snapshots.import_row(self._runner, self._clock, key, stored | {"version": VERSION})

    @in_turn
    def _parts(self) -> dict[str, Any]:
        return self._export(live=self._stores_live, rings=self._stores_live)

    def _export(self, **options: bool) -> dict[str, Any]:
        keys = list(self)
        return {
            "settings": self.settings,
            "progress": self._table.progress.tolist(),
            **({} if self._table.mutes is None else {"mutes": self._table.mutes.copy()}),
            "keys": keys,
            "bookmark": self.bookmark,
            "waves": self._waves.dump() if self._waves else [],
            **snapshots.export_rows(self._runner, self._clock, self._table.used(), **options),
        }

    def _assemble(self, stored: dict[str, Any]) -> None:
        settings = stored["settings"]
        if isinstance(model := settings["model"], Forecaster) and model._reads_features:
            model._check_room(len(settings["features"]), stored["checkpoints"].size or MAX_CELLS)
        self.__init__(**settings)  # type: ignore[misc]
        self._check_keys(stored["keys"])
        snapshots.import_all(self._runner, self._clock, stored)
        self.bookmark = stored.get("bookmark")
        if self._waves:
            self._waves.load(stored["waves"])

    def __copy__(self) -> Self:
        return copy.deepcopy(self)
