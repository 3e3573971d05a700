"""Progressive validation: learn a value, forecast the values after it, score, and go on."""

from streamts.evaluate.backtesting import backtest
from streamts.evaluate.metrics import MASE, RMSSE, Bias, Pinball
from streamts.evaluate.progressive import Record, evaluate, iter_evaluate
from streamts.evaluate.reports import Report, report

__all__ = [
    "MASE",
    "RMSSE",
    "Bias",
    "Pinball",
    "Record",
    "Report",
    "backtest",
    "evaluate",
    "iter_evaluate",
    "report",
]
