"""What a Panel's models share, whether they are rows of a matrix or Python objects."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from streamts.kernels.runtime.layout import Cube, Ints, Matrix, Struct, Vector
from streamts.keyed.table import Table


class Events(NamedTuple):
    """Many events. `order` lists those to take, in turn; the rest have an item for every event."""

    order: Ints
    rows: Ints
    positions: Ints
    styles: Ints
    ys: Vector
    xs: Any  # as the runner's `read_table` gave them


class Results(NamedTuple):
    outcomes: Ints  # each event's status and position, and its key's last position and style
    forecasts: Matrix
    bounds: Cube


class BaseRunner:
    """Keeps the models, and the table whose rows hold their timelines."""

    keeps_objects = False

    def __init__(self, model: Any, table: Table, features: tuple[Any, ...], horizon: int) -> None:
        self.model, self.features, self.horizon = model, features, horizon
        self.table, layout = table, table.layout
        self.plan = layout.new_plan()
        self.bound_names = bound_names(model)
        self._last_step_at = [layout.fields[f"line.{n}"].start for n in ("step", "offset", "style")]
        self._widths = [layout.declared["line"].declared[n].value for n in ("stride", "width")]

    def line(self, row: int) -> Struct:
        return self.table.layout.view(self.plan, self.table.states[row]).line

    def last_step(self, row: int) -> tuple[int, int]:
        """The position and the style of a row's last step."""
        word = self.table.states.item
        step, offset, style = (int(word(row, start)) for start in self._last_step_at)
        return offset + step * self._widths[style > 0], style

    def new_forecasts(self, n: int, horizon: int) -> tuple[Matrix, Cube]:
        return np.full((n, horizon), np.nan), np.full((n, horizon, len(self.bound_names)), np.nan)


def bound_names(model: Any) -> list[str]:
    levels = model.levels if hasattr(model, "forecast_interval") else ()
    return [f"{side}_{level:g}" for level in levels for side in ("lo", "hi")]
