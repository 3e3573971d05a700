"""Online forecasters."""

from streamts.time_series.auto import AutoForecaster
from streamts.time_series.conformal import Conformal
from streamts.time_series.differencer import Differencer
from streamts.time_series.ensemble import Ensemble
from streamts.time_series.holt_winters import HoltWinters
from streamts.time_series.naive import SeasonalNaive
from streamts.time_series.snarimax import SNARIMAX

__all__ = [
    "SNARIMAX",
    "AutoForecaster",
    "Conformal",
    "Differencer",
    "Ensemble",
    "HoltWinters",
    "SeasonalNaive",
]
