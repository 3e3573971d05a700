"""The `--plot` flag, and the pictures that it saves."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import streamts
from streamts.cli.messages import CommandError, note, printable, quote

if TYPE_CHECKING:
    from streamts.tables.grid import Grid

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")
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


def plot_forecasts(path: str, past: Grid, forecasts: dict[str, Any]) -> None:
    """Draw the first few series, one above another."""
    import numpy as np

    shown = list(itertools.islice(past.series(), _MOST_SERIES)) if len(past.y) else []
    if not shown:
        raise CommandError("The input has no values to draw. Leave out --plot.")
    if len(past.lengths()) > len(shown):
        note(f"The plot shows the first {len(shown)} series.")
    figure, axes = streamts.plot.pyplot.subplots(
        len(shown), figsize=(9, 1 + 3 * len(shown)), layout="constrained", squeeze=False
    )
    for series, [ax] in zip(shown, axes, strict=True):
        key = series.keys[series.codes[0]] if series.keys else None
        rows = forecasts["unique_id"] == key if key else slice(None)
        columns = {name: values[rows] for name, values in forecasts.items()}
        steps = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        n_shown = max(_HORIZONS_SHOWN * len(steps), _FEWEST_SHOWN)
        recent = series.take(series.steps > series.steps[-1] - n_shown)
        gaps = np.flatnonzero(np.diff(recent.steps) > 1) + 1  # where the line should break
        streamts.plot.forecast(
            np.insert(recent.y, gaps, np.nan),
            steps,
            times=series.wall_clock(np.insert(recent.times, gaps, recent.times[gaps])),
            future_times=series.wall_clock(columns["ds"]),
            title=key and printable(key),
            label=printable(series.name),
            ax=ax,
        )
    _save(figure, path)


def plot_errors(path: str, errors: dict[str, Any], metric: str, title: str) -> None:
    _save(streamts.plot.errors_by_step(errors, metric=metric.upper(), title=printable(title)), path)


def _save(figure: Any, path: str) -> None:
    figure.savefig(path, dpi=120)
    streamts.plot.pyplot.close(figure)
