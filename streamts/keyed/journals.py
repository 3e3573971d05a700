"""What a Panel's journals hold: a summary of each key, and a new Panel that is taught from them."""

from __future__ import annotations

import copy
import warnings
from typing import Any, TypeVar

import numpy as np

from streamts.base.checks import check_number
from streamts.kernels.panel import buckets, watch
from streamts.kernels.panel.journal import NEVER, STALE, STEP
from streamts.kernels.panel.timeline import ELAPSED
from streamts.kernels.runtime.layout import Ints, Matrix, Vector
from streamts.keyed import batches, frames
from streamts.keyed.frames import Frame
from streamts.keyed.keys import Keys
from streamts.keyed.objects import ObjectRunner
from streamts.keyed.settings import history_of
from streamts.keyed.snapshots import STYLE_FIELDS
from streamts.timegrid.clock import NAIVE

Same = TypeVar("Same", bound=Keys)
_GRID = ("freq", "tz", "aggregate")  # the settings that made the journals' steps


def summary(panel: Keys, kind: frames.Kind) -> Any:
    if clash := {"count", "mae"} & {*panel.key_fields, panel.time}:
        raise ValueError(f"A summary has a column {clash.pop()!r} of its own. Rename yours.")
    keys, runner, table = list(panel), panel._runner, panel._table
    rows = table.used()
    owners, slots = table.entry_slots(rows)
    last = np.maximum(table.column("head"), table.column("until"))
    is_reached = table.column("entries")[owners, slots, STEP] <= last[owners]
    counts = np.bincount(owners[is_reached], minlength=len(last)) - table.column("strays")
    columns = {
        "count": (counts + table.column("n_settled"))[rows].astype(np.int64),
        "mae": runner.recent_errors(rows),
    }
    if panel.alerts:
        runner.catch_up(rows)
        latest = table.layout.fields["watch.latest"].of(table.states)
        columns["incident"] = latest[rows, watch.INCIDENT] > 0
    positions, styles = runner.last_steps(rows)
    before = positions - panel._clock.widths(styles), styles
    columns = {name: values[:, None] for name, values in columns.items()}
    return batches.long_frame(columns, panel.key, keys, panel._clock, before, kind)


def steps_of(panel: Keys, key: Any) -> tuple[Ints, Vector]:
    """The position and the value of each step in a key's journal."""
    table, runner = panel._table, panel._runner
    owners, slots = table.entry_slots(np.array([table.rows[key]]))
    steps = table.column("entries")[owners, slots, STEP]
    found, values = runner.read_steps(owners, steps)
    return runner.positions(owners, steps, panel._clock)[found >= 0], values[found >= 0, 0]


def values_at(panel: Keys, frame: Any) -> tuple[Vector, Ints]:
    """For each row of a frame, the journal's value or NaN, and how far its key has gone past it."""
    source, table, runner = Frame(frame), panel._table, panel._runner
    (codes, keys), (positions, styles) = source.keys(panel.key), source.times(panel._clock)
    rows = table.find_many(keys)[codes]
    known, values, ages = rows >= 0, np.full(len(rows), np.nan), np.full(len(rows), -1)
    rows, widths = rows[known], panel._clock.widths(styles[known])
    offsets = table.column("offset")[rows].astype(np.int64)
    steps = (positions[known] - offsets + widths // 2) // widths
    values[known] = runner.read_steps(rows, steps)[1][:, 0]
    ages[known] = table.column("head")[rows] - steps
    return values, ages


def are_whole(panel: Keys) -> bool:
    """Whether the journals hold all that the keys have learned."""
    return not panel._table.have_checkpoints(panel._table.used()).any()


def relearn(panel: Same, changes: dict[str, Any]) -> Same:
    new = panel.clone(changes)
    if "history" not in changes and history_of(new) < history_of(panel):
        new = new.clone({"history": history_of(panel)})
    for name in _GRID:
        if getattr(new, name) != getattr(panel, name):
            raise ValueError(
                f"{name} cannot change, since the journals hold steps and not the events that made "
                "them. Build a new Panel, and learn from the source."
            )
    keys, old = list(panel), panel._table
    new._check_keys(keys)
    rows, lengths = old.used(), old.column("length")[old.used()]
    if (longest := int(lengths.max(initial=0))) >= new._table.column("entries").shape[1]:
        raise ValueError(f"history must be at least {longest}, since a journal is that long.")
    if n_old := int(old.have_checkpoints(rows).sum()):
        warnings.warn(
            f"{n_old:,} of {len(rows):,} keys have steps that are older than their journals, which "
            "the new panel has not learned. To keep more steps, raise history.",
            stacklevel=4,
        )
    keys = [key for key, length in zip(keys, lengths.tolist(), strict=True) if length]
    rows, new_rows = rows[lengths > 0], new._table.admit(keys, limited=False)[1]
    _copy_timelines(panel, rows, new, new_rows)
    _copy_entries(panel, rows, new, new_rows)
    new._runner.catch_up(new_rows, hush=True)
    new.bookmark, new._last_frame = copy.deepcopy(panel.bookmark), panel._last_frame
    return new


def _copy_timelines(panel: Keys, rows: Ints, new: Keys, new_rows: Ints) -> None:
    """Each key keeps its place in time, and has learned nothing."""
    theirs, ours = panel._table.column, new._table.column
    shapes = dict(panel._runner.line_plan.layout.schema)
    for name, shape in new._runner.line_plan.layout.schema:
        if name != "entries" and shapes.get(name) == shape:
            ours(name)[new_rows] = theirs(name)[rows]
        elif name == "owners":
            ours(name)[new_rows] = NEVER
    for name, value in [
        ("settled", NEVER),
        ("heard", NEVER),
        ("learned", STALE),
        ("recent", STALE),
    ]:
        ours(name)[new_rows] = value
    ours("n_settled")[new_rows] = ours("start")[new_rows] = 0.0
    zones = [style.zone for style in panel._clock.styles[NAIVE + 1 :]]
    numbers = np.array([*range(NAIVE + 1), *map(new._clock.style, zones)])
    for name in STYLE_FIELDS:
        ours(name)[new_rows] = numbers[theirs(name)[rows].astype(np.int64)]
    if new._runner.job.in_zone:
        zone = ours("zone")[new_rows]
        ours("zone")[new_rows] = np.where(zone, zone, ours("style")[new_rows])
    new._table.progress[:] = panel._table.progress
    new._table.mutes = copy.copy(panel._table.mutes) if new.alerts else None
    if not panel._table.patience:
        ours("seen")[new_rows] = panel._table.progress[ELAPSED]


def _copy_entries(panel: Keys, rows: Ints, new: Keys, new_rows: Ints) -> None:
    owners, slots = panel._table.entry_slots(rows)
    entries, rule = panel._table.column("entries")[owners, slots], panel._runner.job.rules.rule
    steps, words = entries[:, STEP], buckets.words(rule) if panel.aggregate else 1
    if rule == buckets.PERCENTILE:  # in case its sketch is left behind
        entries[:, 1 + buckets.VALUE] = panel._runner.read_steps(owners, steps)[1][:, 0]
    features = _features_in(panel, entries[:, 1 + words :], words, owners, steps)
    if unknown := [name for name in new._runner.features if name not in features]:
        warnings.warn(
            f"The journals do not hold {', '.join(map(repr, unknown))}, so the new panel learns "
            "that from its next events only.",
            stacklevel=5,
        )
    blank = np.full((len(steps), words), 0.0 if panel.aggregate else np.nan)
    chosen = {name: features.get(name, blank) for name in new._runner.features}
    places = new._table.entry_slots(new_rows)
    if isinstance(runner := new._runner, ObjectRunner):
        objects = new._table.objects
        objects.update({row: [None, None, {}] for row in new_rows.tolist()})
        if chosen and not panel.aggregate:
            events = zip(*(values[:, 0].tolist() for values in chosen.values()), strict=True)
            for row, step, x in zip(places[0].tolist(), steps.tolist(), events, strict=True):
                objects[row][2][step] = runner._select(dict(zip(chosen, x, strict=True)))
            chosen = {}
    numbers = [_as_numbers(name, values) for name, values in chosen.items()]
    new._table.column("entries")[places] = np.hstack([entries[:, : 1 + words], *numbers])


def _features_in(
    panel: Keys, columns: Matrix, words: int, owners: Ints, steps: Vector
) -> dict[str, Any]:
    """Each feature's words in some entries, whether those hold them or Python does."""
    names, objects = panel._runner.features, panel._table.objects
    if columns.shape[1] or not names:
        return {name: columns[:, k * words : (k + 1) * words] for k, name in enumerate(names)}
    places = zip(owners.tolist(), steps.tolist(), strict=True)
    xs = [objects[row][2].get(step) or {} for row, step in places]
    return {name: np.fromiter((x.get(name) for x in xs), object)[:, None] for name in names}


def _as_numbers(name: str, values: Any) -> Matrix:
    if values.dtype != object:
        return values
    return np.array([check_number(f"Feature {name!r}", x) for x in values[:, 0]])[:, None]
