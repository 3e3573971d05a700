"""A Panel's groups: when they are looked at, and how the keys' results then change."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from river.base import unwrap_estimator

from streamts.kernels.panel import borrowing, phase
from streamts.kernels.panel.timeline import INVALID
from streamts.kernels.runtime.layout import Cube, Ints, Matrix
from streamts.keyed import settings
from streamts.keyed.base import BasePanel, plain_class
from streamts.keyed.frames import Frame
from streamts.keyed.groups.evidence import NOISE_STEPS
from streamts.keyed.groups.members import Members
from streamts.keyed.groups.models import GroupModels
from streamts.keyed.groups.outlook import Outlook
from streamts.keyed.groups.tracks import Tracker
from streamts.keyed.runner import OWN_TIME, Events, Results, Time, Times
from streamts.keyed.seasons import seasons_of
from streamts.keyed.settings import LONGEST_WINDOW

FURTHEST = 1_000  # steps after the present, from which a key can still borrow
PATIENCE = 256  # events for earlier steps, or one for each key, before the groups take them in
# The settings of the groups' own models, which take one value a step
BARE: dict[str, Any] = {
    **dict.fromkeys(["groups", "aggregate", "absent", "expire_after", "alert_by"]),
    **{"features": (), "keep": (), "lateness": 0, "alerts": False, "max_gap": LONGEST_WINDOW},
}


class Groups:
    """With `within`, each value of that field is as a panel of its own."""

    source: Callable[[], Any] | None = None  # a runner with all the keys, if the panel lacks some

    def __init__(self, panel: BasePanel, within: str | None = None) -> None:
        self.runner, self.clock, self.fields = panel._runner, panel._clock, panel.key_fields
        self._class, self._settings = plain_class(type(panel)), panel.settings | BARE
        self._settings["history"] = self.window = min(self.runner.job.rules.history, LONGEST_WINDOW)
        root = () if within is None else (within,)
        self.groupings = tuple(dict.fromkeys([root, *(panel.groups or ())]))
        self.periods = _periods(panel)
        lowest, highest = getattr(unwrap_estimator(panel.model), "_limits", (-math.inf, math.inf))
        self.limits = float(lowest), float(highest)
        self.tracker = Tracker(NOISE_STEPS + max(self.periods))
        self._members = Members(self.fields, self.groupings, [])
        one = self.runner.new_results(1, self.runner.horizon)
        self._spaces = one.forecasts, one.tables, one.forecasts.copy()
        self.reset()

    @functools.cached_property
    def models(self) -> GroupModels:
        bare = self._class(**self._settings)
        return GroupModels(type(self.runner)(settings.job_of(bare, bare.model, self.clock)))

    def members_of(self, keys: list[Any]) -> Members:
        if keys != self._members.keys:
            self._members = Members(self.fields, self.groupings, keys)
        return self._members

    def reset(self) -> None:
        """Steps have changed, so look at the groups again before the next event's result."""
        self._outlook: Outlook | None = None
        self._n_behind = 0

    # Many keys at one time

    def outlook(self, rows: Ints, lasts: Times, horizon: int) -> Outlook | None:
        """For forecasts that follow `lasts`, of which the first are those of `rows`.

        The present is the last step that half of the keys have reached, of those that go on.
        """
        if not len(rows):
            return None
        own = self.runner.last_steps(rows)
        reached, styles = (lasts[0][: len(rows)], own[1]) if self.runner.job.rules.zero else own
        after, style = self.runner.present(rows, self.clock)
        is_borne_out = (after, style) != OWN_TIME
        style = style if is_borne_out else int(styles.max())
        alike, width = (styles > 0) == (style > 0), int(self.clock.widths(style))
        order = np.flatnonzero(alike)[np.lexsort((styles[alike], reached[alike]))]
        if is_borne_out:
            order = order[reached[order] >= after - (phase.MEMORY + 1) * width]
        middle = order[len(order) // 2]
        present = reached.item(middle), styles.item(middle)
        leads = (lasts[0] - present[0] + width // 2) // width
        ahead = horizon + int(leads[leads <= FURTHEST].max(initial=0))
        outlook = Outlook(self, self.runner, present, ahead)
        return outlook if outlook.keys else None

    def lend(
        self, outlook: Outlook, keys: Sequence[Any], rows: Ints, lasts: Ints, xs: Any, own: Matrix
    ) -> Matrix:
        """The keys' forecasts, given their `own`."""
        forecasts = own.copy()
        lifts = outlook.borrow(keys, rows, lasts, xs, forecasts)
        outlook.reconcile(keys, lasts, forecasts, lifts)
        return forecasts

    def move(self, forecasts: Matrix, tables: Cube, to: Matrix) -> None:
        borrowing.move(forecasts, tables, to, *self.limits)

    # Events

    def process_many(
        self, events: Events, frame: Frame, futures: Any, out: Results, sort: bool
    ) -> None:
        """As a runner's, but one step after another, since the keys listen to each other."""
        key_of = {row: key for key, row in self.runner.table.rows.items()}
        for part in by_step(events, self.clock.widths(events.styles), sort):
            self.runner.process_many(events._replace(order=part), frame, futures, out)
            part = part[out.outcomes[part, 0] != INVALID]
            rows = events.rows[part]
            self.amend([*map(key_of.get, rows.tolist())], rows, futures, out, part)

    def amend(
        self, keys: Sequence[Any], rows: Ints, futures: Any, out: Results, part: Ints
    ) -> None:
        """Let some of the results in `out` borrow."""
        lasts, styles = out.outcomes[part, 2], out.outcomes[part, 3]
        order = np.argsort(lasts, kind="stable")
        for some in filter(len, np.split(order, 1 + np.flatnonzero(np.diff(lasts[order])))):
            places = part[some]
            xs = (
                futures[places] if isinstance(futures, np.ndarray) and len(futures) > 1 else futures
            )
            forecasts, tables = out.forecasts[places], out.tables[places]
            own, last = forecasts.copy(), (lasts.item(some[0]), styles.item(some[0]))
            if (outlook := self._before(*last, len(some))) and outlook.keys and own.size:
                outlook.borrow([keys[i] for i in some.tolist()], rows[some], lasts[some], xs, own)
                self.move(forecasts, tables, own)
                out.forecasts[places], out.tables[places] = forecasts, tables

    def amend_one(self, key: Any, row: int, last: Time, result: dict[str, Any]) -> None:
        outlook, places = self._before(*last, 1), self.runner.places
        if not (outlook and outlook.keys and result["forecast"]):
            return
        forecasts, tables, lent = self._spaces
        lent[0] = forecasts[0] = result["forecast"]
        for name, place in places.items():
            tables[0, :, place] = result[name]
        outlook.borrow_one(key, row, last[0], self.runner._xs, lent)
        borrowing.move.unchecked()(forecasts, tables, lent, *self.limits)
        result["forecast"] = [x if x == x else None for x in forecasts.tolist()[0]]
        for name, place in places.items():
            result[name] = [x if x == x else None for x in tables[0, :, place].tolist()]

    def _before(self, last: int, style: int, n_events: int) -> Outlook | None:
        """The groups as of the step before `last`.

        They move on with the first event of a step, or after many stragglers.
        """
        outlook = self._outlook
        lead = math.inf if outlook is None else outlook.leads(last)
        self._n_behind += n_events * (lead < 1)
        if outlook and lead <= 1 and self._n_behind <= max(PATIENCE, len(outlook.keys)):
            return outlook
        width = int(self.clock.widths(style))
        present = outlook.present if outlook and lead <= 1 else (last - width, style)
        source = self.runner if self.source is None else self.source()
        lasts = source.last_steps(source.table.used())[0]
        if lead > 1 and (abs(lasts - last) <= phase.MEMORY * width).sum() < min(len(lasts), 2):
            return None  # no other key is near, so the time may be wrong
        self.reset()
        self._outlook = Outlook(self, source, present, self.runner.horizon + 1)
        return self._outlook


def by_step(events: Events, widths: Ints, sort: bool) -> list[Ints]:
    """The events in runs of about one step each: in time order, or else as they came."""
    order = np.sort(events.order)
    if sort:
        order = order[np.argsort(events.positions[order], kind="stable")]
    steps = events.positions[order] // widths[order]
    parts = np.split(order, 1 + np.flatnonzero(np.diff(steps)))
    return [part[np.argsort(events.rows[part], kind="stable")] for part in parts]


def _periods(panel: BasePanel) -> list[int]:
    """The model's seasons, and the year if it is told the dates of days."""
    periods = {*sum(seasons_of(panel.model), ())}
    if panel._runner.model is not panel.model and panel._clock.frequency.local:
        periods.add(panel._clock.frequency.periods(LONGEST_WINDOW)[-1])
    return sorted(periods - {1}) or [1]
