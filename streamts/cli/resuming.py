"""How `streamts forecast --state` brings a stored Panel and the rows of a new file together."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from streamts.cli import keying, models
from streamts.cli.messages import CommandError, count, listing, note, report_warning

if TYPE_CHECKING:
    from streamts.keyed import Panel
    from streamts.tables.grid import Grid
    from streamts.tables.table import Options

_READING = "missing", "empty", "decimal"  # flags that say what a source's cells mean
_LONGEST_HISTORY = 4_096  # steps, which the next run has to learn again


def frame(panel: Panel, grid: Grid) -> dict[str, Any]:
    """The rows of a grid, as the panel's fields."""

    from streamts.keyed.frames import Instants
    from streamts.keyed.naming import as_columns

    times = grid.times.view("M8[us]") if grid.dated else grid.times
    keys = as_columns(panel.key, keying.keys_of(panel, grid))
    return {
        **{name: parts[grid.codes] for name, parts in keys.items()},
        panel.time: times.view(Instants) if grid.is_utc else times,
        panel.target: grid.y,
        **dict(zip(panel.features, grid.features.values(), strict=True)),
    }


def history_for(past: Grid, periods: list[int], args: argparse.Namespace) -> int | None:
    """Enough for corrections of the whole of a usual file, and for any season still to come."""
    from streamts.keyed.settings import AUTO_HISTORY

    if not args.state:
        return None
    may_come = past.step.periods(_LONGEST_HISTORY) if past.dated and not args.periods else []
    awaited = set(may_come) - set(past.periods() if may_come else ())
    awaited |= {*(periods if args.groups else ())}  # groups learn from the journals
    return max(AUTO_HISTORY, min(2 * max(awaited, default=0), _LONGEST_HISTORY))


def choices(args: argparse.Namespace, periods: list[int], horizon: int) -> dict[str, Any]:
    """The bookmark of a new panel: how to read its files, and to rebuild it with other seasons."""
    model = {} if args.periods else {"model": args.model, "periods": periods, "horizon": horizon}
    return model | {"reading": {flag: getattr(args, flag) for flag in (*_READING, "absent")}}


def recall_reading(panel: Panel, options: Options, given_absent: str | None) -> Options:
    """Read as earlier runs were told to, since a few new rows may not show a marker like -999."""
    panel.bookmark = {} if panel.bookmark is None else panel.bookmark
    if not isinstance(panel.bookmark, dict):  # a program's own
        return options
    flags = panel.bookmark.setdefault("reading", {"absent": options.absent})
    flags |= {flag: getattr(options, flag) or flags.get(flag) for flag in _READING}
    flags["absent"] = given_absent or flags["absent"]  # `options` has the panel's, given or not
    is_default = options.repeats == "sum" and options.absent == "zero" and not flags["absent"]
    return options._replace(**flags | {"absent": None if is_default else options.absent})


def with_new_seasons(panel: Panel, past: Grid, args: argparse.Namespace) -> Panel:
    """If the history has grown enough to show another season, learn it all again with that."""
    from streamts.keyed import journals

    chosen = panel.bookmark if isinstance(panel.bookmark, dict) else {}
    if args.periods or not ("periods" in chosen and len(past.y) and journals.are_whole(panel)):
        return panel
    periods = _longest_series(panel, past).periods()
    if not (new := sorted(set(periods) - {1, *chosen["periods"]})):
        return panel
    levels, ranged = getattr(panel.model, "levels", ()), hasattr(panel.model, "forecast_quantiles")
    model = models.build_model(chosen["model"], periods, chosen["horizon"], levels, ranged=ranged)
    if models.describe(model) != models.describe(panel.model):
        note(f"The history now shows a season of {count(new[-1], 'step')}, so it is learned again.")
        panel = panel.relearn(model)
    panel.bookmark = chosen | {"periods": periods}
    return panel


def _longest_series(panel: Panel, past: Grid) -> Grid:
    """The stored steps and the new rows of the key that has most of them."""
    import numpy as np

    from streamts.keyed import journals

    keys, lengths = keying.keys_of(panel, past), np.append(panel._table.column("length"), 0)
    n_rows = np.bincount(past.codes, minlength=len(keys))
    code = int(np.argmax((n_rows + lengths[panel._table.find_many(keys)]) * (n_rows > 0)))
    own, calendar = past.take(past.codes == code), past.step.calendar
    positions, ys = calendar.position(own.times), own.y
    if keys[code] in panel:
        stored = journals.steps_of(panel, keys[code])
        positions, ys = np.append(positions, stored[0]), np.append(ys, stored[1])
    steps = (positions - positions.min() + past.width // 2) // past.width
    steps, firsts = np.unique(steps, return_index=True)
    columns = {"times": calendar.time(positions[firsts]), "steps": steps, "y": ys[firsts]}
    return dataclasses.replace(own, codes=0 * steps + code, features={}, end=None, **columns)


def with_stored_steps(panel: Panel, past: Grid) -> Grid:
    """The steps in the panel's journals, if they are more than the file's. It has learned those."""
    import numpy as np

    from streamts.keyed import journals
    from streamts.timegrid.frequency import DAY

    is_short = panel._table.column("length").sum() > len(past.y) and past.absent != 0
    if not (past.keys and past.dated and past.step.duration <= DAY and is_short):
        return past
    positions, ys = zip(*(journals.steps_of(panel, key) for key in panel), strict=True)
    codes, steps = np.repeat(np.arange(len(ys)), [*map(len, ys)]), np.concatenate(positions)
    times, keys = past.step.calendar.time(steps), [str(keying.label(key)) for key in panel]
    columns = {"codes": codes, "times": times, "steps": steps // past.width}
    return dataclasses.replace(past, keys=keys, y=np.concatenate(ys), features={}, **columns)


def whole_steps(panel: Panel, past: Grid, repeats: str | None) -> Grid:
    """Leave out sums of a few rows, which must not pass for corrections of their steps' totals.

    If the file's sums are mostly those that are stored, it holds the whole of each step.
    """
    import numpy as np

    from streamts.keyed import journals
    from streamts.tables.grid import runs

    if panel.aggregate:
        return _without_idle_blanks(panel, past)
    if (past.roles.time and repeats not in ("sum", "count", "mean")) or not len(past.y):
        return past
    stored, ages = journals.values_at(panel, frame(panel, past))
    is_known = (stored == stored) & (past.y == past.y)
    is_same = np.isclose(stored, past.y, rtol=1e-12, atol=0.0)
    if not past.roles.time:  # its rows are numbered from 0, so new ones would replace the first
        ends_early = (ages[runs(past.codes)[1] - 1] > 0).any()  # all that an empty journal shows
        if 2 * is_same.sum() <= is_known.sum() if is_known.any() else ends_early:
            raise CommandError(
                "The table has no time column, and its rows are not those that the state began "
                "with. Give all of the rows each time, or start afresh with a time column."
            )
        return past
    witnesses = is_known & (ages > 0)
    if not (is_other := is_known & ~is_same).any():
        return past
    if 2 * (is_same & witnesses).sum() >= max(witnesses.sum(), 1):
        return past
    remedy = "Give all of the rows of those steps, and of as many earlier steps that are unchanged."
    if (is_last := is_other & (ages == 0)).any():
        raise CommandError(
            f"The state has a value for {past.labels(past.times[is_last][:1])[0]} already, and it "
            f"is not clear if the file's rows add to it or replace it. {remedy}"
        )
    days = listing(past.labels(np.unique(past.times[is_other])))
    report_warning(f"Left out the rows for {days}, whose values are stored already. {remedy}")
    return past.take(~is_other)


def _without_idle_blanks(panel: Panel, rows: Grid) -> Grid:
    """Empty cells make their step missing. But they start no key."""
    import numpy as np

    if (is_kept := rows.y == rows.y).all():
        return rows
    has_past = np.array([key in panel for key in keying.keys_of(panel, rows)])
    has_past[rows.codes[is_kept]] = True
    return rows.take(has_past[rows.codes])


def changes(tally: Mapping[str, int], *, aggregated: bool) -> str:
    """
    >>> changes({"ok": 1, "held": 0, "revised": 2, "duplicate": 0, "late": 0}, aggregated=False)
    'Learned 1 new row; changed 2 stored values.'
    """
    revised = count(tally["revised"], "row" if aggregated else "stored value")
    parts = {
        "revised": f"changed stored values, from {revised}" if aggregated else f"changed {revised}",
        "duplicate": f"had {count(tally['duplicate'], 'row')} already",
        "late": f"passed over {count(tally['late'], 'row')} for steps that can no longer change",
    }
    new = f"Learned {count(tally['ok'] + tally['held'], 'new row')}"
    return "; ".join([new, *(text for status, text in parts.items() if tally[status])]) + "."


def no_rows(panel: Panel) -> Grid:
    """A table with the panel's keys and frequency, which ends where the panel does."""
    import numpy as np

    from streamts.tables.grid import Grid
    from streamts.tables.table import Roles

    keys = None if keying.ONLY_KEY in panel else [str(keying.label(key)) for key in panel]
    none, features = np.empty(0, np.int64), dict.fromkeys(panel.features, np.empty(0))
    parts = () if isinstance(panel.key, str) else panel.key
    roles = Roles(panel.time, "+".join(panel.key_fields), panel.target, panel.features, parts)
    freq: Any = panel.freq
    grid = Grid(panel.target, keys, freq, panel.tz, none, none, none, np.empty(0), features, roles)
    if len(panel):
        last = panel._runner.last_steps(panel._table.used())[0].max()
        grid.end = int(grid.step.calendar.time(last))
    return grid
