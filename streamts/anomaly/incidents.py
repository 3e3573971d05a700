from __future__ import annotations

import copy
import functools
import math
import numbers
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from river import base

from streamts.anomaly.periods import check_periods
from streamts.base import wrapped
from streamts.base.checks import LARGEST, check_between, check_count, check_numbers, check_target
from streamts.base.compiled import Compiled, spans
from streamts.base.features import is_time, rows_as_dicts
from streamts.kernels.incidents import detector
from streamts.kernels.runtime.layout import Layout, Matrix, Vector

DIRECTIONS = ("both", *detector.HEADINGS[1:])
_spare = functools.cache(np.empty)  # all detectors can share it: their kernel keeps the GIL


def ask(model: Any, x: Any, offered: Vector) -> float:
    """Return the next step's forecast, or NaN, and write those that are known from it on."""
    forecasts = wrapped.forecast(model, 1, [x]) if x else wrapped.forecast(model, len(offered))
    offered[:] = math.nan
    for k, value in enumerate(() if forecasts is None else forecasts):
        if value is not None and abs(value) <= LARGEST:
            offered[k] = value
    return offered.item(0)


class IncidentDetector(Compiled, base.SupervisedAnomalyDetector[float]):
    """Finds incidents in a series, with no range or threshold to choose.

    It holds a few running statistics against their own records. Spikes are found after about 30
    values, and subtler incidents after about 350. With `m`, after two weeks it also holds each
    value against that time of the last four. An incident gives one alert, and another if it
    gets several times worse. The state takes 47 kB, or at most 165 kB with a day and a week.

    Parameters
    ----------
    model
        A forecaster, if you have one that knows the series' seasons or features. The detector
        learns on its own copy, which is `detector.model`.
    m
        The steps in a day and in a week, as `(1440, 10080)` for steps of a minute, or any one
        period. A Panel takes them from its frequency, unless `m` is given; `m=1` is no period.
    sensitivity
        2 halves the margins around what is usual, and 0.5 doubles them.
    direction
        "up" or "down" to report only the incidents that go that way.
    min_change
        The least change that matters, in the units of the series.
    min_steps
        For how many steps an incident must last before it is reported.

    Examples
    --------
    >>> detector = IncidentDetector()
    >>> detector.learn_many([5, 6, 7, 6] * 50)
    >>> detector.score_one(6) < 0.5 < detector.score_one(500)
    True
    >>> detector.learn_one(500)
    >>> detector.alert, detector.heading, detector.cause
    (True, 'up', 'spike')
    >>> detector.learn_one(500)
    >>> detector.alert, detector.incident
    (False, True)
    """

    _shortcuts = "_step", "_try"
    _step: Callable[[float, float, bool], float] | None = None  # for a detector with no model
    _try: Callable[[float, float, bool], float] | None = None

    def __init__(
        self,
        model: Any = None,
        *,
        m: float | Sequence[float] | None = None,
        sensitivity: float = 1.0,
        direction: str = "both",
        min_change: float = 0.0,
        min_steps: int = 1,
    ) -> None:
        if direction not in DIRECTIONS:
            raise ValueError(f"direction must be 'both', 'up' or 'down', but is {direction!r}.")
        self.model = (
            None if model is None else copy.deepcopy(wrapped.check_forecaster("model", model))
        )
        check_periods(m)
        self.m = tuple(m) if isinstance(m, list) else m
        self.sensitivity = check_between("sensitivity", sensitivity, 0.01, 100)
        self.direction = direction
        self.min_change = check_between("min_change", min_change, 0, LARGEST)
        self.min_steps = check_count("min_steps", min_steps, 1, 10**9)
        self._start()

    def _build_layout(self, n_features: int) -> Layout:
        periods, wanted = check_periods(self.m), DIRECTIONS.index(self.direction)
        return detector.layout(periods, self.sensitivity, wanted, self.min_change, self.min_steps)

    def _outline(self) -> Hashable | None:
        return super()._outline() if self.model is None else None

    @functools.cached_property
    def _outcome(self) -> Any:
        """The last step's `detector.OUTCOMES`, which begin the state."""
        return self._state[: len(detector.OUTCOMES)].data

    @property
    def expected(self) -> float:
        """What the last step's value was expected to be."""
        return self._outcome[0]

    @property
    def score(self) -> float:
        """How abnormal the last step was, from 0 to 1. Above 0.5 it raises an incident."""
        return self._outcome[1]

    @property
    def alert(self) -> bool:
        """Whether the last step opened an incident, or made it much worse."""
        return self._outcome[2] > 0.0

    @property
    def incident(self) -> bool:
        """Whether an incident is open."""
        return self._outcome[3] > 0.0

    @property
    def heading(self) -> str | None:
        """Which way the open incident went: "up" or "down"."""
        return detector.HEADINGS[int(self._outcome[4])]

    @property
    def cause(self) -> str | None:
        """What the open incident is: "spike", "shift", "stuck" or "shape"."""
        return detector.CAUSES[int(self._outcome[5])]

    @property
    def lower(self) -> float:
        """The value below which the last step was abnormal by itself. Infinite at first."""
        return self._outcome[6]

    @property
    def upper(self) -> float:
        """The value above which the last step was abnormal by itself. Infinite at first."""
        return self._outcome[7]

    def learn_one(self, y: Any, x: Any = None) -> None:  # type: ignore[override]
        """Take one step. None or NaN for `y` is a missing step. `x` is for the `model`.

        River's order, `learn_one(x, y)`, works too.
        """
        if x is not None and isinstance(x, numbers.Real):
            y, x = x, y
        if type(y) is not float or not -LARGEST <= y <= LARGEST:
            y = check_target(y)
        if self._step is not None:
            self._step(y, math.nan, False)
            return
        with self._lock:
            step, forecast = self._bind(detector.learn_one), self._ask_model(x)
            if self.model is None:
                self._step = step
            else:
                wrapped.learn(self.model, y, x)
            step(y, *forecast)

    def score_one(self, y: Any, x: Any = None) -> float:  # type: ignore[override]
        """The `score` that `y` would have as the next value. It changes nothing."""
        if x is not None and isinstance(x, numbers.Real):
            y, x = x, y
        if type(y) is not float or not -LARGEST <= y <= LARGEST:
            y = check_target(y)
        if self._try is not None:
            return self._try(y, math.nan, False)
        with self._lock:
            score = self._bind(detector.score_one, _spare(len(self._state)))
            if self.model is None:
                self._try = score
            return score(y, *self._ask_model(x))

    def _ask_model(self, x: Any) -> tuple[float, bool]:
        """The model's forecast or NaN, and whether features tie it to this very step."""
        if self.model is None:
            return math.nan, False
        return ask(self.model, x, self._offered), bool(x) and not all(map(is_time, x.values()))

    @functools.cached_property
    def _offered(self) -> Vector:
        return self._fields.course.offered

    def learn_many(self, y: Any, X: Any = None) -> None:
        """Take a step for each value of `y`, as a loop over `learn_one` would."""
        self._run(y, X)

    def detect_many(self, y: Any, X: Any = None) -> dict[str, Any]:
        """As `learn_many`, and return an array for each attribute, with its value at each step.

        >>> steps = IncidentDetector().detect_many([5, 6, 7, 6] * 50 + [0, 0])
        >>> list(steps)
        ['expected', 'score', 'alert', 'incident', 'heading', 'cause', 'lower', 'upper']
        >>> steps["alert"].nonzero()[0].tolist()
        [200]
        """
        expected, score, alert, incident, heading, cause, lower, upper = self._run(y, X).T
        headings = np.array(detector.HEADINGS)[heading.astype(int)]
        causes = np.array(detector.CAUSES)[cause.astype(int)]
        columns = expected, score, alert > 0, incident > 0, headings, causes, lower, upper
        return dict(zip(detector.OUTCOMES, columns, strict=True))

    def _run(self, y: Any, X: Any) -> Matrix:
        ys = check_numbers("y", y)
        if X is not None and len(X) != len(ys):
            raise ValueError(f"X has {len(X)} rows, but y has {len(ys)} values.")
        out = np.empty((len(ys), len(detector.OUTCOMES)))
        with self._in_bulk():
            if self.model is None:
                for span in spans(len(ys)):
                    detector.learn_many(self._plan, self._state, ys[span], out[span])
            else:
                self._run_with_model(ys, [None] * len(ys) if X is None else rows_as_dicts(X), out)
        return out

    def _run_with_model(self, ys: Vector, xs: Any, out: Matrix) -> None:
        before = copy.deepcopy(self.model)  # any row may be refused
        try:
            for y, x, row in zip(ys.tolist(), xs, out, strict=True):
                self.learn_one(y, x)
                row[:] = self._outcome
        except BaseException:
            vars(self)["model"] = before
            raise
