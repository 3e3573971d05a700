"""What every benchmark shares: how a pair is timed, and how a result is printed."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable
from typing import Any, NamedTuple


class Row(NamedTuple):
    """One line of the table. A benchmark module's `run()` yields these."""

    measure: str
    ours: str
    peer: str
    result: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {True: "yes", False: "NO", None: ""}[self.met]
        return "| " + " | ".join([*self[:5], verdict]) + " |"


def timed(runner: Callable[[], Any]) -> tuple[Any, float]:
    """The result and the seconds of a single run, for one that is too long to repeat."""
    gc.collect()
    start = time.perf_counter()
    result = runner()
    return result, time.perf_counter() - start


def race(*runners: Callable[[], object], repeats: int = 5) -> list[float]:
    """Each runner's best time in seconds. They take turns, after one untimed run each."""
    best = [float("inf")] * len(runners)
    for repeat in range(repeats + 1):
        for i, runner in enumerate(runners):
            seconds = timed(runner)[1]
            if repeat:
                best[i] = min(best[i], seconds)
    return best


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def speedup(measure: str, ours: float, peer: float, target: float | None = None) -> Row:
    """A row for two times in seconds."""
    ratio = peer / ours
    goal = ("", None) if target is None else (f"≥ {target:g}x", ratio >= target)
    return Row(measure, duration(ours), duration(peer), f"{ratio:.1f}x", *goal)


def slowdown(measure: str, ours: float, peer: float, target: float) -> Row:
    """A row for two times in seconds, where ours may be `target` times as long."""
    return at_most(measure, ours / peer, target, duration(peer), "x")._replace(ours=duration(ours))


def at_most(measure: str, value: float, target: float, peer: str = "", unit: str = "") -> Row:
    """A row for an error, a size or a cost."""
    return Row(measure, "", peer, f"{value:.4g}{unit}", f"≤ {target:g}{unit}", value <= target)
