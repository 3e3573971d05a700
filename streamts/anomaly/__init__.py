"""Anomaly detectors."""

from streamts.anomaly.incidents import IncidentDetector

__all__ = ["IncidentDetector"]
