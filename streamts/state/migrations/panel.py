"""Migrations of panels, from format version 2 on."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamts.kernels.panel import buckets
from streamts.kernels.panel.journal import NEVER, STALE
from streamts.kernels.panel.phase import MEMORY
from streamts.kernels.runtime.layout import Field
from streamts.state.migrations.steps import Migration, Stored, take

_DOUBTED = 1  # a pending event that forecasts did not show
_N_OPEN, _STARTED, _NEWEST, _READING, _READ_AT = range(5)  # the words of `marks`
_KEPT = ("count", "offset", "drift", "style", "zone", "seen")


def _split(parts: Stored) -> Stored:
    stored, start = {}, 0
    for name, shape in parts["fields"].items():
        stored[name] = Field(start, tuple(shape)).of(parts["values"])
        start += math.prod(shape)
    return stored


def _join(stored: Stored, n_rows: int) -> tuple[dict[str, list[int]], Any]:
    columns = [x.reshape(n_rows, math.prod(x.shape[1:])) for x in stored.values()]
    values = np.hstack([np.empty((n_rows, 0)), *columns])
    return {name: list(x.shape[1:]) for name, x in stored.items()}, values


def _begin_journals(parts: Stored, layout: None) -> None:
    """Each model becomes its key's checkpoint. Its journal has only what it was yet to learn."""
    stored, n = _split(parts), len(parts["values"])
    old, settings = take(stored, "line"), parts["settings"]
    if "held_y" in stored:  # in version 1
        old["held_event"] = np.column_stack([stored.pop("held_y"), stored.pop("held_x")])
    zeros, aggregate = np.zeros(n), settings.get("aggregate")
    rule = buckets.RULES.index(aggregate) if aggregate else None
    window = old["filled"].shape[1] if "filled" in old else 0
    marks = old["marks"] if window else np.zeros((n, 5))

    closed = old["step"] - marks[:, _N_OPEN]
    is_old = (old["count"] > 0) & ((marks[:, _STARTED] > 0) | (window == 0))
    is_shown = old.get("pending", zeros) > _DOUBTED
    head: Any = np.where(is_shown, old.get("pending_step", zeros), old["step"])
    n_columns = old["held_event"].shape[1] if "held_event" in old else 1
    if window:
        n_columns = 1 if parts["objects"] and not aggregate else old["buckets"].shape[2]
    width = n_columns * (1 if rule is None else buckets.words(rule))

    journals, lengths, objects = [], zeros.copy(), parts["objects"]
    has_news = old.get("pending", zeros) + old["holding"] + window > 0
    for row in range(n) if objects else np.flatnonzero(has_news).tolist():
        key = {name: values[row] for name, values in old.items()}
        model, last, held, pending = objects[row] if objects else [None, None, None, None]
        steps, xs = _unlearned(key, rule, n_columns, held, pending, settings["features"])
        steps = {step: steps[step] for step in sorted(steps) if step > closed[row]}
        journals += [[step, *words.ravel()] for step, words in steps.items()]
        lengths[row] = len(steps)
        if objects:
            objects[row] = [
                [model, last] if is_old[row] else None,
                None,
                xs if rule is None else {},
            ]

    line = {name: old.get(name, zeros) for name in _KEPT} | {
        "head": head,
        "clock": old["step"],
        "until": np.where(closed > old["step"] - window, closed, NEVER),
        "phased": 1.0 * ((old["count"] > 1) | bool(aggregate)),
        "votes": np.repeat(head[:, None], MEMORY if aggregate else 2, axis=1),
        "length": lengths,
        "settled": np.where(is_old, closed, NEVER),
        "learned": zeros + STALE,
    }
    line["votes"][:, 0] = np.where(old["holding"], old["held_step"], head)
    if settings.get("alerts"):
        was_heard = stored.pop("watch.reported") > stored["watch.opened"]  # in a pending step
        line["heard"] = np.repeat(np.where(was_heard, head - window, closed)[:, None], 2, axis=1)
        stored["watch.opened_at"] = closed
    if rule == buckets.RATE:  # it did not keep the reading's time
        line["counter"] = np.column_stack([marks[:, [_READING, _READ_AT]], zeros + np.nan])
    parts["fields"], parts["values"] = _join(line, n)
    parts["model_fields"], models = _join(stored, n)
    parts["checkpoints"], parts["live"] = models if is_old.all() else models[is_old], models[:0]
    parts["journals"] = np.array(journals, float).reshape(-1, 1 + width)


def _unlearned(
    key: Stored, rule: int | None, n_columns: int, held: Any, pending: Any, features: Any
) -> tuple[dict[float, Any], dict[float, Any]]:
    """The words of each open step and each event that was put by, and any features in Python."""
    steps: dict[float, Any] = {}
    xs: dict[float, Any] = {}
    window = len(key.get("filled", ()))
    words = 1 if rule is None else buckets.words(rule)
    for step in np.arange(key["step"] - window + 1, key["step"] + 1).tolist():
        if key["filled"][int(step) % window]:
            old = key["buckets"][int(step) % window]
            if rule is None:
                values = np.where(old[:, buckets.SIZE], old[:, buckets.VALUE], np.nan)
                named = zip(features, values[1:].tolist(), strict=False)
                steps[step] = values[:n_columns]
                xs[step] = {name: x for name, x in named if x == x} or None
            else:
                steps[step] = new = np.zeros((n_columns, words))
                new[:, buckets.TIME] = key["marks"][_NEWEST]
                new[:, : old.shape[1]] = old

    is_same_kind = (key["held_style"] > 0) == (key["style"] > 0)
    is_on_grid = key["holding"] and is_same_kind and key["held_offset"] == key["offset"]
    for name, is_there, kept in [
        ("pending", key.get("pending"), pending),
        ("held", is_on_grid, held),
    ]:
        if not is_there:
            continue
        step, event = float(key[f"{name}_step"]), key.get(f"{name}_event", np.empty(0))
        if rule is None:
            steps[step] = event[:n_columns] if kept is None else np.array([kept[0]], float)
            xs[step] = kept and kept[1]
            continue
        own = steps.setdefault(step, np.zeros((n_columns, words)))
        for k in range(n_columns):
            for _ in range(int(event[-1])):
                buckets.add(own[k], buckets.feature_rule(rule) if k else rule, event[k], event[-2])
    return steps, xs


MIGRATIONS: list[Migration] = [(3, "Panel", _begin_journals)]
