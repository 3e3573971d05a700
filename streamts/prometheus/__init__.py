"""Watching the series of a Prometheus query, and serving the verdicts back to it."""
