"""Watch the series of a Prometheus query, and serve their incidents at /metrics.

It learns each series' history from the server, and then judges each new step. Have Prometheus
scrape it, and alert on streamts_incident. With --state, it carries on where it left off.

  streamts watch http://localhost:9090 --query 'sum by (job) (rate(http_requests_total[5m]))'

A bearer token comes from --token-file, or from STREAMTS_TOKEN in the environment.
"""

from __future__ import annotations

import argparse
import functools
import importlib.util
import os
import re
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import streamts
from streamts.cli import alerting, models, stored
from streamts.cli.messages import CommandError, note, quote, report_warning

if TYPE_CHECKING:
    from streamts.keyed import Panel
    from streamts.prometheus.exporter import Exporter
    from streamts.prometheus.watcher import Watcher

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "min": 60, "m": 60, "s": 1}
_SPAN = re.compile(rf"(\d{{1,9}})({'|'.join(_SECONDS)})")
_MOST_WEEKS = 520
_RETRY = 15  # seconds, at most, between attempts to reach the server


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL", help="of Prometheus, or a server with its API")
    add = parser.add_argument_group("the series").add_argument
    add("--query", required=True, metavar="EXPR", help="in PromQL")
    add("--step", type=_step, metavar="TIME", help="between values (default: 1m)")
    for flag, default, about in [
        ("--history", "3w", "how much of the past to learn at first"),
        ("--delay", "15s", "how long to wait for a step's samples to arrive"),
        ("--forget-after", "1w", "forget a series that has been absent for this long"),
    ]:
        add(flag, type=_seconds, default=default, metavar="TIME", help=f"{about} ({default})")
    about = "leave out any series beyond this many (5000)"
    add("--max-series", type=models.positive, default=5_000, metavar="N", help=about)
    add("--token-file", metavar="FILE", help="holds a bearer token; read for each request")
    alerting.add_arguments(parser.add_argument_group("the detector").add_argument)

    add = parser.add_argument_group("the service").add_argument
    about = "where to serve /metrics (127.0.0.1:7464)"
    add("--listen", type=_address, default="7464", metavar="[HOST:]PORT", help=about)
    add("--state", metavar="FILE", help="carry on from this file, and save checkpoints to it")
    about = "how often to save (600)"
    add("--checkpoint-seconds", type=models.positive, default=600, metavar="N", help=about)


def _seconds(text: str) -> int:
    if not re.fullmatch(f"0|({_SPAN.pattern})+", text):
        raise argparse.ArgumentTypeError(f"needs a time such as 30s, 5m or 2w, not {quote(text)}")
    seconds = sum(int(number) * _SECONDS[unit] for number, unit in _SPAN.findall(text))
    if seconds > _MOST_WEEKS * _SECONDS["w"]:
        raise argparse.ArgumentTypeError(f"needs at most {_MOST_WEEKS}w, not {quote(text)}")
    return seconds


def _step(text: str) -> int:
    if not 1 <= (seconds := _seconds(text)) <= _SECONDS["d"]:
        raise argparse.ArgumentTypeError(f"needs a time from 1s to 1d, not {quote(text)}")
    return seconds


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65_535:
        raise argparse.ArgumentTypeError(f"needs a port, or HOST:PORT, not {quote(text)}")
    return host.strip("[]") or "127.0.0.1", int(port)


@stored.exclusive
def run(args: argparse.Namespace) -> None:
    if importlib.util.find_spec("prometheus_client") is None:
        raise CommandError("watch needs an extra: pip install 'streamts[watch]'.")
    from streamts.prometheus.api import Client
    from streamts.prometheus.exporter import Exporter
    from streamts.prometheus.watcher import Watcher, warm_up

    # Nothing need be saved on the way out: the next run reads the same steps from the server.
    usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        warn = functools.lru_cache(maxsize=100)(report_warning)  # each warning once
        _token(args.token_file)
        client = Client(args.url, functools.partial(_token, args.token_file), warn)
        spans = {name: getattr(args, name) for name in ("history", "delay", "forget_after")}
        watcher = Watcher(client, _panel(args), warn, **spans)
        warm_up(watcher.panel)
        exporter, (host, port) = Exporter(watcher), args.listen
        try:
            port = exporter.serve(host, port)
        except OSError as error:
            raise CommandError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --listen."
            ) from None
        note(f"Serving http://{f'[{host}]' if ':' in host else host}:{port}/metrics")
        _Service(watcher, exporter, args).run()
    finally:
        signal.signal(signal.SIGTERM, usual)


def _token(path: str | None) -> str:
    if path is None:
        return os.environ.get("STREAMTS_TOKEN", "").strip()
    return Path(path).read_text("utf-8-sig", "replace").strip()


def _panel(args: argparse.Namespace) -> Panel:
    from streamts.prometheus.watcher import new_panel

    if args.state and os.path.exists(args.state):
        panel = streamts.load(args.state)
        mark = getattr(panel, "bookmark", None)
        if not isinstance(mark, dict) or "query" not in mark:
            raise stored.misfit(args.state, "was not written by `streamts watch`")
        if mark["query"] != args.query:
            raise stored.misfit(args.state, f"is for the query {quote(mark['query'])}")
        if args.step not in (None, mark["step"]):
            raise stored.misfit(args.state, f"has a --step of {mark['step']}s")
        note(f"Carrying on from {args.state}, with {len(panel):,} series.")
    else:
        panel = new_panel(args.query, args.step or 60, True)
        if args.state:
            streamts.save(panel, args.state)  # fails now, and not after the history is learned
    wanted = {"alerts": alerting.alerts(args, panel.alerts), "max_keys": args.max_series}
    return panel.clone(wanted, include_attributes=True)


class _Service:
    def __init__(self, watcher: Watcher, exporter: Exporter, args: argparse.Namespace) -> None:
        self._watcher, self._exporter = watcher, exporter
        self._path, self._every = args.state, args.checkpoint_seconds
        self._saved_at, self._trouble = time.monotonic(), ""
        self._probed = self._caught_up = False

    def run(self) -> None:
        from streamts.prometheus.api import ApiError, Refused, Unanswerable

        while True:
            try:
                wait = self._poll()
            except (ApiError, OSError) as error:  # a token's file may be away while it is renewed
                if isinstance(error, Refused | Unanswerable) and not self._probed:
                    raise CommandError(str(error)) from None
                self._exporter.is_up, wait = False, _RETRY
                self._exporter.failures += 1
                if str(error) != self._trouble:
                    report_warning(f"{error} Trying again.")
                self._trouble = str(error)
            time.sleep(min(max(wait, 0.05), self._watcher.step))

    def _poll(self) -> float:
        """Read what is due, and return the seconds until more is."""
        watcher, exporter = self._watcher, self._exporter
        if not self._probed:
            watcher.probe()
            self._probed = True
        for _ in watcher.catch_up():
            exporter.is_up = True
            self._save(if_due=True)
        exporter.publish()  # only now, so that an old verdict is never served as the latest
        exporter.is_up = True
        if not self._caught_up:
            self._save(if_due=False)
            note(f"Watching {len(watcher.panel):,} series.")
        elif self._trouble:
            note("The server answers again.")
        self._caught_up, self._trouble = True, ""
        return watcher.seconds_to_next_step()

    def _save(self, if_due: bool) -> None:
        if self._path and not (if_due and time.monotonic() < self._saved_at + self._every):
            try:
                streamts.save(self._watcher.panel, self._path)
            except OSError as error:  # a full disk must not stop the alerts
                report_warning(f"Cannot save {quote(self._path)}: {error.strerror}.")
            self._saved_at = time.monotonic()
