"""What `/metrics` says: a verdict on each series, and the watcher's own health."""

from __future__ import annotations

from collections.abc import Iterator

import prometheus_client
from prometheus_client.core import Metric

from streamts.prometheus.watcher import Verdict, Watcher

_GAUGES = {
    "observed": "The series' value at the last step.",
    "expected": "What that value was expected to be.",
    "lower": "The value below which that step was abnormal by itself.",
    "upper": "The value above which that step was abnormal by itself.",
    "score": "How abnormal that step was, from 0 to 1. Over 0.5 is abnormal.",
    "incident": "1 while an incident is open.",
    "silent": "1 while the series has been absent for longer than it used to be.",
}
_OWN_LABELS = "query", "metric"


class Exporter:
    """A collector. It serves what was last published, so a scrape never waits for learning."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._series: list[tuple[dict[str, str], Verdict]] = []
        self.is_up, self.failures = False, 0

    def publish(self) -> None:
        self._series = [(self._labels(labels), said) for labels, said in self._watcher.verdicts]

    def serve(self, host: str, port: int) -> int:
        """Listen in a thread of its own, and return the port."""
        registry = prometheus_client.CollectorRegistry()
        registry.register(self)
        prometheus_client.ProcessCollector(registry=registry)
        server, _ = prometheus_client.start_http_server(port, host, registry)
        return server.server_port

    def collect(self) -> Iterator[Metric]:
        series = self._series
        for name, about in _GAUGES.items():
            values = [(labels, getattr(verdict, name)) for labels, verdict in series]
            yield _metric(name, about, [pair for pair in values if pair[1] == pair[1]])
        about = "Incidents that have opened, or become much worse."
        yield _metric("alerts_total", about, [(labels, each.alerts) for labels, each in series])

        watcher, own = self._watcher, {"query": self._watcher.query}
        is_up = self.is_up and not watcher.is_blind
        for name, about, value in [
            ("up", "1 if the last attempt to read the query succeeded.", is_up),
            ("last_step_timestamp_seconds", "The time of the last step read.", watcher.read or 0),
            ("series", "Series that have a verdict.", len(series)),
            ("series_left_out", "Series that are beyond --max-series.", watcher.left_out),
            ("failures_total", "Attempts to read the query that failed.", self.failures),
            ("lost_steps_total", "Steps that the server could not evaluate.", watcher.lost_steps),
        ]:
            yield _metric(f"watch_{name}", about, [(own, value)])

    def _labels(self, source: dict[str, str]) -> dict[str, str]:
        """The source's labels, and ours. A clash is settled as Prometheus settles it."""
        labels = dict(source)
        for name in _OWN_LABELS:
            free = name
            while free in labels:
                free = f"exported_{free}"
            if free != name:
                labels[free] = labels.pop(name)
        if "__name__" in labels:
            labels["metric"] = labels.pop("__name__")
        return labels | {"query": self._watcher.query}


def _metric(name: str, about: str, samples: list[tuple[dict[str, str], float]]) -> Metric:
    family = name.removesuffix("_total")
    metric = Metric(f"streamts_{family}", about, "gauge" if family == name else "counter")
    for labels, value in samples:
        metric.add_sample(f"streamts_{name}", labels, float(value))
    return metric
