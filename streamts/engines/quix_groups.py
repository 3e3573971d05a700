"""Groups in Quix, whose store has each key apart. Once a step, a group's keys are all read."""

from __future__ import annotations

import functools
from typing import Any

import orjson

from streamts.engines.quix_store import Store
from streamts.keyed import Panel
from streamts.keyed.groups.lending import Groups
from streamts.keyed.naming import Key, parts_of

KEPT = 256  # groups whose models stay in memory. Others are learned again when they are needed


class Rosters:
    """Keeps a list of each group's keys in the store, under the message key that they share."""

    def __init__(self, panel: Panel, warm: Panel, field: str, name: str, pickles: bool) -> None:
        self._panel, self._warm, self._name, self._pickles = panel, warm, name, pickles
        self._field, self._place = field, panel.key_fields.index(field)
        self._slot = f"{name}|keys".encode()
        self._groups_of = functools.lru_cache(KEPT)(lambda *_: Groups(panel, field))
        self._warm_keys: dict[Any, list[Key]] = {}
        for key in warm:
            self._warm_keys.setdefault(parts_of(key)[self._place], []).append(key)

    def refusal(self, key: Key, message_key: Any) -> str | None:
        value = parts_of(key)[self._place]
        text = message_key.decode(errors="replace") if type(message_key) is bytes else message_key
        if str(text) in (str(value), orjson.dumps(value).decode()):
            return None
        return (
            f"With groups, the message key must be the event's {self._field}, so that a group's "
            f"keys lie together. Read the topic with group_by={self._field!r}."
        )

    def open(self, key: Key, store: Store, is_new: bool) -> None:
        """Let the panel's next result hear from the group of `key`."""
        if is_new:
            store.set(self._slot, orjson.dumps([*dict.fromkeys([*self._listed(store), key])]))
        groups = self._groups_of(parts_of(key)[self._place], self._panel._runner)
        groups.source = functools.partial(self._gather, key, store)
        self._panel._groups = groups

    def _listed(self, store: Store) -> list[Key]:
        return [*map(tuple, orjson.loads(store.get(self._slot) or b"[]"))]

    def _gather(self, key: Key, store: Store) -> Any:
        group, options = self._panel.clone(), {"allow_pickle": self._pickles}
        group.load_key(key, self._panel.dump_key(key, **options), **options)
        warm_keys = self._warm_keys.get(parts_of(key)[self._place], ())
        for other in {*self._listed(store), *warm_keys} - {key}:
            if not (stored := store.get(slot_of(self._name, other))) and other in self._warm:
                stored = self._warm.dump_key(other, **options)
            if stored:
                group.load_key(other, stored, **options)
        store.set(self._slot, orjson.dumps([*group]))  # without those that have expired
        return group._runner


def slot_of(name: str, key: Key) -> bytes:
    return f"{name}|{key!a}".encode()
