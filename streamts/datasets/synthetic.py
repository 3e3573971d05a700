"""Generated series. Their `x` is empty, and every pass over one yields the same values."""

from __future__ import annotations

import abc
import collections
import itertools
import math
from collections.abc import Iterator

import numpy as np

from streamts.base.checks import LARGEST, check_between, check_count
from streamts.datasets.base import Dataset, Sample

_SUBSTEPS = 10  # Runge-Kutta steps in a unit of time
_MAX_DELAY = 10_000


class _Generated(Dataset):
    licence = "BSD-3-Clause"

    def __init__(self, n_samples: int | None) -> None:
        self.endless = n_samples is None
        self.n_samples = None if self.endless else check_count("n_samples", n_samples)
        super().__init__()

    @abc.abstractmethod
    def _values(self) -> Iterator[float]:
        """The endless series."""

    def __iter__(self) -> Iterator[Sample]:
        return (({}, y) for y in itertools.islice(self._values(), self.n_samples))


class Sinusoid(_Generated):
    """A sine wave with an optional trend and Gaussian noise.

    The value at time `t = 0, step, 2 step, ...` is `amplitude sin(frequency t) + trend t`, plus
    noise. The defaults give `sin(0.2 t)` at 500 even times from 0 to 200.

    Parameters
    ----------
    frequency
        Radians in a unit of time. `period` is the whole number of steps nearest to one cycle.
    amplitude
        The height of a crest.
    trend
        The rise in a unit of time.
    noise
        The standard deviation of the noise.
    n_samples
        How many values to yield. With None, it never stops.
    step
        The time between values.
    seed
        Selects the noise. With None, one is drawn when the dataset is made.

    Examples
    --------
    >>> wave = Sinusoid(frequency=math.pi / 2, step=1, amplitude=10, trend=1)
    >>> wave.period, [round(y) for _, y in wave.take(6)]
    (4, [0, 11, 2, -7, 4, 15])
    """

    source = "generated"

    def __init__(
        self,
        frequency: float = 0.2,
        amplitude: float = 1.0,
        trend: float = 0.0,
        noise: float = 0.0,
        n_samples: int | None = 500,
        step: float = 200 / 499,
        seed: int | None = 0,
    ) -> None:
        self.frequency = check_between("frequency", frequency, 0, LARGEST)
        self.amplitude = check_between("amplitude", amplitude, -LARGEST, LARGEST)
        self.trend = check_between("trend", trend, -LARGEST, LARGEST)
        self.noise = check_between("noise", noise, 0, LARGEST)
        self.step = check_between("step", step, 0, LARGEST, above=True)
        if seed is None:
            seed = int(np.random.default_rng().integers(2**53))
        self.seed = check_count("seed", seed, 0, 2**128)
        if turn := self.frequency * self.step:
            self.periods = (max(round(math.tau / turn), 1),)
        super().__init__(n_samples)

    def _values(self) -> Iterator[float]:
        draw = np.random.default_rng(self.seed).standard_normal
        for i in itertools.count():
            t = i * self.step
            wave = self.amplitude * math.sin(self.frequency * t)
            yield wave + self.trend * t + self.noise * draw()


class MackeyGlass(_Generated):
    """The chaotic solution of Mackey and Glass's delay equation, at times 0, 1, 2 and so on.

    The equation is `dx/dt = 0.2 x(t - delay) / (1 + x(t - delay)^10) - 0.1 x(t)`, with `x = 0`
    before time 0. It is solved by the fourth-order Runge-Kutta method, in steps of 0.1.

    Parameters
    ----------
    n_samples
        How many values to yield. With None, it never stops.
    delay
        The series is chaotic from 17 up.
    start
        The value at time 0.

    Examples
    --------
    >>> [round(y, 4) for _, y in MackeyGlass().take(3)]
    [1.2, 1.0858, 0.9825]
    """

    source = "generated from the equation of Mackey and Glass (1977)"

    def __init__(self, n_samples: int | None = 6_000, delay: int = 17, start: float = 1.2) -> None:
        self.delay = check_count("delay", delay, 1, _MAX_DELAY)
        self.start = check_between("start", start, 0, 1e6)
        super().__init__(n_samples)

    def _values(self) -> Iterator[float]:
        h, x = 1 / _SUBSTEPS, self.start
        # x at the start, middle and end of each step of the last `delay` units of time
        past = collections.deque([(0.0, 0.0, 0.0)] * (self.delay * _SUBSTEPS))
        while True:
            yield x
            for _ in range(_SUBSTEPS):
                first, middle, last = (0.2 * old / (1 + old**10) for old in past.popleft())
                k1 = first - 0.1 * x
                k2 = middle - 0.1 * (x + h / 2 * k1)
                k3 = middle - 0.1 * (x + h / 2 * k2)
                k4 = last - 0.1 * (x + h * k3)
                end = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
                past.append((x, (x + end) / 2 + h / 8 * (k1 - k4), end))  # a cubic's midpoint
                x = end
