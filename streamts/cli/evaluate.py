"""Compare models with seasonal naive, at each step ahead.

Each model learns the series once, in order. After the warm-up it forecasts from every step, before
it has seen what follows.

  streamts evaluate airline_passengers
  streamts evaluate load.csv --model auto --model 'SNARIMAX(2, 1, 1)' --plot errors.png
"""

from __future__ import annotations

import argparse
import functools
import math
import operator
import os
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import streamts
from streamts.cli import figures, inputs, models, writing
from streamts.cli.messages import CommandError, count, note, progress, report_warning

if TYPE_CHECKING:
    from streamts.evaluate import Report
    from streamts.tables.grid import Grid

BASELINE = "seasonal-naive"
DEFAULT_MODELS = ("auto", "snarimax", "holtwinters")
_DECILES = tuple(i / 10 for i in range(1, 10))
_SPARSE = 0.2  # the share of zeros from which absolute errors favour forecasts that are too low


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_input_arguments(parser)
    models.add_model_arguments(parser, several=True)
    group = parser.add_argument_group("scoring")
    group.add_argument(
        "--warmup",
        type=models.positive,
        metavar="N",
        help="how many steps to learn before scoring (default: a third of each series)",
    )
    group.add_argument(
        "--metric",
        type=str.lower,
        choices=["mae", "rmse", "mase", "rmsse", "pinball"],
        help="what models are compared by (default: mae, or mase for several series; "
        "rmse or rmsse if zeros are common; pinball with --quantiles)",
    )
    models.add_quantiles_argument(group.add_argument, "to score by their pinball loss")
    models.add_holidays_argument(group.add_argument)
    output = writing.add_output_arguments(parser, ["table", "csv", "jsonl"])
    output.add_argument("--scores", metavar="FILE", help="write each series' own scores here")
    figures.add_plot_argument(output, "the error at each step ahead")


def run(args: argparse.Namespace) -> None:
    writing.check_destinations(args.input, output=args.output, plot=args.plot, scores=args.scores)
    figures.check_plot(args.plot)
    quantiles = args.quantiles or (_DECILES if args.metric == "pinball" else ())
    past, _, periods = read = inputs.read_series(args)
    horizon = args.horizon or read.usual_horizon
    contenders = {
        name: models.build_model(name, periods, horizon, args.levels or (), ranged=bool(quantiles))
        for name in [BASELINE, *(args.model or DEFAULT_MODELS)]
    }
    if args.holidays and not (past.dated and any(map(_takes_dates, contenders.values()))):
        raise CommandError("--holidays needs a table with dates, and --model auto.")
    series = _long_enough(past, horizon, args.warmup)
    metric = args.metric or ("pinball" if quantiles else _usual_metric(series))
    warmup = count(args.warmup, "step") if args.warmup else "a third of the steps"
    note(f"Scoring {count(horizon, 'step')} ahead, after a warm-up of {warmup}:")
    for name, model in contenders.items():
        note(f"{name} is {models.describe(model)}.")

    by_key: dict[str, list[Report]] = {name: [] for name in contenders}
    n_runs = len(series) * len(contenders)
    with progress("Evaluating", n_runs) as bar, ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, model in contenders.items():
            score = functools.partial(_score, model, horizon, periods[0], args, quantiles)
            for report in pool.map(score, series):
                by_key[name].append(report)
                bar.update()
    reports = {name: functools.reduce(operator.add, each) for name, each in by_key.items()}
    _name_best(reports, metric)

    if args.scores:
        keys = [{"unique_id": each.key} if each.key else {} for each in series]
        own = {
            name: [key | report.overall for key, report in zip(keys, each, strict=True)]
            for name, each in by_key.items()
        }
        writing.write(_table(own, metric), args.scores)
    if args.plot:
        errors = {name: report.columns[metric] for name, report in reports.items()}
        figures.plot_errors(args.plot, errors, metric, past.name)
    if writing.chosen_format(args.output, args.format, "table") == "table":
        pooled = _table({name: [r.overall] for name, r in reports.items()}, metric, "all steps")
        writing.write_tables([_by_step(reports, metric), pooled], args.output)
    else:
        steps = {name: _steps(report) for name, report in reports.items()}
        writing.write(_table(steps, metric), args.output, args.format)


def _usual_metric(series: list[Grid]) -> str:
    n_zeros = sum((each.y == 0).sum() for each in series)
    if (share := n_zeros / sum((each.y == each.y).sum() for each in series)) < _SPARSE:
        return "mase" if len(series) > 1 else "mae"
    note(f"{share:.0%} of the values are zero, so models are compared by squared errors.")
    return "rmsse" if len(series) > 1 else "rmse"


def _name_best(reports: dict[str, Report], metric: str) -> None:
    scores = {name: report.overall[metric] for name, report in reports.items()}
    if scored := [name for name, score in scores.items() if not math.isnan(score)]:
        note(f"The best by {metric} is {min(scored, key=scores.__getitem__)}.")


def _warmup(n_steps: int, given: int | None) -> int:
    return given or max(n_steps // 3, 1)


def _long_enough(past: Grid, horizon: int, warmup: int | None) -> list[Grid]:
    """The series that have a value to score at every step ahead."""

    from streamts.evaluate.origins import Schedule

    def can_score(series: Grid) -> bool:
        return Schedule(_warmup(len(series.y), warmup), horizon).can_score(series.y)

    series = list(filter(can_score, (each.dense() for each in past.series())))
    lengths = past.lengths()
    need = f"to warm up and then score {count(horizon, 'step')}"
    if not series:
        raise CommandError(
            f"The longest series has {count(lengths.max(), 'step')}, with too few values {need}. "
            "Lower --horizon or --warmup."
        )
    if n_short := len(lengths) - len(series):
        report_warning(f"Left out {count(n_short, 'series', 'series')} with too few values {need}.")
    return series


def _takes_dates(model: Any) -> bool:
    return "start" in model._settings()


def _score(
    model: Any, horizon: int, m: int, args: argparse.Namespace, quantiles: Any, series: Grid
) -> Report:
    """The model has the calendar that a Panel would give it, as in `streamts forecast`."""
    y, dates = series.y, {}
    if series.dated and _takes_dates(model):
        [start] = series.labels(series.times[:1])
        dates = {"freq": series.freq, "start": start, "tz": series.tz, "holidays": args.holidays}
    rows: Any = zip(xs, y.tolist(), strict=True) if (xs := series.xs()) else y
    warmup = _warmup(len(y), args.warmup)
    return streamts.evaluate.report(
        rows, model.clone(dates), horizon, m=m, warmup=warmup, quantiles=quantiles
    )


def _by_step(reports: dict[str, Report], metric: str) -> dict[str, list[Any]]:
    steps = reports[BASELINE].columns["step"].tolist()
    return {"step": steps} | {
        f"{name} {metric}": report.columns[metric].tolist() for name, report in reports.items()
    }


def _table(
    scores: dict[str, list[dict[str, Any]]], metric: str, title: str = "model"
) -> dict[str, list[Any]]:
    """Each model's rows of scores, with each row's error over the baseline's in the same place."""
    rows = [
        {title: name, **row, "vs_naive": row[metric] / (naive[metric] or math.nan)}
        for name, own in scores.items()
        for row, naive in zip(own, scores[BASELINE], strict=True)
    ]
    return {column: [row[column] for row in rows] for column in rows[0]}


def _steps(report: Report) -> list[dict[str, Any]]:
    rows = zip(*(column.tolist() for column in report.columns.values()), strict=True)
    return [dict(zip(report.columns, row, strict=True)) for row in rows]
