"""What a Panel asks of its models, whether they are rows of a matrix or Python objects."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamts.kernels.runtime.layout import Cube, Ints, Layout, Matrix, Struct, Vector
from streamts.keyed.frames import Frame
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


class Runner(abc.ABC):
    """Keeps the models, and the table whose rows hold their timelines."""

    keeps_objects = False

    def __init__(self, model: Any, layout: Layout, features: tuple[Any, ...], horizon: int) -> None:
        self.model, self.features, self.horizon = model, features, horizon
        self.table = Table(layout)
        self.plan = layout.new_plan()
        self.progress = np.zeros(2, np.int64)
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

    @abc.abstractmethod
    def stage(self, event: Any, xs: Sequence[Any] | None) -> None:
        """Read the features for the next `process`, if there are any, or refuse them."""

    @abc.abstractmethod
    def process(
        self, row: int, position: int, style: int, y: float, result: dict[str, Any]
    ) -> tuple[int, int]:
        """Take an event and put the forecast in `result`. Return its status and its position."""

    @abc.abstractmethod
    def read_table(self, frame: Frame) -> Any:
        """The features of each row, in something that an array of row numbers can index."""

    @abc.abstractmethod
    def read_futures(self, frame: Frame, xs: Sequence[Any] | None) -> Any:
        """The future features that go with each row."""

    @abc.abstractmethod
    def spread(self, table: Any, places: Ints) -> Any:
        """Futures that take each step's features from a row of `table`, or none for -1."""

    @abc.abstractmethod
    def learn_many(self, events: Events, frame: Frame) -> Ints:
        """Return the count of each status."""

    @abc.abstractmethod
    def process_many(self, events: Events, frame: Frame, futures: Any, out: Results) -> None:
        """Write each event's result to `out`."""

    @abc.abstractmethod
    def forecast_many(self, rows: Ints, horizon: int, futures: Any) -> tuple[Matrix, Cube]:
        """Each row's forecasts and bounds."""

    @abc.abstractmethod
    def model_of(self, row: int) -> Any:
        """A copy of a row's model."""

    @property
    def objects(self) -> dict[int, Any]:
        """What each row has besides its state."""
        return {}


def bound_names(model: Any) -> list[str]:
    levels = model.levels if hasattr(model, "forecast_interval") else ()
    return [f"{side}_{level:g}" for level in levels for side in ("lo", "hi")]
