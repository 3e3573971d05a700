"""Online forecasters."""

from streamts.time_series.differencer import Differencer
from streamts.time_series.naive import SeasonalNaive
from streamts.time_series.snarimax import SNARIMAX

__all__ = ["SNARIMAX", "Differencer", "SeasonalNaive"]
