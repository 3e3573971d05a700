"""Teaches a Panel the steps of a query, each once and in order.

The panel's bookmark holds how far it has read and what it last said of each series. So a watcher
that starts from any checkpoint reads the same steps again, and comes to the same verdicts.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamts.keyed import Panel
from streamts.keyed.naming import MAX_KEY_LENGTH
from streamts.prometheus.api import MAX_STEPS, Client, Series, TooMuch, Unanswerable
from streamts.time_series import HoltWinters

KEY = "series"
SAMPLES = 500_000  # to ask for at once


class Verdict(NamedTuple):
    """What was last said of a series. NaN is for what is not known."""

    observed: float = math.nan
    expected: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    score: float = math.nan
    incident: bool = False
    silent: bool = False
    alerts: int = 0


_NUMBERS = Verdict._fields[:5]


def new_panel(query: str, step: int, alerts: Any, **settings: Any) -> Panel:
    panel = Panel(HoltWinters(0.1), f"{step}s", key=KEY, time_unit="s", alerts=alerts, **settings)
    panel.bookmark = {
        "query": query,
        "step": step,
        "history": None,  # the last step that is only learned, and raises no alert
        "read": None,  # the last that has been read
        "seen": {},  # by key: the last step at which a series had a value,
        "labels": {},  # its labels,
        "verdicts": {},  # and what was last said of it
    }
    return panel


def warm_up(panel: Panel) -> None:
    """Run all the compiled code that a watcher will need, on an empty copy of its panel."""
    trial = panel.clone()
    frame = {KEY: np.array([""], object), trial.time: np.zeros(1, int), trial.target: [1.0]}
    trial.learn_many(frame, sort=False)
    trial.process_many(frame, sort=False)
    trial.advance_many(2 * panel.bookmark["step"])


def _key_of(labels: dict[str, str]) -> str:
    text = orjson.dumps(labels, option=orjson.OPT_SORT_KEYS)
    return text.decode() if len(text) <= MAX_KEY_LENGTH else hashlib.sha256(text).hexdigest()


class Watcher:
    """`history`, `delay` and `forget_after` are in seconds."""

    def __init__(
        self,
        client: Client,
        panel: Panel,
        warn: Callable[[str], None],
        *,
        history: int,
        delay: int,
        forget_after: int,
    ) -> None:
        self.panel, self._client, self._warn = panel, client, warn
        self._history, self._delay, self._forget_after = history, delay, forget_after
        self._mark = panel.bookmark
        self.query, self.step = self._mark["query"], self._mark["step"]
        self.left_out = 0  # series of the last answer, for want of room
        self.lost_steps = 0  # that the server could not evaluate
        self.is_blind = False  # whether the last step was one of those
        self._most_steps, self._most_series = MAX_STEPS, 1

    @property
    def read(self) -> int | None:
        """The time of the last step that was read."""
        return self._mark["read"]

    @property
    def verdicts(self) -> list[tuple[dict[str, str], Verdict]]:
        """With the labels of each series."""
        labels = self._mark["labels"]
        return [(labels[key], Verdict(*said)) for key, said in self._mark["verdicts"].items()]

    def probe(self) -> None:
        """Try the query, so that a mistake in it is told at once."""
        now = self._latest(self._client.time())
        found = self._client.range(self.query, now, now, self.step)
        self._most_series = max(len(found), 1)
        if not found:
            self._warn("The query has no series at present.")
        if any(each.labels.get("__name__", "").endswith("_total") for each in found):
            self._warn("The query gives counters, which only rise. Watch their rate(...) instead.")

    def catch_up(self) -> Iterator[None]:
        """Read the steps that are due, pausing after each batch. An `ApiError` loses nothing."""
        latest = self._latest(self._client.time())
        if self.read is None:
            self._mark["history"] = latest - self.step
            self._mark["read"] = latest - self.step * (1 + self._history // self.step)
        with ThreadPoolExecutor(1) as pool:  # the server works on one batch while we learn another
            first = self._mark["read"] + self.step
            batch = self._fetch(first, latest) if first <= latest else None
            while batch:
                last, found = batch
                coming = (
                    pool.submit(self._fetch, last + self.step, latest) if last < latest else None
                )
                self.is_blind = found is None
                if found is None:  # which is not to say that the series are absent
                    self.lost_steps += 1
                else:
                    self._take(last, found)
                self._mark["read"] = last
                yield
                batch = coming.result() if coming else None

    def seconds_to_next_step(self) -> float:
        return self._mark["read"] + self.step + self._delay - self._client.time()

    def _latest(self, now: float) -> int:
        return int(now - self._delay) // self.step * self.step

    def _fetch(self, first: int, latest: int) -> tuple[int, list[Series] | None]:
        """As many steps from `first` as the server and our memory allow, and the last of them.

        None is for a step that the server cannot evaluate.
        """
        if first <= self._mark["history"]:
            latest = min(latest, self._mark["history"])
        while True:
            due = (latest - first) // self.step + 1
            steps = max(min(due, self._most_steps, SAMPLES // self._most_series), 1)
            last = first + (steps - 1) * self.step
            try:
                found = self._client.range(self.query, first, last, self.step)
            except TooMuch as error:
                if steps > 1:
                    self._most_steps = steps // 2
                    continue
                if not isinstance(error, Unanswerable):
                    raise
                self._warn(f"Steps are skipped. {error}")
                return last, None
            self._most_steps = min(self._most_steps + self._most_steps // 4 + 1, MAX_STEPS)
            self._most_series = len(found) or self._most_series
            return last, found

    def _take(self, last: int, found: list[Series]) -> None:
        panel, seen = self.panel, self._mark["seen"]
        for key in [key for key in seen if self._mark["read"] - seen[key] > self._forget_after]:
            panel.forget(key)
            self._mark["verdicts"].pop(key, None)
            del seen[key], self._mark["labels"][key]
        series = self._with_room(found)
        for key, each in series.items():
            seen[key], self._mark["labels"][key] = each.times.item(-1), each.labels
        is_history = last <= self._mark["history"]
        if series:
            lengths = [len(each.times) for each in series.values()]
            frame = {
                KEY: np.repeat(np.array([*series], object), lengths),
                panel.time: np.concatenate([each.times for each in series.values()]),
                panel.target: np.concatenate([each.values for each in series.values()]),
            }
            if is_history:
                panel.learn_many(frame, sort=False)
            else:
                self._note([*series], lengths, panel.process_many(frame, sort=False))
        if not is_history:
            stale = panel.advance_many(last + self.step)
            keys = stale[KEY].tolist()
            stale |= dict.fromkeys(_NUMBERS, np.full(len(keys), np.nan))
            self._note(keys, [1] * len(keys), stale)

    def _with_room(self, found: list[Series]) -> dict[str, Series]:
        """The series that the panel has or can take, by their keys."""
        room, series = self.panel.max_keys - len(self.panel), {}
        for each in found:
            key = _key_of(each.labels)
            is_new = key not in self.panel
            if room > 0 or not is_new:
                series[key], room = each, room - is_new
        self.left_out = len(found) - len(series)
        if self.left_out:
            self._warn(
                f"Series beyond the first {self.panel.max_keys:,} are not watched. "
                "Narrow the query, or raise --max-series."
            )
        return series

    def _note(self, keys: list[str], lengths: list[int], results: dict[str, Any]) -> None:
        """Keep the verdict on the last of each key's results, which lie one key after another."""
        verdicts, silent = self._mark["verdicts"], results["cause"] == "silence"
        alerts, end = results["alert"] & ~silent, 0
        for key, length in zip(keys, lengths, strict=True):
            start, end, last = end, end + length, end + length - 1
            earlier = Verdict(*verdicts.get(key, ()))
            verdicts[key] = [
                *(float(results[name][last]) for name in _NUMBERS),
                bool(results["incident"][last] and not silent[last]),
                bool(silent[last]),
                earlier.alerts + int(alerts[start:end].sum()),
            ]
