"""Forecasting in Quix Streams, with each key's state in Quix's store."""

from __future__ import annotations

import contextlib
import datetime as dt
import json
from typing import TYPE_CHECKING, Any

import orjson

from streamts.engines import quix_groups, quix_keys, quix_offsets, quix_store
from streamts.engines.panels import as_duplicate, confined, shared_field, snapshot
from streamts.keyed import Panel
from streamts.keyed.frames import REFUSALS
from streamts.keyed.naming import key_in
from streamts.state import dumps

if TYPE_CHECKING:
    from quixstreams import Application
    from quixstreams.dataframe import StreamingDataFrame

__all__ = ["forecast", "read"]

_MAX_DEPTH = 254  # of the JSON that Quix can write
_REGROUPED_HISTORY = 1_024  # steps. In a backlog, one partition's events all come before another's
_UNKEYED = (
    "The message has no key, so its series could be split across partitions. "
    "Read the topic with group_by set to the key field."
)


def read(
    app: Application, topic: str, *, group_by: str | None = None, **options: Any
) -> StreamingDataFrame:
    """The JSON events of a topic, read so that no message can stop the application.

    `NaN` is read as null. A message that is not JSON passes as text, and so is invalid.

    Parameters
    ----------
    app
        The application.
    topic
        The topic's name.
    group_by
        A field of the panel's key, if the messages are not keyed by series already. With `groups`,
        the field that those share.
    options
        Further arguments of `app.topic`.
    """
    from quixstreams.models import JSONDeserializer

    def key_of(event: Any) -> str | int:
        key = event.get(group_by) if isinstance(event, dict) else None
        return key if isinstance(key, str | int) else ""

    sdf = app.dataframe(
        app.topic(topic, value_deserializer=JSONDeserializer(loads=_parse), **options)
    )
    if group_by is None:
        return sdf
    sdf = sdf.set_headers(quix_offsets.attach).group_by(key_of, name=group_by)
    return sdf.set_headers(quix_offsets.detach)


def _parse(message: bytes | bytearray) -> Any:
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        try:
            event = orjson.loads(message)
        except ValueError:
            return orjson.loads(orjson.dumps(json.loads(message)))  # only json takes NaN
        if len(message) > _MAX_DEPTH:
            orjson.dumps(event)  # Quix has to write it again, and reads deeper than it writes
        return event
    return message.decode(errors="replace")


def forecast(
    sdf: StreamingDataFrame,
    panel: Panel,
    *,
    xs: str | None = None,
    advance: str | None = None,
    name: str = "streamts",
    ttl: dt.timedelta | None = None,
    allow_pickle: bool = False,
) -> StreamingDataFrame:
    """Turn each event of `sdf` into the result of `panel.process`.

    All events of a series must have the same message key, which several series may share.

    Parameters
    ----------
    sdf
        Events, as dicts with the panel's fields.
    panel
        Gives the model and the settings. A key that Quix has no state for starts from what this
        panel has learned of it. The panel is left as it is.
    xs
        The field of an event that holds the features of each step ahead, as a list of dicts.
    advance
        A field that is true in a message that only tells the time. Such a message closes its key's
        steps before its time, and gives the results of `panel.advance`.
    name
        What the state is stored under. Give each call on one topic its own.
    ttl
        Forget a key once it has been idle for this long, by the messages' timestamps.
    allow_pickle
        Whether a model from outside streamts may be stored, which takes pickle.
    """
    warm = snapshot(panel)
    panel = warm.clone({"max_keys": quix_keys.MAX_BYTES})  # more than are ever loaded
    if panel.expire_after is not None:
        raise ValueError("In Quix, idle keys expire by ttl. Pass that in place of expire_after.")
    if ttl is not None and not (isinstance(ttl, dt.timedelta) and ttl > dt.timedelta()):
        raise ValueError(f"ttl must be a timedelta above zero, but is {ttl!r}.")
    dumps(panel, allow_pickle=allow_pickle)  # refuses now what could not be stored later

    if panel.history is None and any("repartition__" in topic.name for topic in sdf.topics):
        panel = panel.clone({"history": _REGROUPED_HISTORY})
    offsets, loaded = quix_offsets.Offsets(), quix_keys.Loaded(confined(panel), allow_pickle)
    field = shared_field(panel)
    rosters = field and quix_groups.Rosters(panel, warm, field, name, allow_pickle)

    def answer(event: Any, is_tick: bool) -> list[dict[str, Any]]:
        if not is_tick:
            return [panel.process(event, None if xs is None else event.get(xs))]
        try:
            return panel.advance(event.get(panel.time))
        except REFUSALS as error:
            return [panel.refuse({panel.target: None} | event, str(error))]

    def step(
        event: Any, message_key: Any, stamp: int, store: quix_store.Store
    ) -> list[dict[str, Any]]:
        if message_key is None:
            return [panel.refuse(event, _UNKEYED)]
        try:
            key = key_in(panel.key, event)
        except (*REFUSALS, LookupError):
            return [panel.process(event)]  # which says what is wrong with it
        if rosters and (refusal := rosters.refusal(key, message_key)):
            return [panel.refuse(event, refusal)]
        slot = quix_groups.slot_of(name, key)
        if not (stored := store.get(slot)) and key in warm:
            stored = warm.dump_key(key, allow_pickle=allow_pickle)
        is_tick = advance is not None and bool(event.get(advance))
        loaded.open(key, stored, alone=is_tick)  # a tick moves every key of the panel
        if rosters:
            rosters.open(key, store, is_new=not stored)
        results = answer(event, is_tick)
        if not results or results[0]["status"] == "invalid":
            panel.forget(key)
        elif panel.aggregate and not offsets.admit(store, slot, stamp):
            panel.forget(key)
            return [*map(as_duplicate, results)]
        else:
            store.set(slot, loaded.dump(key))
        return results

    return quix_store.apply(sdf, step, ttl)
