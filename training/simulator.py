"""Simulated series, in broad families. The combiner is trained on these and on nothing else.

A series is built in three stages: a smooth *signal*, the *events* that disturb it, and the way it
is *observed*. To teach the combiner a new kind of series, add a few lines to one of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

Vector = NDArray[np.float64]


class Cadence(NamedTuple):
    """How often a series is sampled, which sets its seasons and its usual length."""

    periods: tuple[int, ...]
    horizon: int
    shortest: int
    longest: int
    share: float
    kind: str = ""  # of every such series, if they have only one


CADENCES = [
    Cadence((24, 168), 48, 400, 6000, 3.5),
    Cadence((288, 2016), 768, 4000, 20000, 0.35),
    Cadence((7, 365), 384, 370, 1500, 2),
    Cadence((48, 336), 48, 1200, 5000, 1.2),
    Cadence((96, 672), 24, 1500, 5000, 0.3),
    Cadence((288,), 24, 800, 4500, 1.2),
    Cadence((24,), 48, 200, 1500, 2.5),
    Cadence((24,), 24, 40, 200, 2, "exact"),
    Cadence((7,), 24, 40, 1800, 4.5),
    Cadence((5,), 12, 40, 800, 0.4),
    Cadence((365,), 12, 800, 3500, 0.4),
    Cadence((52,), 24, 60, 1500, 2.8),
    Cadence((12,), 24, 24, 400, 9),
    Cadence((12,), 12, 12, 70, 8, "counts"),
    Cadence((4,), 12, 14, 130, 5),
    Cadence((), 12, 150, 3500, 2.5),
    Cadence((), 12, 10, 100, 5),
    Cadence((7,), 48, 3, 40, 2.5),
    Cadence((130,), 12, 600, 3000, 0.3),
]

KINDS = {
    "level": 36,
    "signed": 5,
    "skewed": 26,
    "clipped": 4,
    "counts": 19,
    "store": 6,
    "growth": 5,
    "textbook": 16,
    "steady sales": 8,
    "exact": 3,
}


class Series(NamedTuple):
    values: Vector
    expected: Vector  # with less noise where that is known, and no glitches: the mean's target
    periods: tuple[int, ...]  # those that the model is told
    horizon: int
    changes: list[int]  # steps at which something happened
    mishaps: list[int]  # those that an earlier forecast is not asked to allow for
    restarts: Sequence[int] = ()  # steps at which work is due to begin again


class Simulator:
    """Draws one series."""

    def __init__(self, random: np.random.Generator) -> None:
        self.random = random
        cadence = CADENCES[_pick(random, [cadence.share for cadence in CADENCES])]
        kinds = KINDS | {"counts": 60} if cadence.periods == (7,) else KINDS
        if cadence.periods and cadence.periods[-1] % 168 == 0:
            kinds = kinds | {"workload": 18 if cadence.periods[0] < 96 else 70}
        self.kind = cadence.kind or list(kinds)[_pick(random, list(kinds.values()))]
        self.periods, self.horizon = cadence.periods, cadence.horizon
        length = int(self.size(cadence.shortest, cadence.longest))
        if self.kind == "store":
            length = max(length, int(self.size(100, 1500)))
        if length > 300 and self.chance(0.7 if self.kind == "store" else 0.14):
            far = [h for h in (96, 192, 384, 768) if h < length]
            far = [96, 384, 1536, 1536] if self.kind == "store" else far
            self.horizon = int(random.choice(far))
        elif length > 70 and self.chance(0.3 if self.periods == (52,) else 0.04):
            self.horizon = 96
        self.n = length + self.horizon
        self.t = np.arange(self.n)
        self.brief = length < 420 and max(self.periods, default=1) < 24
        self.changes: list[int] = []
        self.mishaps: list[int] = []
        self.restarts: list[int] = []
        self.yearly = cadence.periods in ((12,), (4,), (52,)) or (
            self.brief and not cadence.periods
        )

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def size(self, low: float, high: float) -> float:
        """A number that is uniform in its logarithm."""
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def moment(self) -> int:
        """A step at which something changes."""
        self.changes.append(int(self.random.integers(1, self.n - self.horizon + 1)))
        return self.changes[-1]

    def surprise(self, at: int | None = None) -> int:
        """A change that earlier forecasts are not asked to allow for."""
        self.mishaps.append(self.moment() if at is None else at)
        return self.mishaps[-1]

    def wander(self, memory: float, shocks: Vector | None = None) -> Vector:
        """An autoregression of unit variance that forgets in about `memory` steps."""
        carry = np.exp(-1 / memory)
        shocks = self.random.normal(size=self.n) if shocks is None else shocks
        start = [carry * self.random.normal()]
        return lfilter([np.sqrt(1 - carry**2)], [1, -carry], shocks, zi=start)[0]

    # The signal

    def profile(self, period: float, clock: Vector) -> Vector:
        """A season of unit variance: smooth, rough or switched on and off."""
        random, size = self.random, int(np.ceil(period))
        phase = np.arange(size) / size
        if size > 3 and self.chance(0.2):
            shape = 1.0 * ((phase - random.random()) % 1 < self.size(1 / size, 0.6))
            shape += self.chance(0.4) * np.sin(2 * np.pi * (phase + random.random()))
        else:
            waves = np.arange(1, min(size // 2, 26) + 1)
            heights = random.normal(size=len(waves)) / waves ** random.uniform(0.2, 2.8)
            shape = heights @ np.sin(
                2 * np.pi * (np.outer(waves, phase) + random.random((len(waves), 1)))
            )
        shape = (shape - shape.mean()) / (shape.std() + 1e-9)
        return np.interp(clock / period % 1, phase, shape, period=1)

    def season(self, period: int) -> Vector:
        random, clock, length = self.random, self.t.astype(float), float(period)
        if self.chance(0.6 if period == 130 or not self.periods else 0.08):  # a cycle that slips
            clock += np.cumsum(self.wander(self.size(0.3, 3) * period)) * self.size(0.01, 0.25)
        if period == 52 and self.chance(0.7):
            length = 365.25 / 7
        season = self.profile(length, clock)
        if self.chance(0.6):
            change = self.wander(period * self.size(2, 100)) * self.size(0.05, 0.6)
            season = season + change * self.profile(length, clock)
        if self.chance(0.6):
            season = season * np.exp(self.wander(period * self.size(1, 50)) * self.size(0.02, 0.5))
        if period in (24, 48, 96, 288) and self.chance(0.65):  # weekends, and holidays like them
            day = (self.t + random.integers(period)) // period
            rest = (day + random.integers(7)) % 7 >= random.choice([5, 5, 5, 6])
            rest |= (random.random(day[-1] + 1) < 0.02 * self.chance(0.6))[day]
            other = 0.5 * self.profile(length, clock) - random.uniform(0, 1.5)
            season = season + rest * random.uniform(0.1, 1) * (other - season)
            if self.chance(0.5):
                season = season + self.profile(7 * period, clock) * self.size(0.03, 0.4)
        if period == 7 and self.chance(0.55 if len(self.periods) < 2 else 0.9):
            season = season + self.profile(365.25, clock) * self.size(0.1, 1 + len(self.periods))
        if period in (12, 4) and self.chance(0.25):  # trading days nearly repeat
            season = season + self.profile(self.size(2.2, 4), clock) * self.size(0.05, 0.4)
        return season

    def textbook(self) -> Vector:
        """Linear, steady and bell-shaped."""
        random = self.random
        root = random.uniform(0, 0.95) * np.exp(1j * random.uniform(0, 2)) * self.chance(0.7)
        poles = np.poly([root, np.conj(root), random.uniform(-0.3, 1) * self.chance(0.3)])
        return lfilter([1], poles.real, random.normal(size=self.n))

    def noise(self) -> Vector:
        random = self.random
        shocks = random.standard_t(self.size(2.5, 60), self.n)
        if not self.brief and self.chance(0.1):
            return self.textbook()
        if self.chance(0.15):  # skewed
            skew = self.size(0.3, 1.2)
            shocks = (
                np.expm1(random.normal(-(skew**2) / 2, skew, self.n))
                / skew
                * random.choice([-1, 1])
            )
        if self.chance(0.4):
            shocks *= np.exp(self.wander(self.size(4, 200)) * random.uniform(0.1, 0.8))
        if self.periods and self.chance(0.25):
            shocks *= np.exp(self.profile(self.periods[0], self.t) * random.uniform(0.1, 0.9))
        noise = self.wander(self.size(0.1, 1) if self.chance(0.5) else self.size(0.5, 50), shocks)
        noise *= 1 if self.chance(0.75) else self.size(0.01, 0.5)
        if self.chance(0.16):  # nothing but the shocks, or their sum
            return shocks if self.chance(0.6) else np.cumsum(shocks)
        if self.chance(0.6):
            own = None if self.chance(0.6) else shocks
            noise += self.wander(self.size(6, 600), own) * self.size(0.2, 5)
        if self.chance(0.2):  # cycles, as of trade or weather
            carry, turn = 1 - self.size(0.01, 0.3), 2 * np.pi / self.size(5, 150)
            cycle = lfilter([1], [1, -2 * carry * np.cos(turn), carry**2], shocks)
            noise += cycle / cycle.std() * self.size(0.3, 6)
        if self.chance(0.6 if self.brief else 0.3):
            steps = shocks if self.chance(0.5) else random.normal(size=self.n)
            noise += np.cumsum(steps) * self.size(0.03, 2 if self.brief else 1)
        return noise

    def trend(self) -> Vector:
        lean = 0 if self.kind == "counts" else 0.5  # most other things grow
        drift = self.random.normal(lean, 1) + self.wander(self.size(2, 300)) * self.size(0.12, 2.5)
        return np.cumsum(drift) * self.size(1, 70) / self.n ** (0.85 if self.brief else 1)

    def feedback(self) -> Vector:
        """A non-linear system that feeds on its own past, and never quite repeats."""
        delay, gain = int(self.size(1, 12)), self.random.uniform(1.0, 2.2)
        rate, x = self.size(0.25, 1), list(self.random.uniform(0.2, 1.5, delay + 1))
        for shock in self.random.normal(0, self.size(0.001, 0.03), self.n):
            x.append(
                abs(
                    x[-1]
                    + rate * ((1 + gain) * x[-1 - delay] / (1 + x[-1 - delay] ** 8) - x[-1])
                    + shock
                )
            )
        return np.array(x[-self.n :])

    def weather(self, day: int) -> Vector:
        """Spells of some days, which move both the level and the swing of each day."""
        spells = self.wander(day * self.size(0.3, 4), self.wander(day * self.size(0.1, 1)))
        spells /= spells.std()
        swing = self.season(day) * np.exp(spells * self.size(0.02, 0.3))
        return swing + spells * self.size(0.05, 1.5)

    def signal(self) -> Vector:
        x = self.noise() * (self.size(1e-4, 0.1) if self.chance(0.05) else 1)  # or next to none
        period = self.periods[0] if self.periods else 0
        if not period and self.n > 150:
            if self.chance(0.12):
                return self.feedback()
            period = int(self.size(3, 400)) * self.chance(0.45)
        if period and self.chance(0.85):
            x += self.season(period) * self.size(0.25, 25)
        if period in (24, 48, 96, 288) and self.chance(0.22):
            return self.weather(period) + x / x.std() * self.size(0.003, 0.4)
        if self.chance(0.7 if self.yearly else 0.22):
            x += self.trend()
        if not self.brief and self.chance(0.25):  # something with inertia, such as a temperature
            carry = 1 - self.size(0.05, 0.7)
            x = lfilter([(1 - carry) ** 2], [1, -2 * carry, carry**2], x - x[0])
            x += self.random.normal(size=self.n) * x.std() * self.size(0.002, 0.1)
        return x

    # Events

    def disturb(self, x: Vector) -> Vector:
        random, spread = self.random, x.std()
        if self.periods and self.chance(0.12):  # a peak that comes back
            period = int(random.choice(self.periods))
            during = (self.t + random.integers(period)) % period < self.size(0.5, period / 12 + 1)
            x = x + during * spread * self.size(1, 150)
        for _ in range(random.integers(1, 5) * self.chance(0.22)):  # shifts
            x = x + (self.t >= self.moment()) * random.normal() * spread * self.size(0.4, 5)
        if self.chance(0.3):  # bursts that die away
            bursts = (random.random(self.n) < self.size(0.002, 0.08)) * random.pareto(3, self.n)
            bursts = lfilter([1], [1, -random.uniform(0, 0.95) * self.chance(0.6)], bursts)
            x = x + bursts * spread * self.size(0.7, 10) * (1 if self.chance(0.75) else -1)
        for _ in range(random.integers(1, 4) * self.chance(0.15)):  # surges, as after some news
            since = np.maximum(self.t + 1 - self.moment(), 0) / self.size(0.3, 12)
            x = x + since ** random.uniform(0.1, 2) * np.exp(-since) * spread * self.size(4, 150)
        for _ in range(random.integers(1, 5) * self.chance(0.15)):  # spells
            start = self.moment()
            x[start : start + int(self.size(2, self.n / 8 + 3))] += 3 * spread * random.normal()
        if self.chance(0.03):  # on and off
            on = np.cumsum(random.random(self.n) < self.size(0.003, 0.1)) % 2
            x = x + on * spread * self.size(2, 100)
        return (x - x.mean()) / (x.std() + 1e-12)

    # What is observed

    def counts(self, x: Vector) -> Vector:
        """The counts, and under them their expected values."""
        random = self.random
        rate = np.exp(np.clip(x, -4, 4) * self.size(0.03, 1.3))
        if self.chance(0.8 if self.yearly else 0.5):  # what is in demand comes and goes
            rate *= np.exp(self.wander(self.size(10, 400)) * random.uniform(0.1, 1.4))
        orders, usual = self.chance(0.3), self.size(0.03, 200)
        # An item's life. What sells slowly over years is mostly on its way out.
        slow = orders or usual < 3
        if self.chance((0.9 if self.yearly else 0.5) if slow else 0.3):
            life = np.maximum(self.t / self.n - random.uniform(-0.3, 0.4), 0)
            life *= self.size(0.3, 8) if slow and self.yearly else random.uniform(1, 6)
            rate *= np.exp((life.mean() - life) * (1 if self.yearly or self.chance(0.25) else -0.6))
        if self.periods and not self.yearly and self.chance(0.2):  # closed at night, or on Sundays
            phase = (self.t / self.periods[0] + random.random()) % 1
            rate *= np.where(phase < self.size(0.15, 0.6), 0.02 * self.chance(0.5), 1)
        if self.chance(0.05 if self.yearly else 0.25):  # out of stock
            rate *= self.wander(self.size(10, 1000)) > random.uniform(-1.5, 0.5)
        if orders:  # they come now and then, each of some size
            rate, scatter = (
                np.minimum(rate * self.size(0.01, 0.8), 1),
                random.uniform(0, 1.6 if self.yearly else 2),
            )
            size = self.size(0.3, 30)
            sizes = 1 + random.poisson(size * random.lognormal(-(scatter**2) / 2, scatter, self.n))
            return np.array([(random.random(self.n) < rate) * sizes, rate * (1 + size)])
        rate *= usual
        shape = self.size(0.2, 60) if self.chance(0.6) else 1e6
        return np.array([random.poisson(rate * random.gamma(shape, 1 / shape, self.n)), rate])

    def steady_sales(self) -> Vector:
        """Orders that come at one rate throughout, and under them the expected sales."""
        rate, size = self.size(0.004, 20), self.size(0.3, 30) * self.chance(0.6)
        orders = self.random.poisson(rate, self.n)
        sales = orders + self.random.poisson(size * orders)
        return np.array([sales, np.full(self.n, rate * (1 + size))])

    def exact(self) -> Vector:
        """A schedule or a ramp that repeats with next to no noise, and lacks a few values."""
        random, period = self.random, self.periods[0] if self.periods else int(self.size(2, 30))
        clock = self.t + random.integers(period) * self.chance(0.5)
        y = clock % period / period if self.chance(0.4) else self.profile(period, clock)
        y = y * random.choice([-1, 1]) + self.t / period * random.normal(0, 0.3) * self.chance(0.25)
        y += random.normal(0, self.size(1e-4, 0.03), self.n) * self.chance(0.5)
        y += self.size(0.1, 10) * self.chance(0.8) - y.min()
        y[random.integers(1, self.n, random.integers(5))] = np.nan
        return np.round(y * self.size(100, 1e4)) if self.chance(0.4) else y

    def store(self) -> Vector:
        """Something that fills steadily, and is now and then emptied a little."""
        pace = self.size(0.003, 0.5) * (1 if self.chance(0.85) else -1)
        y = pace * np.cumsum(1 + self.wander(self.size(20, 500)) * self.size(0.002, 0.3))
        y += self.random.normal(size=self.n) * abs(pace) * self.size(0.05, 20)
        for _ in range(self.random.poisson(0.7)):
            y -= (self.t >= self.moment()) * pace * self.n * self.size(0.03, 0.6)
        y += self.size(5, 500) - y.min()
        return np.floor(y) if self.chance(0.5) else y

    def workload(self, x: Vector) -> Vector:
        """Work that follows the week, such as a backlog, and may stop for the weekend."""
        random, (day, week) = self.random, (self.periods[-1] // 7, self.periods[-1])
        clock = self.t + random.integers(week) + self.wander(week) * day * self.size(0.002, 0.1)
        along = clock % week / (week * random.uniform(0.6, 0.95))
        rise, fall = self.size(0.05, 2), self.size(0.05, 1.5) * self.chance(0.7)
        y = along**rise * np.maximum(1 - along, 0) ** fall * (along < 1)
        y = y / y.max() + self.size(0.003, 0.5) * self.chance(0.4)
        y *= np.exp(self.profile(day, clock) * self.size(0.02, 0.8) + x * self.size(0.01, 0.4))
        y *= np.exp(self.wander(day * self.size(0.05, 3)) * self.size(0.03, 0.7))
        y *= np.exp(self.wander(week * self.size(0.2, 5)) * self.size(0.01, 0.5))
        mondays = np.flatnonzero(np.diff(along[: -self.horizon]) < -0.5)
        self.restarts = mondays[2:][-8:].tolist()
        if self.chance(0.5):  # it is reported only now and then
            y = y[np.maximum.accumulate(self.t * (random.random(self.n) < self.size(2 / day, 3)))]
        return np.round(y * self.size(3, 1000)) if self.chance(0.6) else y

    def measure(self, x: Vector) -> Vector:
        if self.kind == "workload":
            return self.workload(x)
        if self.kind == "level":
            return x + self.size(2.5, 50)
        if self.kind == "signed":
            return x + self.random.normal()
        if self.kind == "skewed":
            return np.exp(np.clip(x, -5, 6) * self.size(0.08, 1.1))
        if self.kind == "clipped":
            return np.maximum(x + self.random.uniform(-0.7, 2), 0)
        if self.kind == "counts":
            return self.counts(x)
        if self.kind == "store":
            return self.store()
        growth = self.t * min(self.size(0.5, 8) / self.n, 0.15)
        if self.chance(0.4):  # an S-curve
            growth *= self.size(1, 8)
            growth = -np.logaddexp(0, growth[self.moment()] - growth)
            growth = np.maximum(growth, -12)
        return np.exp(growth + x * self.size(0.004, 0.2))

    def mishap(self, y: Vector) -> Vector:
        """What goes wrong with the measuring, or changes the whole business. It hits both rows."""
        random, usual = self.random, np.abs(y[0]).mean()
        if self.chance(0.1):
            start, factor = self.surprise(), self.size(1.5, 1500) ** random.choice([-1, 1])
            y[:, start:] *= factor
            if self.kind == "counts":
                y[0, start:] = random.poisson(y[1, start:])
        if self.chance(0.07):  # coarse readings
            y[:] = np.floor(y[0] / (y[0].std() + 1e-12) * self.size(1, 20))
        if self.chance(0.15 if self.kind == "counts" else 0.04):  # not yet on sale
            y[:, : self.surprise()] = 0
        for _ in range(random.integers(1, 3) * self.chance(0.1)):  # closed, or nearly
            start, left = self.surprise(), random.uniform(0, 0.5) * self.chance(0.4)
            length = int(self.size(1, self.n / 7 + 2))
            y[:, start : start + length] *= left
            self.changes.append(start + length)
            if length > 8:  # by then, nobody can tell it from an ending
                self.surprise(start + length)
        if self.chance(0.15 if self.yearly else 0.04):  # an ending
            y[:, self.surprise() :] = 0
            self.changes.append(self.changes[-1] + 10)
        for _ in range(random.integers(1, 3) * self.chance(0.25)):  # glitches
            start, length = self.surprise(), 1 if self.chance(0.8) else int(self.size(2, 25))
            wrong = usual * self.size(2, 1e4 if self.chance(0.5) else 10)
            y[0, start : start + length] = wrong * random.choice([-1, 0, 0, 0, 1, 1])
        for _ in range(random.integers(1, 3) * self.chance(0.2)):  # lost, and written as zero
            y[0, self.surprise()] = 0
        for _ in range(random.integers(1, 3) * self.chance(0.3)):  # counted in part, or twice
            y[0, self.surprise()] *= (
                self.size(0.003, 0.7) if self.chance(0.6) else self.size(1.4, 4)
            )
            y[0] = np.round(y[0]) if self.kind == "counts" else y[0]
        for _ in range(random.integers(1, 6) * self.chance(0.05)):  # gaps
            start = self.surprise()
            y[:, start : start + int(self.size(1, 60))] = np.nan
        return y

    def draw(self) -> Series:
        if self.kind == "steady sales":
            return Series(*self.steady_sales(), self.periods, self.horizon, [], [])
        if self.kind == "exact":
            values = self.exact()
            return Series(values, values, self.periods, self.horizon, [], [])
        if self.kind == "textbook":
            values = self.textbook() + self.size(0.1, 100)
            if self.chance(0.25):  # as steady, but skewed
                values = np.exp((values - values.mean()) / values.std() * self.size(0.3, 1.3))
            elif self.periods and self.chance(0.5):
                values += self.profile(self.periods[0], self.t) * self.size(0.3, 20)
            return Series(values, values, self.periods, self.horizon, [], [])
        measured = self.measure(self.disturb(self.signal()))
        if self.kind != "counts" and self.chance(0.07):  # a balance, a debt or a depth
            measured = (measured - measured[0] * self.chance(0.5)) * self.random.choice([-1, 1])
        values, expected = self.mishap(np.broadcast_to(measured, (2, self.n)).astype(float, "C"))
        told = self.periods
        if told and self.n > 150 and self.chance(0.25):
            told = told[: self.random.integers(len(told))]
        return Series(
            values, expected, told, self.horizon, self.changes, self.mishaps, self.restarts
        )


def _pick(random: np.random.Generator, weights: list[float]) -> int:
    return int(random.choice(len(weights), p=np.array(weights) / sum(weights)))


def draw(random: np.random.Generator) -> Series:
    return Simulator(random).draw()
