"""The flags that choose a model, and the model that they describe.

`--model` is written like a call, `SNARIMAX(2, 1, 1)`. It is parsed and never evaluated: its
arguments are literals or other streamts models.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import streamts
from streamts.cli.messages import CommandError, quote

DEFAULT_MODEL = "auto"
DEFAULT_LEVELS = (90,)
MODEL_HELP = (
    "auto, snarimax, holtwinters, seasonal-naive or naive; or with arguments as in Python, "
    "such as 'SNARIMAX(2, 1, 1, sp=1)'"
)
_FORECASTERS = {
    "auto": "AutoForecaster",
    "autoforecaster": "AutoForecaster",
    "ensemble": "Ensemble",
    "holtwinters": "HoltWinters",
    "naive": "SeasonalNaive",
    "seasonalnaive": "SeasonalNaive",
    "snarimax": "SNARIMAX",
}
_REGRESSORS = {
    "anfis": "ANFISRegressor",
    "anfisregressor": "ANFISRegressor",
    "rls": "RLSRegressor",
    "rlsregressor": "RLSRegressor",
}


def add_model_arguments(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    """Add `--model`, `--period`, `--horizon` and `--levels`. Each is None unless it is given."""
    group = parser.add_argument_group("the model")
    group.add_argument(
        "--model",
        action="append" if several else "store",
        help=f"{MODEL_HELP} ({'repeat it to compare several' if several else 'default: auto'})",
    )
    add_period_argument(group.add_argument)
    group.add_argument("--horizon", type=positive, metavar="N", help="how many steps to forecast")
    group.add_argument(
        "--levels",
        "--level",
        type=_levels,
        action="extend",
        metavar="L[,L]",
        help="the coverage of each interval in percent, or 'none' "
        f"(default: {'none' if several else DEFAULT_LEVELS[0]})",
    )


def add_period_argument(add: Callable[..., Any]) -> None:
    add(
        "--period",
        "--periods",
        dest="periods",
        type=_periods,
        action="extend",
        metavar="M[,M]",
        help="the length of each season in steps, such as 24,168; 1 for none",
    )


def add_holidays_argument(add: Callable[..., Any]) -> None:
    add("--holidays", metavar="COUNTRY", help="whose holidays matter, such as US or ES-MD")


def add_quantiles_argument(add: Callable[..., Any], purpose: str) -> None:
    about = f"quantiles {purpose}, such as 0.5,0.95"
    add("--quantiles", "--quantile", type=_quantiles, action="extend", metavar="Q[,Q]", help=about)


def positive(text: str) -> int:
    """An argparse type: a whole number from 1 up."""
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number from 1 up, not {quote(text)}")
    return int(text)


def frequency(text: str) -> str | int:
    """An argparse type: pandas' spelling of a frequency, or the distance between step numbers."""
    return positive(text) if text.isdecimal() else text


def _periods(text: str) -> list[int]:
    return [positive(part) for part in text.split(",")]


def _numbers(text: str, fits: Callable[[float], bool], needs: str) -> list[float]:
    with contextlib.suppress(ValueError):
        numbers = [] if text.lower() == "none" else [float(part) for part in text.split(",")]
        if all(map(fits, numbers)):
            return [int(number) if number.is_integer() else number for number in numbers]
    raise argparse.ArgumentTypeError(f"needs {needs}, or 'none', not {quote(text)}")


def _levels(text: str) -> list[float]:
    return _numbers(text, lambda x: 1 <= x < 100, "percentages from 1 to below 100, such as 80,95")


def _quantiles(text: str) -> list[float]:
    return _numbers(text, lambda x: 0 < x < 1, "numbers between 0 and 1, such as 0.5,0.95")


def build_model(
    spec: str | None,
    periods: Sequence[int] | None,
    horizon: int,
    levels: Sequence[float] | None,
    *,
    ranged: bool = False,
) -> Any:
    """The forecaster that the flags describe, inside `Conformal` if it needs that for bounds.

    `periods` and `horizon` fill the arguments that `spec` leaves out. None means the default.
    A `ranged` model has quantiles, even with no `levels`.

    >>> model = build_model("SNARIMAX(2, 1, 1, sq=1)", periods=[24, 168], horizon=12, levels=[])
    >>> model.p, model.m, model.sq
    (2, 24, 1)
    """
    spec = DEFAULT_MODEL if spec is None else spec
    name, bracket, arguments = spec.strip().partition("(")
    try:
        call = ast.parse(name.replace("-", "") + bracket + arguments, mode="eval").body
        model = _construct(call, _FORECASTERS, sorted(set(periods or [1])), horizon)
    except (SyntaxError, RecursionError):
        raise CommandError(f"Cannot read --model {quote(spec)}. Give {MODEL_HELP}.") from None
    except (TypeError, ValueError) as error:
        raise CommandError(f"--model {quote(spec)}: {error}") from None
    if levels is None:
        levels = getattr(model, "levels", ()) or DEFAULT_LEVELS
    if hasattr(model, "forecast_quantiles"):
        return model.clone({"levels": levels})
    return streamts.Conformal(model, horizon, levels) if levels or ranged else model


def describe(model: Any) -> str:
    """A model on one line, without the arguments that have their defaults.

    >>> describe(build_model("snarimax(p=2)", [12], 1, []))
    'SNARIMAX(p=2, d=0, q=0, m=12)'
    """
    if isinstance(model, list):
        return f"[{', '.join(map(describe, model))}]"
    if not hasattr(model, "_settings"):
        return repr(model)
    parameters = inspect.signature(type(model)).parameters
    settings = {name: describe(value) for name, value in model._settings().items()}
    if settings.get("regressor") == "RLSRegressor()":
        del settings["regressor"]
    shown = [
        text if name == "model" else f"{name}={text}"
        for name, text in settings.items()
        if text != repr(parameters[name].default) or (name == "levels" and text != "()")
    ]
    return f"{type(model).__name__}({', '.join(shown)})"


def disagreement(args: argparse.Namespace, stored: Any, horizon: int) -> str | None:
    """The first flag that was given and does not describe the `stored` model."""
    from streamts.keyed.seasons import seasons_of

    levels = getattr(stored, "levels", ())
    inner = stored.model if isinstance(stored, streamts.Conformal) else stored
    if args.levels is not None and set(args.levels) != set(levels):
        return "--levels"
    seasons = seasons_of(inner)
    if args.model is not None:
        tried = [args.periods] if args.periods else seasons
        own = getattr(inner, "levels", ())
        asked = (describe(build_model(args.model, periods, horizon, own)) for periods in tried)
        return None if describe(inner) in asked else "--model"
    return "--period" if args.periods and set(args.periods) not in map(set, seasons) else None


def _construct(node: ast.expr, choices: dict[str, str], periods: list[int], horizon: int) -> Any:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    name = call.func.id.lower().replace("_", "") if isinstance(call.func, ast.Name) else ""
    if name not in choices:
        raise SyntaxError
    cls = getattr(streamts, choices[name])
    given = inspect.signature(cls).bind_partial(
        *(_argument(value, periods, horizon) for value in call.args),
        **{str(item.arg): _argument(item.value, periods, horizon) for item in call.keywords},
    )
    if name == "naive":
        periods = [1]
    return cls(**_defaults(choices[name], given.arguments, periods, horizon) | given.arguments)


def _argument(node: ast.expr, periods: list[int], horizon: int) -> Any:
    if isinstance(node, ast.List):
        return [_argument(item, periods, horizon) for item in node.elts]
    if isinstance(node, ast.Call | ast.Name):
        return _construct(node, _FORECASTERS | _REGRESSORS, periods, horizon)
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise SyntaxError from None


def _defaults(name: str, given: dict[str, Any], periods: list[int], horizon: int) -> dict[str, Any]:
    """The arguments that `--model` may leave out. A model with one season takes the shortest."""
    m = periods[0]
    match name:
        case "AutoForecaster":
            return {"m": tuple(periods) if len(periods) > 1 else m, "horizon": horizon}
        case "Ensemble":
            return {"horizon": horizon}
        case "SeasonalNaive":
            return {"m": m}
        case "SNARIMAX" if given.keys() & {"p", "d", "q", "sp", "sd", "sq"}:
            return {"p": 0, "d": 0, "q": 0, "m": m}
        case "SNARIMAX" if given.get("m", m) != 1:
            return {"p": 2, "d": 0, "q": 1, "m": m, "sd": 1, "sq": 1}
        case "SNARIMAX":
            return {"p": 2, "d": 1, "q": 1}
        case "HoltWinters":
            trend = {} if "alpha" in given else {"alpha": 0.3, "beta": 0.05, "damping": 0.95}
            is_seasonal = given.get("seasonality", m) not in (0, 1)
            return trend | ({"gamma": 0.3, "seasonality": m} if is_seasonal else {})
    return {}
