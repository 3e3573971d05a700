"""Compile ahead of time, for a Docker image or a cluster.

streamts compile                            the default model, for dates and for step numbers
streamts compile --model snarimax --freq h  as `streamts forecast` and `streamts run` would use it
streamts compile panel.state                any model or Panel that `save` or --state wrote

Orders, periods and horizons make no difference to the compiled code. Having features does.
"""

from __future__ import annotations

import argparse
import datetime as dt
import warnings
from typing import Any

import streamts
from streamts.cli import models
from streamts.cli.messages import CommandError, note, quote

_USUAL: list[Any] = ["MS", "W", "D", "h", 1]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="a saved model or Panel, which may be empty")
    add("--freq", type=models.frequency, action="append", help="repeat it for several")
    add("--exog", "--features", action="store_true", help="the data will have features")
    models.add_model_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from streamts.timegrid import frequency

    wanted = {path: streamts.load(path) for path in args.files}
    for freq in args.freq or (_USUAL if args.model or not args.files else []):
        periods, horizon = args.periods or frequency.parse(freq).periods(3_000), args.horizon or 1
        model = models.build_model(args.model, periods, horizon, args.levels)
        panel = streamts.Panel(model, freq, horizon, features=["x"] * args.exog)
        wanted[f"frequency {freq}"] = panel
    for name, model in wanted.items():
        if not hasattr(model, "learn_many"):
            raise CommandError(f"{quote(name)} holds a {type(model).__name__}, not a model.")
        with warnings.catch_warnings(action="ignore"):
            streamts.loads(streamts.dumps(model))
            (_try_panel if isinstance(model, streamts.Panel) else _try_model)(model)
        note(f"Compiled for {name}.")


def _try_panel(stored: Any) -> None:
    """Call each method that runs compiled code."""
    import numpy as np

    panel = stored.clone()
    numeric = isinstance(panel.freq, int) or panel.time_unit
    time, before = (1_000, 0) if numeric else (dt.datetime(2025, 1, 1), dt.datetime(2024, 1, 1))
    event = dict.fromkeys([*panel.keep, *panel.features, panel.target], 1.0)
    event |= dict.fromkeys(panel.key_fields, 0) | {panel.time: time}
    frame = {name: np.array([value] * 2) for name, value in event.items()}
    frame[panel.time][1] = before  # so that it has to be sorted
    panel.process(event)
    panel.learn_many(frame)
    panel.process_many(frame)
    panel.forecast_many(backend="numpy")
    panel.advance(time)


def _try_model(model: Any) -> None:
    """As `_try_panel`. A model takes on features as they come, so it starts without them."""
    names = model._features.names
    for x in {}, dict.fromkeys(names, 1.0):
        fresh = model.clone()
        for y in True, False:
            fresh.learn_one(x=x, y=y)
        fresh.learn_many(X=[x], y=[True])
        if hasattr(fresh, "predict_many"):
            fresh.predict_one(x)
            fresh.predict_many([x])
        if hasattr(fresh, "score_one"):
            fresh.score_one(y=1.0, x=x)
        if hasattr(fresh, "forecast"):
            streamts.evaluate.backtest(fresh, [1.0], 1)
            fresh.forecast(1, [x])
        if hasattr(fresh, "forecast_interval"):
            fresh.forecast_interval(1, [x])
