"""Figures of forecasts, errors and ANFIS models. They need the `plot` extra.

Each function returns a pyplot figure: call its `savefig`, or `matplotlib.pyplot.show()`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

try:
    from matplotlib import dates, pyplot, ticker
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'Plots need matplotlib. In the streamts folder, run: pip install ".[plot]"', name=error.name
    ) from error

from streamts.base.checks import check_numbers

__all__ = [
    "errors_by_step",
    "explanation",
    "forecast",
    "memberships",
    "predictions",
    "training_history",
]

_TRUE, _PREDICTED = "#33495e", "#d95f02"
_MAX_MARKERS = 60  # a longer line is clearer without them
_MAX_LEGEND = 9  # and more curves than this are clearer without names or colours
_MAX_PANELS = 64
_PANELS_ACROSS = 3


def forecast(
    y: Any,
    forecast: Any,
    *,
    times: Any = None,
    future_times: Any = None,
    title: str | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw a series, the forecast that follows it, and a band for each level of interval.

    Parameters
    ----------
    y
        The past values to show. A missing one leaves a break in the line.
    forecast
        What a model's `forecast` or `forecast_interval` returned.
    times, future_times
        Where the values and the forecasts go on the horizontal axis. By default, `times` counts
        steps, and `future_times` goes on from it at its median spacing.
    title, label
        The title, and the name of the vertical axis.
    ax
        Axes to draw on, in place of a new figure.
    """
    past, steps = check_numbers("y", y), list(forecast)
    intervals = steps if steps and isinstance(steps[0], Mapping) else []
    points = check_numbers("forecast", [step["forecast"] for step in intervals] or steps)
    before = np.arange(len(past)) if times is None else _positions("times", times, len(past))
    if future_times is None:
        future_times = _continue(before, len(points))
    after = _positions("future_times", future_times, len(points))

    ax = ax or _new_axes(9, 4)
    ax.plot(
        before, past, ".-", color=_TRUE, linewidth=1.2, markevery=_alone(past), label="Observed"
    )
    if len(points):
        ax.plot(after, points, color=_PREDICTED, marker=_marker(points), label="Forecast")
    if len(past) and len(points):
        ax.plot([before[-1], after[0]], [past[-1], points[0]], ":", color=_PREDICTED)
    levels = [name[3:] for step in intervals[:1] for name in step if name.startswith("lo_")]
    for rank, level in enumerate(sorted(levels, key=float)):
        low, high = (
            check_numbers(name, [step[name] for step in intervals])
            for name in (f"lo_{level}", f"hi_{level}")
        )
        if np.isnan(low).all():
            continue
        style: Any = {"color": _PREDICTED, "alpha": 0.3 / (1 + rank), "label": f"{level}% interval"}
        if len(points) == 1:  # a band over one step would have no area
            ax.vlines(after, low, high, linewidth=8, **style)
        else:
            ax.fill_between(after, low, high, linewidth=0, **style)
    _shorten_dates(ax)
    ax.legend(loc="best")
    return _finish(ax, title, "Step" if times is None else None, label)


def explanation(parts: Any, *, times: Any = None, title: str | None = None) -> Figure:
    """Draw a forecast with its level, and below it what each other part adds, on one scale.

    Parameters
    ----------
    parts
        What `AutoForecaster.explain` returned. Parts that add nothing are left out, and beyond
        nine the smallest are drawn as one.
    times
        Where the steps go on the horizontal axis. By default they count from 1.
    """
    count = len(parts.forecast)
    steps = np.arange(1, count + 1) if times is None else _positions("times", times, count)
    named = [(f"Season of {period}", values) for period, values in parts.seasons.items()]
    named += [*parts.features.items(), ("Calendar", parts.calendar)]
    named = [(name, values) for name, values in named if any(values)]
    if len(named) > _MAX_LEGEND:
        named.sort(key=lambda part: -np.abs(part[1]).sum())
        rest = [values for _, values in named[_MAX_LEGEND - 1 :]]
        named[_MAX_LEGEND - 1 :] = [(f"{len(rest)} others", np.sum(rest, axis=0))]

    heights = [2.6] + [1.2] * len(named)
    figure = pyplot.figure(figsize=(9, sum(heights) + 0.6), layout="constrained")
    top, *below = figure.subplots(
        len(heights), sharex=True, height_ratios=heights, squeeze=False
    ).flat
    top.plot(steps, parts.forecast, color=_PREDICTED, marker=_marker(steps), label="Forecast")
    top.plot(steps, parts.level, "--", color=_TRUE, marker="_" * (count == 1), label="Level")
    top.legend(loc="best")
    for ax, (name, values) in zip(below, named, strict=True):
        ax.sharey(below[0])
        ax.axhline(0, color=_TRUE, linewidth=0.8)
        ax.plot(steps, values, color=_PREDICTED, marker=_marker(steps))
        ax.fill_between(steps, values, color=_PREDICTED, alpha=0.2, linewidth=0)
        _finish(ax, None, None, str(name))
    bottom = figure.axes[-1]
    _shorten_dates(bottom)
    if times is None:
        bottom.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
        bottom.set_xlabel("Steps ahead")
    return _finish(top, title, None, None)


def errors_by_step(
    errors: Mapping[Any, Any],
    *,
    metric: str = "MAE",
    title: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw how each model's error grows with the step ahead.

    `errors` maps a model's name to its score at each step, such as `evaluate(...).get()`.
    """
    curves = {name: np.asarray(scores, float) for name, scores in errors.items()}
    ax = ax or _new_axes(7, 4)
    _count_along(ax, curves)
    ax.update_datalim([(1, 0)])  # errors are compared by ratio, so the axis reaches zero
    ax.autoscale_view()
    return _finish(ax, title, "Steps ahead", metric)


def predictions(y_true: Any, y_pred: Any) -> Figure:
    """Draw predictions beside the true values in time, and against them."""
    true, predicted = check_numbers("y_true", y_true), check_numbers("y_pred", y_pred)
    if len(true) != len(predicted):
        raise ValueError(f"y_true has {len(true)} values, but y_pred has {len(predicted)}.")
    _, (in_time, against) = pyplot.subplots(
        1, 2, figsize=(12, 4), width_ratios=(2, 1), layout="constrained"
    )
    in_time.plot(true, color=_TRUE, linewidth=1.2, label="True")
    in_time.plot(predicted, color=_PREDICTED, linewidth=1.2, label="Predicted")
    in_time.legend(loc="upper left")
    _finish(in_time, "Over time", "Step", "Value")

    against.plot(true, predicted, "o", color=_PREDICTED, alpha=0.5, markersize=4)
    ends = np.array([against.get_xlim(), against.get_ylim()])
    span = ends.min(), ends.max()
    against.plot(span, span, "--", color=_TRUE, linewidth=1, label="Perfect")
    against.set(xlim=span, ylim=span, aspect="equal")
    against.legend(loc="upper left")
    return _finish(against, "Predicted against true", "True", "Predicted")


def memberships(model: Any, features: Iterable[Any] | None = None) -> Figure:
    """Draw the fuzzy sets of an ANFIS model, with a panel for each input or each of `features`."""
    names = list(getattr(model, "feature_names_in_", ()) if features is None else features)
    if not names:
        raise ValueError("There is no input to draw. Pass an ANFIS model that has learned.")
    if len(names) > _MAX_PANELS:
        raise ValueError(f"{len(names)} inputs do not fit. Name up to {_MAX_PANELS} in features.")
    panels = [(name, *model.membership_curves(name)) for name in names]

    across = min(len(names), _PANELS_ACROSS)
    down = math.ceil(len(names) / across)
    figure = pyplot.figure(figsize=(4.2 * across, 2.8 * down), layout="constrained")
    for i, (name, values, curves) in enumerate(panels):
        ax = figure.add_subplot(down, across, i + 1, ylim=(-0.03, 1.05))
        named = 0 < len(curves) <= _MAX_LEGEND
        style: Any = {} if named else {"color": _TRUE, "linewidth": 0.8, "alpha": 0.35}
        lines = [ax.plot(values, degrees, **style)[0] for degrees in curves.values()]
        if named:
            place = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
            _legend(ax, lines, curves, fontsize="small", **place)
        _finish(ax, None, str(name), None if i % across else "Membership")
    return figure


def training_history(model: Any, *, ax: Axes | None = None) -> Figure:
    """Draw the loss of an ANFIS model after each epoch of `fit`."""
    history = getattr(model, "training_history_", None) or {}
    names = {"train": "Training", "val": "Validation"}
    curves = {name: history[key] for key, name in names.items() if len(history.get(key, ()))}
    if not curves:
        raise ValueError("model has no training history. Call its fit first.")
    ax = ax or _new_axes(7, 4)
    _count_along(ax, curves)
    losses = np.concatenate(list(curves.values()))
    if 0 < 10 * losses.min() < losses.max():
        ax.set_yscale("log")
    return _finish(ax, "Training history", "Epoch", "Loss")


def _new_axes(width: float, height: float) -> Axes:
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def _finish(ax: Any, title: str | None, xlabel: str | None, ylabel: str | None) -> Figure:
    for write, text in ((ax.set_title, title), (ax.set_xlabel, xlabel), (ax.set_ylabel, ylabel)):
        if text is not None:
            write(text, parse_math=False, usetex=False)
    ax.grid(alpha=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    return ax.get_figure(root=True)


def _shorten_dates(ax: Axes) -> None:
    if isinstance(locator := ax.xaxis.get_major_locator(), dates.AutoDateLocator):
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, tz=locator.tz))


def _legend(ax: Axes, lines: Sequence[Any], names: Iterable[Any], **style: Any) -> None:
    """Matplotlib would hide a name that starts with `_`, and read one with two `$` as maths."""
    legend = ax.legend(lines, ["name"] * len(lines), **style)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=str(name), parse_math=False, usetex=False)


def _count_along(ax: Axes, curves: Mapping[Any, Any]) -> None:
    """Draw each named curve against 1, 2, 3 and so on."""
    lines = [ax.plot(range(1, len(ys) + 1), ys, marker=_marker(ys))[0] for ys in curves.values()]
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    _legend(ax, lines, curves)


def _marker(values: Any) -> str:
    return "." if len(values) <= _MAX_MARKERS else ""


def _alone(values: Any) -> list[int]:
    """The positions of values with no neighbour, which a line would not show."""
    known = np.pad(values == values, 1)
    return np.flatnonzero(known[1:-1] & ~known[:-2] & ~known[2:]).tolist()


def _positions(name: str, times: Any, count: int) -> Any:
    positions = np.asarray(times)
    if positions.shape != (count,):
        raise ValueError(f"{name} must hold {count} values, but has shape {positions.shape}.")
    if count and isinstance(positions[0], str):
        raise TypeError(f"{name} must hold dates or numbers, but holds text. Parse it first.")
    return positions


def _continue(times: Any, count: int) -> Any:
    if len(times) < 2:
        if times.dtype.kind not in "iuf":
            raise ValueError("One timestamp gives no spacing. Pass future_times too.")
        return (times[0] + 1 if len(times) else 0) + np.arange(count)
    gaps = np.sort(np.diff(times))
    return [times[-1] + step * gaps[len(gaps) // 2] for step in range(1, count + 1)]
