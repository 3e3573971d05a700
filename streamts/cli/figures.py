"""The `--plot` flag, and the pictures that it saves."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import streamts
from streamts.cli.messages import CommandError, note, printable, quote

if TYPE_CHECKING:
    from streamts.cli.incident import Incident
    from streamts.tables.grid import Grid

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")
_ALARM = "#d62728"
_MOST_SERIES = 6
_HORIZONS_SHOWN = 8  # how much of the past to draw
_FEWEST_SHOWN = 100


def add_plot_argument(group: Any, subject: str) -> None:
    group.add_argument("--plot", metavar="FILE", help=f"draw {subject} (.png, .svg or .pdf)")


def check_plot(path: str | None) -> None:
    """Before any work is done, see that a picture can be saved."""
    if path is None:
        return
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise CommandError(f"--plot {quote(path)} must end in one of {', '.join(_SUFFIXES)}.")
    pyplot = streamts.plot.pyplot  # which says how to install matplotlib, if it is absent
    pyplot.switch_backend("agg")
    pyplot.rcParams["text.parse_math"] = False  # a key with dollar signs is still text


def plot_forecasts(
    path: str, past: Grid, forecasts: dict[str, Any], threshold: float | None
) -> None:
    if not len(past.y):
        raise CommandError("The input has no values to draw. Leave out --plot.")
    figure, axes = _stack(len(past.lengths()), "the first")
    for series, ax in zip(past.series(), axes, strict=False):
        rows = forecasts["unique_id"] == series.key if series.key else slice(None)
        columns = {name: values[rows] for name, values in forecasts.items()}
        if threshold is not None:
            n_steps = _until_crossed([*columns.values()][-3:], threshold) or len(series.y) // 2 + 1
            columns = {name: values[:n_steps] for name, values in columns.items()}
        steps = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        n_shown = max(_HORIZONS_SHOWN * len(steps), _FEWEST_SHOWN)
        recent = series.take(series.steps > series.steps[-1] - n_shown)
        if threshold is not None:
            ax.axhline(threshold, color=_ALARM, linestyle="--", linewidth=1, label="Threshold")
        for name in (name for name in columns if name.startswith("q_")):
            ax.plot(series.wall_clock(columns["ds"]), columns[name], ":", label=name)
        _draw(recent, ax, steps, series.wall_clock(columns["ds"]))
    _save(figure, path)


def _until_crossed(quantiles: list[Any], threshold: float) -> int:
    """A few more steps than it takes the last of the quantiles to cross, or 0 if none does."""
    last = max(int(((q - threshold) * (q[0] - threshold) < 0).argmax()) for q in quantiles)
    return last and last + last // 4 + 2


def plot_incidents(path: str, found: list[tuple[Grid, list[Incident]]]) -> None:
    import numpy as np

    figure, axes = _stack(len(found), "those with most incidents:")
    most = sorted(found, key=lambda each: -len(each[1]))
    for (series, incidents), ax in zip(most, axes, strict=False):
        for i, incident in enumerate(incidents):
            start, end, peak = series.wall_clock(
                np.array([incident.start, incident.end, incident.peak])
            )
            ax.axvspan(start, end, color=_ALARM, alpha=0.25)
            ax.plot(peak, incident.y, "o", color=_ALARM, zorder=3, label=None if i else "Incident")
        _draw(series, ax)
    _save(figure, path)


def _stack(n_series: int, which: str) -> tuple[Any, Any]:
    """A figure with axes for a few series, one above another."""
    if (n := min(n_series, _MOST_SERIES)) < n_series:
        note(f"The plot shows {which} {n} series.")
    figure, axes = streamts.plot.pyplot.subplots(
        n, figsize=(9, 1 + 3 * n), layout="constrained", squeeze=False
    )
    return figure, axes[:, 0]


def _draw(series: Grid, ax: Any, steps: Any = (), future_times: Any = ()) -> None:
    import numpy as np

    series = series.dense() if series.absent == 0 else series
    gaps = np.flatnonzero(np.diff(series.steps) > 1) + 1  # where the line should break
    streamts.plot.forecast(
        np.insert(series.y, gaps, np.nan),
        steps,
        times=series.wall_clock(np.insert(series.times, gaps, series.times[gaps])),
        future_times=future_times,
        title=series.key and printable(series.key),
        label=printable(series.name),
        ax=ax,
    )


def plot_errors(path: str, errors: dict[str, Any], metric: str, title: str) -> None:
    _save(streamts.plot.errors_by_step(errors, metric=metric.upper(), title=printable(title)), path)


def _save(figure: Any, path: str) -> None:
    figure.savefig(path, dpi=120)
    streamts.plot.pyplot.close(figure)
