"""The forecasts of many keys from one time, with those of new keys and of totals."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np

from streamts.kernels.panel.groups import find_closed
from streamts.kernels.runtime.layout import Cube, Ints
from streamts.keyed import batches, frames, joint
from streamts.keyed.groups import newcomers, totals
from streamts.keyed.groups.lending import Groups
from streamts.keyed.groups.members import Members
from streamts.keyed.groups.outlook import SILENCE, Outlook
from streamts.keyed.keys import Keys
from streamts.keyed.runner import OWN_TIME, Results, Time, Times
from streamts.time_series import paths


class Sums(NamedTuple):
    """Whether to add up over the keys of each group, and over the steps ahead."""

    totals: bool
    cumulative: bool


class Request(NamedTuple):
    """The first of `keys` are those that have `rows` and `starts`. The rest are new."""

    keys: list[Any]
    rows: Ints
    starts: Times
    lasts: Times  # the step that each forecast follows
    futures: Any
    horizon: int
    wanted: Sums
    closed: Ints = np.empty(0, np.int64)  # places of the keys that are to be 0


class Answer(NamedTuple):
    keys: list[Any]
    lasts: Times
    out: Results


def ask(panel: Keys, horizon: int, future: Any, start: Any, wanted: Sums) -> Request:
    """Read the arguments of `Panel.forecast_many`."""
    keys, runner, clock = list(panel), panel._runner, panel._clock
    rows, futures, time = panel._table.used(), None, None if start is None else clock.read(start)
    closed = np.zeros(len(rows), np.int64)
    if wanted.totals and (present := runner.present(rows, clock)) != OWN_TIME:
        time, last = max(time or present, present), present[0] - int(clock.widths(present[1]))
        if not runner.job.rules.zero:
            runner.on_lines(find_closed, rows, last, SILENCE, closed)
    starts, lasts = runner.starts(rows, clock, time)
    if future is not None:
        futures, new, lasts = batches.read_future(runner, clock, panel.key, lasts, horizon, future)
        if closed.any():
            planned = panel._table.find_many(frames.Frame(future).keys(panel.key)[1])
            closed[np.isin(rows, planned)] = 0
        keys += new
    if len(closed := np.flatnonzero(closed)):
        warnings.warn(
            f"{len(closed):,} of {len(rows):,} series seem to have ended, such as "
            f"{keys[closed[0]]!r}, so they are 0 in the totals. To keep one, give it a row for "
            "the next step, with the value left empty. In Python, that row goes in future.",
            stacklevel=4,
        )
    return Request(keys, rows, starts, lasts, futures, horizon, wanted, closed)


def as_frame(panel: Keys, found: Answer, kind: frames.Kind) -> Any:
    columns = batches.forecast_columns(panel._runner, found.out)
    return batches.long_frame(columns, panel.key, found.keys, panel._clock, found.lasts, kind)


def crossings(panel: Keys, request: Request, found: Answer, threshold: tuple[float, bool]) -> Ints:
    """For each series, the step by which each of the panel's `quantiles` of its paths has crossed.

    It is 0 if they have not. Those quantiles are a low one, the median, and the matching high one.
    """
    runner, n, shares = panel._runner, len(request.rows), np.array(panel.quantiles)
    (limit, rising), bounds = threshold, found.out.tables[..., panel._columns.places[-3:]]
    # A running sum, and a new key whose level is unknown, err alike at every step.
    there = bounds[..., ::-1] >= limit if rising else bounds <= limit
    steps = np.where(there.any(axis=1), there.argmax(axis=1) + 1, 0)
    if request.wanted.cumulative:
        return steps
    xs = None if request.futures is None else request.futures[:n]
    each = joint.joint(runner, request.rows, request.starts, xs, request.horizon)
    for some, forecasts, tables, records in each:
        if panel._groups:
            panel._groups.move(forecasts, tables, found.out.forecasts[some])
        is_open = ~np.isin(np.arange(n)[some], request.closed)
        steps[some][is_open] = paths.crossings(tables, records, *threshold, shares)[is_open]
    for i in range(len(request.keys), len(steps)):
        table, record = paths.through(bounds[i], shares[-1]), np.zeros(paths.RECORD)
        steps[i] = paths.crossings(table[None], record[None], *threshold, shares)
    return steps


def answer(panel: Keys, request: Request) -> Answer:
    keys, rows, starts, lasts, futures, horizon, wanted, closed = request
    runner, groups, outlook = panel._runner, panel._groups, None
    out = runner.new_results(len(keys), horizon)
    if not (len(rows) and horizon):
        return Answer(keys, lasts, out)
    if groups or wanted.totals:
        outlook = (groups or panel._whole).outlook(rows, lasts, horizon)
    if groups and outlook:
        _with_groups(groups, outlook, request, out)
    else:
        _own(runner, rows, starts, futures, out, wanted)
    if not wanted.totals:
        return Answer(keys, lasts, out)
    out.forecasts[closed] = out.tables[closed] = 0.0
    return _with_totals(panel, groups or panel._whole, outlook, request, out)


def _own(runner: Any, rows: Ints, starts: Times, futures: Any, out: Results, wanted: Sums) -> None:
    if wanted.cumulative:
        joint.sums(runner, rows, starts, futures, out)
    else:
        runner.forecast_many(rows, starts, futures, out)


def _with_groups(groups: Groups, outlook: Outlook, request: Request, out: Results) -> None:
    keys, rows, starts, (lasts, _), futures, horizon, wanted, _ = request
    runner, n, shares = groups.runner, len(rows), groups.runner.job.columns.shares
    known, new = (None, None) if futures is None else (futures[:n], futures[n:])
    runner.forecast_many(rows, starts, known, out)
    lent = groups.lend(outlook, keys[:n], rows, lasts[:n], known, out.forecasts[:n])
    groups.move(out.forecasts[:n], out.tables[:n], lent)
    if len(keys) > n:
        found = newcomers.forecast(outlook, keys[n:], lasts[n:], new, horizon, shares)
        out.forecasts[n:], out.tables[n:] = (each.clip(*groups.limits) for each in found)
    if wanted.cumulative:
        out.forecasts.cumsum(axis=1, out=out.forecasts)
        out.tables[n:] = out.tables[n:].cumsum(axis=1)  # an unknown level errs alike at every step
    if wanted.cumulative and len(shares):
        for some, forecasts, tables, records in joint.joint(runner, rows, starts, known, horizon):
            groups.move(forecasts, tables, lent[some])
            out.tables[some] = paths.sum_quantiles(tables, records, shares)


def _with_totals(
    panel: Keys, groups: Groups, outlook: Outlook | None, request: Request, out: Results
) -> Answer:
    """Each total begins where the earliest of the known keys does."""
    keys, (lasts, styles) = request.keys, request.lasts
    if np.ptp(np.sign(styles)):
        raise ValueError(
            f"Totals need {panel.time} to be a time for all keys, or a number for all."
        )
    first = np.lexsort((styles[: len(request.rows)], lasts[: len(request.rows)]))[0]
    origin, width = (lasts.item(first), styles.item(first)), panel._clock.widths(styles[first])
    order = np.array(sorted(range(len(keys)), key=lambda i: repr(keys[i])))
    members = Members(groups.fields, groups.groupings, [keys[i] for i in order])
    leads = (lasts[order] - origin[0] + width // 2) // width
    means, bands = (
        totals.aligned(each[order], leads, request.wanted.cumulative)
        for each in (out.forecasts, out.tables)
    )
    spreads = _spreads(groups, outlook, members, (origin[0] + int(width), origin[1]), request)
    forecasts, tables = totals.add_up(members, means, bands, spreads)

    names = [None] if isinstance(panel.key, str) else members.groups
    out = out._replace(
        forecasts=np.vstack([out.forecasts, forecasts]), tables=np.vstack([out.tables, tables])
    )
    times = np.append(lasts, [origin[0]] * len(names)), np.append(styles, [origin[1]] * len(names))
    return Answer(keys + names, times, out)


def _spreads(
    groups: Groups, outlook: Outlook | None, members: Members, start: Time, request: Request
) -> Cube:
    """Each group's quantiles less its forecast, on the scale of its keys' sum. NaN if unknown."""
    n_shares = len(groups.runner.job.columns.shares)
    spreads = np.full((len(members.groups) + 1, request.horizon, n_shares), np.nan)
    if outlook and n_shares:
        runner, rows = groups.models.runner, outlook.rows
        out = runner.new_results(len(rows), request.horizon)
        _own(runner, rows, runner.starts(rows, groups.clock, start)[0], None, out, request.wanted)
        adding = np.delete(outlook.members.places(request.keys), request.closed)
        counts = np.isin(np.arange(len(outlook.keys)), adding)[:, None]
        table, shares = outlook.members.table, outlook.evidence.shares * counts
        sizes = np.bincount(table.ravel(), shares.ravel())[:, None, None]
        found = (out.tables - out.forecasts[..., None]) * sizes
        spreads[members.numbers(outlook.members.groups)] = found
    return spreads[:-1]
