"""Checks a Panel's settings, and makes its runner's job of them."""

from __future__ import annotations

import copy
import re
from collections.abc import Sequence
from typing import Any

from river.base import unwrap_estimator

from streamts.anomaly import IncidentDetector
from streamts.base.checks import check_count
from streamts.base.forecaster import Forecaster
from streamts.kernels.panel import buckets, journal, sketch, timeline
from streamts.keyed.base import BasePanel
from streamts.keyed.runner import Job
from streamts.keyed.seasons import seasons_of
from streamts.keyed.waves import Waves
from streamts.time_series import AutoForecaster, Conformal
from streamts.time_series.quantiles import Columns, columns
from streamts.timegrid.clock import Clock

MAX_HORIZON = 100_000
MAX_GAP = 1_000_000
MAX_LATENESS = 100_000
MAX_HISTORY = 1_000_000
USUAL_HISTORY, AUTO_HISTORY = 32, 1_024
LONGEST_WINDOW = 8_192  # steps that groups learn from, however long the journals are
MAX_CELLS = 10_000_000  # words that settings alone may make a panel allocate
# What the keys have learned means something else under other values of these settings.
BINDING = (
    *("model", "freq", "features", "tz", "aggregate", "lateness", "absent"),
    *("calendar", "holidays"),
)


def fresh(model: Any) -> Any:
    return model.clone() if hasattr(model, "clone") else copy.deepcopy(model)


def names(given: Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def check_choice(name: str, value: Any, choices: Sequence[str]) -> Any:
    if value is not None and value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, but is {value!r}.")
    return value


def check_aggregate(aggregate: Any, lateness: int) -> str | None:
    if aggregate is not None and buckets.rule_of(aggregate)[0] == buckets.PERCENTILE:
        check_count("With a percentile, lateness", lateness, 0, MAX_CELLS // sketch.WORDS)
    return aggregate


def check_alerts(alerts: Any) -> bool | IncidentDetector:
    if not (isinstance(alerts, bool | IncidentDetector) and not getattr(alerts, "model", None)):
        raise ValueError("alerts must be True, False or an IncidentDetector with no model.")
    return fresh(alerts)


def check_alert_by(panel: BasePanel, alert_by: Any) -> tuple[str, ...] | None:
    if alert_by is not None and not set(names(alert_by)) <= set(names(panel.key)):
        raise ValueError(f"alert_by must name fields of the key {panel.key!r}, not {alert_by!r}.")
    return None if alert_by is None else names(alert_by)


def waves_of(panel: BasePanel) -> Waves | None:
    if not panel.alerts or (panel.alert_by is None and panel.groups is None):
        return None
    fields = next(iter(panel.groups or ()), ()) if panel.alert_by is None else panel.alert_by
    return Waves([panel.key_fields.index(name) for name in fields])


def columns_of(model: Any, quantiles: Sequence[float]) -> Columns:
    able = hasattr(model, "forecast_quantiles")
    if quantiles and not able:
        raise ValueError(
            "quantiles needs a model that has them: AutoForecaster, or Conformal(model, horizon)."
        )
    return columns(getattr(model, "levels", ()) if able else (), quantiles)


def check_horizon(panel: BasePanel, horizon: Any) -> int:
    horizon, n_lists = check_count("horizon", horizon, 0, MAX_HORIZON), len(panel._columns.names)
    check_count("horizon times the quantiles", horizon * n_lists, 0, MAX_CELLS)
    if n_lists and horizon > (reach := getattr(panel.model, "_reach", horizon)):
        raise ValueError(
            f"horizon is {horizon}, but the model keeps intervals for {reach} steps. Build it "
            f"with horizon={horizon}."
        )
    return horizon


def check_together(panel: BasePanel) -> None:
    """Refuse settings that are sound alone, but clash."""
    read, keep, features = (*panel.key_fields, panel.time, panel.target), panel.keep, panel.features
    if not all(isinstance(name, str) for name in read) or len(set(read)) < len(read):
        raise ValueError(f"key, time and target must have different names, not {read}.")
    own = {"status", "error", "forecast_" + panel.time, *panel.lists, *panel.scalars}
    if clash := own & {*read[:-1], *keep} or {*read[:-1]} & {*keep}:
        raise ValueError(f"Results have a field {clash.pop()!r} of their own. Rename yours.")
    if panel.target in features or len(set(features)) < len(features):
        raise ValueError(
            f"features must differ from each other and the target, but are {features}."
        )
    spans = {"horizon": panel.horizon, "lateness": panel.lateness, "history": history_of(panel)}
    for name, steps in spans.items():
        check_count(f"{name} times the features", steps * len(features), 0, MAX_CELLS)


def history_of(panel: BasePanel) -> int:
    """An AutoForecaster is so large that a long journal adds little to it. Groups need one."""
    if panel.groups is not None:
        two_seasons = 2 * max(sum(seasons_of(panel.model), ()))
        return panel.history or min(max(AUTO_HISTORY, two_seasons), LONGEST_WINDOW)
    model = unwrap_estimator(panel.model)
    model = unwrap_estimator(model.model) if isinstance(model, Conformal) else model
    return panel.history or (AUTO_HISTORY if isinstance(model, AutoForecaster) else USUAL_HISTORY)


def job_of(panel: BasePanel, given: Any, clock: Clock) -> Job:
    model, grid = given, clock.frequency
    if panel.calendar and isinstance(given, Forecaster):
        model = given._dated(panel.freq, panel.tz, panel.holidays)
    elif panel.holidays is not None:
        raise ValueError("holidays needs calendar=True, and an AutoForecaster as the model.")

    def in_zone(style: int) -> Any:
        return given._dated(panel.freq, clock.styles[style].zone or None, panel.holidays)

    fixed = model is given or grid.local or panel.tz or getattr(model, "tz", None)
    rule, share = buckets.rule_of(panel.aggregate) if panel.aggregate else (journal.NO_RULE, 0.0)
    rules = timeline.Rules(
        grid.width,
        grid.stride,
        lead=grid.lead if panel.aggregate else None,
        max_gap=panel.max_gap,
        patience=panel.expire_after or 0,
        periods=sum(seasons_of(model), ()),
        window=panel.lateness + 1 if panel.aggregate or panel.lateness else 0,
        history=history_of(panel),
        rule=rule,
        share=share,
        watched=bool(panel.alerts),
        zero=panel.absent == "zero" if panel.absent else panel.aggregate in ("sum", "count"),
    )
    judge = panel._detector._layout(0) if panel._detector else None
    shape = panel.aggregate or "", panel.features, panel.horizon, panel._columns
    return Job(model, rules, *shape, judge, panel.max_keys, None if fixed else in_zone)


def describe(settings: dict[str, Any]) -> str:
    """On one line, where River prints each argument of a model on a line of its own."""
    text = "\n".join(f"{name}={value!r}" for name, value in settings.items())
    lines = re.sub(r" at 0x[0-9a-fA-F]+", "", text).splitlines()  # addresses vary
    text = ", ".join(line.strip().rstrip(",") for line in lines)
    return text.replace(" (, ", "(").replace(", )", ")")
