"""Forecast a year of airline passengers with SNARIMAX, in four ways.

Run `python examples/snarimax_airline.py`.
"""

import datetime as dt
import math

from river import compose, linear_model, optim, preprocessing

import streamts as st

history = st.datasets.AirlinePassengers()
future = [{"month": dt.date(1961, month, 1)} for month in range(1, 13)]
forecasts = {}

# From the series alone. One plain and one yearly difference take out the trend and the season.
# The learner is linear by default, and ANFIS makes it non-linear.
for name, regressor in {"linear": None, "ANFIS": st.ANFISRegressor()}.items():
    model = st.SNARIMAX(p=12, d=1, q=12, m=12, sd=1, regressor=regressor)
    for _, passengers in history:
        model.learn_one(passengers)
    forecasts[name] = model.forecast(horizon=12)


# From the calendar too. A pipeline turns each date into features, past and future alike.
def nearness_to_months(x):
    return {f"near {month}": math.exp(-((x["month"].month - month) ** 2)) for month in range(1, 13)}


def day_number(x):
    return {"day": x["month"].toordinal()}


# Any River regressor can be the learner.
sgd = linear_model.LinearRegression(optim.SGD(0.01), intercept_init=110, intercept_lr=0.3)
for name, regressor in {
    "calendar": None,
    "River SGD": preprocessing.StandardScaler() | sgd,
}.items():
    calendar = compose.TransformerUnion(day_number, nearness_to_months)
    pipeline = calendar | st.SNARIMAX(p=1, d=0, q=0, m=12, sp=3, sq=6, regressor=regressor)
    for x, passengers in history:
        pipeline.learn_one(x, passengers)
    forecasts[name] = pipeline.forecast(horizon=12, xs=future)

print("month  ", *(f"{name:>10}" for name in forecasts))
for x, *values in zip(future, *forecasts.values(), strict=True):
    print(f"{x['month']:%Y-%m}", *(f"{value:10.0f}" for value in values))
