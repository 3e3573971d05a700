"""The adapter of Conformal and Ensemble, which score the forecasts of models run in Python."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamts.base import wrapped
from streamts.base.features import unasked
from streamts.kernels.runtime.layout import Matrix

_LEARNED = "copies", "waiting", "last", "begun"


class ScoredModels:
    """Runs copies of `models`, and hands them to its owner.

    The owner hears of each step in `_see(y, behind)`, and scores the models' forecasts `behind`
    steps later in `_note(y, models, xs)`. It makes one of their forecasts in `_combine(forecasts)`.

    `learn_one` is given no future features. So once features appear, further copies trail by
    `horizon` steps, and forecast the steps since with the features that those really had.
    """

    def __init__(self, models: Sequence[Any], horizon: int) -> None:
        self.models, self.horizon = [copy.deepcopy(model) for model in models], horizon
        self.copies: list[Any] = []
        self.waiting: list[tuple[float, Any]] = []  # steps that the copies have yet to learn
        self.last = 0.0
        self.begun = False  # whether the models that are scored have learned a value

    def _parts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _LEARNED}

    def _restore(self, parts: dict[str, Any]) -> None:
        vars(self).update({name: parts[name] for name in _LEARNED})

    def forecast(self, owner: Any, horizon: int, xs: Sequence[Any] | None) -> list[float]:
        return owner._combine(forecasts_of(self.models, horizon, xs))

    @unasked()
    def learn(self, owner: Any, y: float, x: Any) -> None:
        if x is not None and not isinstance(x, Mapping):
            raise TypeError(f"x must be a dict of features, but is {x!r}.")
        if x and len(self.models) > 1:  # a member that refuses x must do so before any learns
            for member in self.models:
                wrapped.check_features(member, x)
        copies = self.copies
        if not copies and x and any(value is not None and value == value for value in x.values()):
            copies = copy.deepcopy(self.models)
        for member in self.models:
            wrapped.learn(member, y, x)

        self.copies, self.last = copies, y if y == y else self.last
        owner._see(y, min(len(self.waiting) + 1, self.horizon) if copies else 0)
        if copies:
            self.waiting.append((y, dict(x) if x else None))
            if len(self.waiting) <= self.horizon:
                return
            y, x = self.waiting.pop(0)
            for member in copies:
                wrapped.learn(member, y, x)
        self.begun |= y == y
        if self.begun:
            owner._note(y, copies or self.models, [x for _, x in self.waiting] or None)


def forecasts_of(models: Sequence[Any], horizon: int, xs: Sequence[Any] | None) -> Matrix:
    """A row for each model, which is NaN if it cannot forecast yet."""
    rows = [wrapped.forecast(model, horizon, xs) or [math.nan] * horizon for model in models]
    return np.array(rows, np.float64)
