"""One alert for the keys of a group that fail together.

Keys whose alerts come within a few steps of a group's first are a *wave*. It is reported once its
first step is complete, so that they can be counted, and again if it grows severalfold.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamts.kernels.incidents.detector import CALM, WORSE
from streamts.kernels.panel.watch import ALERT
from streamts.kernels.runtime.layout import Ints, Matrix
from streamts.keyed.naming import parts_of


@dataclasses.dataclass
class _Wave:
    start: int  # the position of its first step
    figures: dict[Any, list[float]]  # of each key's alert
    told: int = 0  # how many keys it had when it was last reported
    due: int | None = None  # the step at which it became news


class Waves:
    """`places` says which parts of a key name its group."""

    def __init__(self, places: Sequence[int]) -> None:
        self._places, self._waves = places, dict[tuple[Any, ...], _Wave]()

    def merge(
        self, keys: Sequence[Any], lasts: Ints, widths: Ints, figures: Matrix, *, whole: bool
    ) -> Ints:
        """Leave one alert in `figures` for each wave, and return how many keys each result counts.

        Each result has its key, and its last step's position and width. They are `whole` if no
        more results will come for those steps.
        """
        affected = np.zeros(len(keys), np.int64)
        is_waiting = any(wave.due is not None for wave in self._waves.values())
        rows = np.flatnonzero(figures[:, ALERT] >= (0 if is_waiting else 1))
        rows = rows[np.argsort(lasts[rows], kind="stable")].tolist()
        for last, same_step in itertools.groupby(rows, lasts.item):
            results = [(i, keys[i], self._group_of(keys[i])) for i in same_step]
            for i, key, group in results:
                if figures[i, ALERT]:
                    self._join(group, key, last, widths.item(i), figures[i].tolist())
                    figures[i, ALERT] = 0.0
            for i, key, group in results:
                wave = self._waves.get(group)
                if (
                    wave
                    and wave.due is not None
                    and key in wave.figures
                    and (whole or last > wave.due)
                ):
                    wave.told, wave.due = len(wave.figures), None
                    figures[i], affected[i] = wave.figures[key], wave.told
        return affected

    def _group_of(self, key: Any) -> tuple[Any, ...]:
        return tuple(parts_of(key)[place] for place in self._places)

    def _join(self, group: Any, key: Any, last: int, width: int, figures: list[float]) -> None:
        wave = self._waves.get(group)
        is_over = wave and (abs(last - wave.start) > CALM * width or key in wave.figures)
        if wave is None or (is_over and wave.due is None):
            self._waves.pop(group, None)  # so that the waves stay in order
            self._forget_before(last - CALM * width)
            wave = self._waves[group] = _Wave(last, {})
        wave.figures[key] = figures
        if wave.due is None and len(wave.figures) >= WORSE * wave.told:
            wave.due = last

    def _forget_before(self, position: int) -> None:
        def is_old(group: Any) -> bool:
            return self._waves[group].due is None and self._waves[group].start < position

        for group in list(itertools.takewhile(is_old, self._waves)):
            del self._waves[group]

    def dump(self) -> list[Any]:
        return [
            [w.start, [*map(list, w.figures.items())], w.told, w.due] for w in self._waves.values()
        ]

    def load(self, stored: list[Any]) -> None:
        for start, figures, told, due in stored:
            self._waves[self._group_of(figures[0][0])] = _Wave(start, dict(figures), told, due)
