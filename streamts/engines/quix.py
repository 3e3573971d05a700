"""Forecasting in Quix Streams, with each key's state in Quix's store."""

from __future__ import annotations

import datetime as dt
from typing import TYPE_CHECKING, Any

from streamts.engines.template import check_template
from streamts.keyed import Panel
from streamts.keyed.frames import REFUSALS
from streamts.keyed.table import check_key
from streamts.state import dumps

if TYPE_CHECKING:
    from quixstreams import State
    from quixstreams.dataframe import StreamingDataFrame

__all__ = ["forecast"]

_UNKEYED = (
    "The message has no key, so its series could be split across partitions. "
    "Call group_by on the key field first."
)


def forecast(
    sdf: StreamingDataFrame,
    panel: Panel,
    *,
    xs: str | None = None,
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
        An empty Panel, which gives the model and the settings. It is left as it is.
    xs
        The field of an event that holds the features of each step ahead, as a list of dicts.
    name
        What the state is stored under. Give each call on one topic its own.
    ttl
        Forget a key once it has been idle for this long, by the messages' timestamps.
    allow_pickle
        Whether a model from outside streamts may be stored, which takes pickle.
    """
    panel = check_template(panel)
    if panel.expire_after is not None:
        raise ValueError("In Quix, idle keys expire by ttl. Pass that in place of expire_after.")
    dumps(panel, allow_pickle=allow_pickle)  # refuses now what could not be stored later

    def step(event: Any, message_key: Any, timestamp: int, headers: Any, state: State) -> Any:
        if message_key is None:
            return panel.refuse(event, _UNKEYED)
        try:
            key = check_key(panel.key, event[panel.key])
        except (*REFUSALS, LookupError):
            return panel.process(event)  # which says what is wrong with it
        slot = f"{name}|{key!a}".encode()
        # The panel keeps no key between events: a rebalance may give it to another process.
        try:
            if (stored := state.get_bytes(slot)) is not None:
                panel.load_key(key, stored, allow_pickle=allow_pickle)
            result = panel.process(event, None if xs is None else event.get(xs))
            if result["status"] != "invalid":
                state.set_bytes(slot, panel.dump_key(key, allow_pickle=allow_pickle), ttl=ttl)
            return result
        finally:
            panel.forget(key)

    return sdf.apply(step, stateful=True, metadata=True)
