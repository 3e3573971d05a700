"""Scoring the past forecasts of models that run in Python."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamts.base import wrapped
from streamts.base.forecaster import Forecaster
from streamts.kernels.runtime.layout import Matrix


class Rehearsed(Forecaster):
    """A forecaster that runs `_members`, and hands their forecasts and the outcomes to kernels.

    `learn_one` is given no future features. So once features appear, copies of the members trail
    by `horizon` steps, and forecast the steps since with the features that those really had.
    """

    horizon: int
    _kernels: Any  # a module with the entry `note`

    def _hold(self, members: Sequence[Any]) -> None:
        self._members = [copy.deepcopy(member) for member in members]
        self._copies: list[Any] = []
        self._waiting: list[tuple[float, Any]] = []  # steps that the copies have yet to learn
        self._last = 0.0
        self._begun = False  # whether the models that are scored have learned a value

    def _attributes(self) -> dict[str, Any]:
        kept = ("_copies", "_waiting", "_last", "_begun") if self._members else ()
        return super()._attributes() | {name: getattr(self, name) for name in kept}

    def _step(self, y: float, x: Any) -> None:
        if x is not None and not isinstance(x, Mapping):
            raise TypeError(f"x must be a dict of features, but is {x!r}.")
        if x and len(self._members) > 1:  # a member that refuses x must do so before any learns
            for member in self._members:
                wrapped.check_features(member, x)
        copies = self._copies
        if not copies and x and any(value is not None and value == value for value in x.values()):
            copies = copy.deepcopy(self._members)
        for member in self._members:
            wrapped.learn(member, y, x)

        self._copies, self._last = copies, y if y == y else self._last
        if copies:
            self._waiting.append((y, dict(x) if x else None))
            if len(self._waiting) <= self.horizon:
                return
            y, x = self._waiting.pop(0)
            for member in copies:
                wrapped.learn(member, y, x)
        self._begun |= y == y
        if self._begun:
            xs = [x for _, x in self._waiting] or None
            forecasts = forecasts_of(copies or self._members, self.horizon, xs)
            self._kernels.note(self._plan, self._state, y, forecasts)


def forecasts_of(models: Sequence[Any], horizon: int, xs: Sequence[Any] | None) -> Matrix:
    """A row for each model, which is NaN if it cannot forecast yet."""
    rows = [wrapped.forecast(model, horizon, xs) or [math.nan] * horizon for model in models]
    return np.array(rows, np.float64)
