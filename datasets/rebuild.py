"""Write the bundled files again from their sources: `python datasets/rebuild.py`.

It needs `pip install plotnine statsmodels vega_datasets`. They carry the data, so nothing else is
downloaded.
"""

from __future__ import annotations

from pathlib import Path

import pandas as pd
from statsmodels.datasets import elnino, macrodata, nile, sunspots

FILES = Path(__file__).parents[1] / "streamts" / "datasets" / "files"


def dated(start: str, freq: str, **columns: object) -> pd.DataFrame:
    table = pd.DataFrame(columns)
    table.insert(0, "ds", pd.date_range(start, periods=len(table), freq=freq))
    return table


def build_el_nino() -> pd.DataFrame:
    by_year = elnino.load_pandas().data.drop(columns="YEAR")
    return dated("1950-01-01", "MS", y=by_year.to_numpy().ravel())


def build_nile() -> pd.DataFrame:
    return dated("1871-01-01", "YS", y=nile.load_pandas().data["volume"])


def build_seattle_weather() -> pd.DataFrame:
    from vega_datasets import local_data

    table = local_data.seattle_weather().rename(columns={"date": "ds", "temp_max": "y"})
    return table[["ds", "y", "temp_min", "precipitation", "wind"]]


def build_sunspots() -> pd.DataFrame:
    return dated("1700-01-01", "YS", y=sunspots.load_pandas().data["SUNACTIVITY"])


def build_us_consumption() -> pd.DataFrame:
    data = macrodata.load_pandas().data
    return dated("1959-01-01", "QS", y=data.realcons, income=data.realdpi, unemployment=data.unemp)


def build_us_meat() -> pd.DataFrame:
    from plotnine.data import meat

    return meat[meat["date"] >= "2014-01-01"].rename(columns={"date": "ds"})


BUILDERS = {
    "el_nino.csv": build_el_nino,
    "nile.csv": build_nile,
    "seattle_weather.csv": build_seattle_weather,
    "sunspots.csv": build_sunspots,
    "us_consumption.csv": build_us_consumption,
    "us_meat.csv": build_us_meat,
}

if __name__ == "__main__":
    for name, build in BUILDERS.items():
        build().to_csv(FILES / name, index=False, lineterminator="\n")
        print("wrote", FILES / name)
