"""Measured series. The repository's `datasets/` folder credits and rebuilds the bundled files."""

from __future__ import annotations

import csv
import datetime as dt
from collections.abc import Iterator
from importlib import resources
from typing import Any

from river import datasets as river_datasets

from streamts.datasets.base import Dataset, Sample

_HOUR = dt.timedelta(hours=1)
_MEATS = {
    **dict.fromkeys(["beef", "veal", "pork", "lamb_and_mutton"], "red meat"),
    **dict.fromkeys(["broilers", "other_chicken", "turkey"], "poultry"),
}


class AirlinePassengers(Dataset):
    """Thousands of international airline passengers in each month of 1949 to 1960.

    Examples
    --------
    >>> next(iter(AirlinePassengers()))
    ({'month': datetime.datetime(1949, 1, 1, 0, 0)}, 112)
    """

    periods = (12,)
    freq = "MS"
    time = "month"
    n_samples = 144
    source = "Box and Jenkins' series G, read from River"
    licence = "BSD-3-Clause (as part of River)"

    def __iter__(self) -> Iterator[Sample]:
        for x, y in river_datasets.AirlinePassengers():
            yield {"month": x["month"]}, y


class WaterFlow(Dataset):
    """Litres a second through a water pipeline, hourly from March to May 2022, with anomalies.

    The meter has no reading for 111 of the hours.

    Parameters
    ----------
    gaps
        Whether to yield those hours too, with None for `y`, so that a season keeps its phase.
        Without them it yields what River's WaterFlow does, which suits River's own models.
    """

    periods = (24, 168)
    freq = "h"
    time = "Time"
    source = "Tecnojest s.r.l., read from River"
    licence = "BSD-3-Clause (as part of River)"

    def __init__(self, gaps: bool = False) -> None:
        self.gaps = gaps
        self.n_samples = 1_379 if gaps else 1_268
        super().__init__()

    def __iter__(self) -> Iterator[Sample]:
        due = None
        for x, y in river_datasets.WaterFlow():
            while self.gaps and due is not None and due < x["Time"]:
                yield {"Time": due}, None
                due += _HOUR
            due = x["Time"] + _HOUR
            yield {"Time": x["Time"]}, y


def _rows(file: str) -> Iterator[dict[str, str]]:
    text = (resources.files("streamts.datasets") / "files" / file).read_text("utf-8")
    return csv.DictReader(text.splitlines())


class _Bundled(Dataset):
    """A file in `files/` with the columns `ds`, `y` and the features."""

    time = "ds"
    licence = "public domain"
    _file: str

    def __iter__(self) -> Iterator[Sample]:
        for row in _rows(self._file):
            features = {name: float(row[name]) for name in self.features}
            yield {"ds": dt.datetime.fromisoformat(row["ds"]), **features}, float(row["y"])


class ElNino(_Bundled):
    """Sea surface temperature in °C off Peru (Niño 1+2), in each month of 1950 to 2010."""

    periods = (12,)
    freq = "MS"
    n_samples = 732
    source = "NOAA National Weather Service (ERSST v3b), through statsmodels"
    _file = "el_nino.csv"


class Nile(_Bundled):
    """The Nile's yearly flow at Aswan in 10⁸ m³, 1871 to 1970. Its level drops near 1898."""

    freq = "YS"
    n_samples = 100
    source = "Cobb (1978), through statsmodels"
    _file = "nile.csv"


class SeattleWeather(_Bundled):
    """Seattle's highest temperature in °C on each day of 2012 to 2015, with that day's weather."""

    periods = (365,)
    freq = "D"
    features = ("temp_min", "precipitation", "wind")
    n_samples = 1_461
    source = "NOAA, through vega_datasets"
    _file = "seattle_weather.csv"


class Sunspots(_Bundled):
    """The sunspot number of each year from 1700 to 2008. Its cycle varies in length and height."""

    periods = (11,)
    freq = "YS"
    n_samples = 309
    source = "NOAA National Geophysical Data Center, through statsmodels"
    _file = "sunspots.csv"


class USConsumption(_Bundled):
    """US consumer spending in each quarter from 1959 to 2009, with income and unemployment.

    Spending and disposable income are yearly rates in billions of 2005 dollars, and unemployment
    is a percentage. All three are seasonally adjusted.
    """

    freq = "QS"
    features = ("income", "unemployment")
    n_samples = 203
    source = "FRED and the US Bureau of Labor Statistics, through statsmodels"
    _file = "us_consumption.csv"


class USMeat(Dataset):
    """Millions of pounds of a meat that US plants turned out in each month of 2014 to 2023.

    Parameters
    ----------
    product
        "beef", "veal", "pork", "lamb_and_mutton", "broilers", "other_chicken" or "turkey".
    """

    periods = (12,)
    freq = "MS"
    time = "ds"
    n_samples = 120
    source = "US Department of Agriculture (Economic Research Service), through plotnine"
    licence = "public domain"

    def __init__(self, product: str = "beef") -> None:
        if product not in _MEATS:
            raise ValueError(f"product must be one of {', '.join(_MEATS)}, but is {product!r}.")
        self.product = product
        super().__init__()

    def __iter__(self) -> Iterator[Sample]:
        for row in _rows("us_meat.csv"):
            yield {"ds": dt.datetime.fromisoformat(row["ds"])}, float(row[self.product])

    @classmethod
    def all_products(cls) -> dict[str, list[Any]]:
        """The long columns `kind` (red meat or poultry), `product`, `ds` and `y`, for a Panel."""
        rows = [(kind, name, x["ds"], y) for name, kind in _MEATS.items() for x, y in cls(name)]
        return {
            name: [row[i] for row in rows] for i, name in enumerate(["kind", "product", "ds", "y"])
        }
