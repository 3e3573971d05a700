"""Every forecast that a Panel would have made over a long frame, and each key's scores."""

from __future__ import annotations

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from streamts.base.checks import MAX_PERIOD, check_count
from streamts.evaluate import reports, scaling
from streamts.evaluate.origins import Schedule
from streamts.kernels.panel.timeline import OK
from streamts.kernels.runtime.layout import Ints, Matrix
from streamts.keyed import batches, frames
from streamts.keyed.forecasting import Sums
from streamts.keyed.frames import Frame
from streamts.keyed.keys import Keys
from streamts.keyed.naming import as_columns
from streamts.keyed.replaying import Origins, replay
from streamts.keyed.runner import Events
from streamts.keyed.tabulation import read_steps

MAX_CELLS = 2**28  # forecasts and quantiles


class Backtest(NamedTuple):
    """Two frames, of the kind that was given.

    Attributes
    ----------
    forecasts
        A row for each key, origin and step ahead: the key, `cutoff` (the last step learned), the
        time, `step`, the target, `forecast`, and any bounds and quantiles.
    scores
        A row for each key, with the scores of `st.evaluate.report` over all steps ahead.
    """

    forecasts: Any
    scores: Any


def backtest(panel: Keys, frame: Any, warmup: int | None, m: int, wanted: Sums) -> Backtest:
    warmup, horizon = schedule = Schedule.checked(warmup, panel.horizon)
    m = check_count("m", m, 1, MAX_PERIOD)
    if clash := {"cutoff", "step", "n"} & {*panel.key_fields, panel.time, panel.target}:
        raise ValueError(f"A backtest has a column {clash.pop()!r} of its own. Rename yours.")
    plain = {
        "aggregate": None,
        "lateness": 0,
        "absent": None,
        "alerts": False,
        "alert_by": None,
        "expire_after": None,
    }
    source, twin = Frame(frame), panel.clone(plain)
    runner: Any = twin._runner
    clock = twin._clock
    keys, steps = read_steps(panel, clock, source, MAX_CELLS // (horizon * len(panel.lists)))
    owners, widths = steps.owners, clock.widths(steps.styles)

    # Number the steps so that those of one key are consecutive, and keys lie far apart.
    firsts = np.searchsorted(owners, np.arange(len(keys)))
    ages = (steps.positions - steps.positions[firsts][owners]) // widths
    spans = np.maximum.reduceat(ages, firsts)
    numbers = ages + np.cumsum([0, *(spans + horizon + m + 1)])[owners]
    ahead = _find(numbers, numbers[:, None] + np.arange(1, horizon + 1))
    order = np.arange(len(owners))
    learned = order - firsts[owners] + 1

    features = Frame(steps.features | {panel.target: steps.ys})
    table, out = runner.read_table(features), runner.new_results(len(order), horizon)
    runner.table.admit(keys)
    rows = runner.table.find_many(keys)[owners]
    events = Events(order, rows, steps.positions, steps.styles, steps.ys, table)
    futures = runner.spread(table, ahead)

    chosen = schedule.is_origin(learned, spans[owners] - ages)
    if not chosen.any():
        raise ValueError(
            f"No key has the {schedule.needed} steps that are needed: {schedule.advice}"
        )
    padded = np.append(steps.ys, np.nan)
    values = padded[ahead], padded[_find(numbers, numbers[:, None] + np.arange(1, horizon + 1) - m)]
    truths, earlier = (x.cumsum(axis=1) if wanted.cumulative else x for x in values)
    found = Origins(
        owners, steps.positions, steps.styles, learned - warmup, truths, earlier, *out[1:3]
    )
    if twin._groups or any(wanted):
        keys, found = replay(twin, keys, events, futures, found, chosen, wanted)
    else:
        runner.process_many(events, features, futures, out)
        found = found.take(chosen & (out.outcomes[:, 0] == OK))
    truths, out = found.truths, out._replace(forecasts=found.forecasts, tables=found.tables)
    lists = batches.forecast_columns(runner, out)
    late = scaling.target_changes(truths, found.earlier, found.numbers, m)
    tallies = _tallies(_losses(panel, truths, lists) + late, found.owners, len(keys))
    warming = learned <= warmup
    early = scaling.changes(
        steps.ys[warming, None], padded[_find(numbers, numbers[warming, None] - m)]
    )
    scores = reports.overall_scores(
        scaling.with_scaled(tallies, _tallies(early, owners[warming], len(keys)))
    )

    kind, names = source.kind, [keys[i] for i in found.owners.tolist()]
    positions, styles = found.positions, found.styles
    known: dict[str, Any] = {
        "step": np.tile(np.arange(1, horizon + 1), (len(names), 1)),
        panel.target: truths,
    }
    forecasts = batches.long_frame(
        known | lists, panel.key, names, clock, (positions, styles), kind
    )
    before = positions - clock.widths(styles), styles
    origins = batches.long_frame({"forecast": truths[:, :1]}, panel.key, names, clock, before, kind)
    return Backtest(
        _with_cutoffs(forecasts, origins, panel),
        frames.write(as_columns(panel.key, keys) | scores, kind),
    )


def _find(numbers: Ints, wanted: Ints) -> Ints:
    """Where each wanted number lies among the ascending `numbers`, or -1."""
    places = np.minimum(np.searchsorted(numbers, wanted), len(numbers) - 1)
    return np.where(numbers[places] == wanted, places, -1)


def _losses(panel: Keys, truths: Matrix, lists: dict[str, Matrix]) -> scaling.Losses:
    points, table = lists["forecast"], np.stack([*lists.values()], axis=-1)[..., 1:]
    levels = [float(name[3:]) for name in lists if name.startswith("lo_")]
    made = np.where(points == points, truths, np.nan)
    return reports.losses(made, points, table, levels, panel.quantiles)


def _tallies(found: scaling.Losses, owners: Ints, n_keys: int) -> scaling.Tallies:
    """Sums over counts, for each key and step ahead. `owners` has the key of each row of losses."""
    tallies = {}
    for name, loss, scored in found:
        steps = loss.shape[1]
        cells = (owners[:, None] * steps + np.arange(steps))[scored]
        both = [np.bincount(cells, weights, n_keys * steps) for weights in (loss[scored], None)]
        tallies[name] = np.reshape(both, (2, n_keys, steps))
    return tallies


def _with_cutoffs(forecasts: Any, origins: Any, panel: Keys) -> Any:
    each = np.repeat(np.arange(len(origins[panel.time])), panel.horizon)
    if isinstance(forecasts, dict):
        return dict.fromkeys(panel.key_fields) | {"cutoff": origins[panel.time][each]} | forecasts
    table = nw.from_native(forecasts, eager_only=True)
    cutoffs = nw.from_native(origins, eager_only=True).get_column(panel.time)[each]
    table = table.with_columns(cutoff=nw.maybe_reset_index(cutoffs))
    others = table.columns[len(panel.key_fields) : -1]
    return table.select(*panel.key_fields, "cutoff", *others).to_native()
