"""Stable, fast online forecasting in the River style."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamts import anomaly as anomaly
    from streamts import classification as classification
    from streamts import datasets as datasets
    from streamts import engines as engines
    from streamts import evaluate as evaluate
    from streamts import keyed as keyed
    from streamts import plot as plot
    from streamts import regression as regression
    from streamts import state as state
    from streamts import stream as stream
    from streamts import time_series as time_series
    from streamts.anomaly import IncidentDetector as IncidentDetector
    from streamts.classification import ANFISClassifier as ANFISClassifier
    from streamts.keyed import Panel as Panel
    from streamts.regression import ANFISRegressor as ANFISRegressor
    from streamts.regression import RLSRegressor as RLSRegressor
    from streamts.state import StateError as StateError
    from streamts.state import dumps as dumps
    from streamts.state import load as load
    from streamts.state import loads as loads
    from streamts.state import save as save
    from streamts.time_series import SNARIMAX as SNARIMAX
    from streamts.time_series import AutoForecaster as AutoForecaster
    from streamts.time_series import Conformal as Conformal
    from streamts.time_series import Differencer as Differencer
    from streamts.time_series import Ensemble as Ensemble
    from streamts.time_series import HoltWinters as HoltWinters
    from streamts.time_series import SeasonalNaive as SeasonalNaive

__version__ = "0.3.0"

# Names load on first use: River and Numba take a second to import, and `--help` needs neither.
_MODULES = [
    "anomaly",
    "classification",
    "datasets",
    "evaluate",
    "keyed",
    "regression",
    "state",
    "stream",
    "time_series",
]
_EXTRAS = ["engines", "plot"]  # left out of `import *`, which must not need their dependencies
_HOMES = {
    "ANFISClassifier": "classification",
    "ANFISRegressor": "regression",
    "AutoForecaster": "time_series",
    "Conformal": "time_series",
    "Differencer": "time_series",
    "IncidentDetector": "anomaly",
    "Panel": "keyed",
    "Ensemble": "time_series",
    "HoltWinters": "time_series",
    "RLSRegressor": "regression",
    "SNARIMAX": "time_series",
    "SeasonalNaive": "time_series",
    "StateError": "state",
    "dumps": "state",
    "load": "state",
    "loads": "state",
    "save": "state",
}
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES or name in _EXTRAS:
        return importlib.import_module(f"streamts.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'streamts' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"streamts.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
