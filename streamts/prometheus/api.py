"""A client for the queries of Prometheus's HTTP API."""

from __future__ import annotations

import http.client
import re
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamts.base.checks import LARGEST
from streamts.kernels.runtime.layout import Ints, Vector

MAX_STEPS = 11_000  # the API has no paging, and refuses a range with more
MAX_BYTES = 32 * 2**20  # of an answer, which takes about eight times as much once it is parsed
TIMEOUT = 130  # seconds: a little longer than the server's own default


class ApiError(Exception):
    """A request failed, and may succeed later."""


class Refused(ApiError):
    """The address, the token or the query is wrong."""


class TooMuch(ApiError):
    """The server could not evaluate the query over this range, but may over a shorter one."""


class Unanswerable(TooMuch):
    """As `TooMuch`, and asking again will not help."""


class Series(NamedTuple):
    labels: dict[str, str]
    times: Ints  # in seconds. A step at which the series is stale is left out
    values: Vector  # NaN where the query gives no finite number


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one without the query."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Client:
    """`token` is called for each request, so that it may be renewed. `warn` gets the warnings."""

    def __init__(self, url: str, token: Callable[[], str], warn: Callable[[str], None]) -> None:
        parts = urllib.parse.urlsplit(url)
        if "@" in url or parts.query or parts.fragment:  # not quoted, since it may hold a secret
            raise ValueError(
                "The URL may hold no user, password or query. Give a token with --token-file."
            )
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError(f"The URL must be like http://localhost:9090, but is {url!r}.")
        self.url, self._token, self._warn = url.rstrip("/"), token, warn
        self._open = urllib.request.build_opener(_NoRedirects).open

    def time(self) -> float:
        """The server's clock, in seconds."""
        result = self._post("query", query="time()")
        try:
            return float(result[0])
        except (TypeError, LookupError, ValueError):
            raise self._not_prometheus() from None

    def range(self, query: str, first: int, last: int, step: int) -> list[Series]:
        """The query's value at `first`, at each `step` after it, and at `last`."""
        result = self._post("query_range", query=query, start=first, end=last, step=step)
        try:
            if any("histograms" in each for each in result):
                self._warn("Histograms are left out. Watch their histogram_quantile instead.")
            return [_series(each) for each in result if each.get("values")]
        except (TypeError, LookupError, ValueError, AttributeError):
            raise self._not_prometheus() from None

    def _post(self, path: str, **fields: Any) -> Any:
        form = urllib.parse.urlencode(fields).encode()
        request = urllib.request.Request(f"{self.url}/api/v1/{path}", form)
        if token := self._token():
            if not re.fullmatch(r"[!-~]+", token):
                raise Refused("The token must be one word of ASCII characters.")
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        status, body = self._send(request)
        try:
            answer = orjson.loads(body)
            if answer["status"] == "success":
                for warning in answer.get("warnings", ()):
                    self._warn(f"The server warns: {_without(token, warning)}")
                return answer["data"]["result"]
            reason = _without(token, answer["error"])
        except (ValueError, TypeError, LookupError):  # a proxy's page, or a server that is starting
            if status == 200:
                raise self._not_prometheus() from None
            answer, reason = {}, http.client.responses.get(status, "")
        message = f"{self.url} answered {status}: {reason.rstrip('.')}."
        if status == 422:
            raise Unanswerable(message)
        if status == 504 or answer.get("errorType") == "timeout":
            raise TooMuch(message)
        if 300 <= status < 400:
            raise Refused(f"{message} Give the address that it redirects to, or a token to log in.")
        if status in (401, 403):
            raise Refused(f"{message} Check the token, in --token-file or STREAMTS_TOKEN.")
        raise (Refused if status < 500 and status not in (408, 429) else ApiError)(message)

    def _send(self, request: urllib.request.Request) -> tuple[int, bytes]:
        try:
            try:
                response = self._open(request, timeout=TIMEOUT)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                body = response.read(MAX_BYTES + 1)
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", None) or type(error).__name__
            raise ApiError(f"Cannot reach {self.url}: {reason}.") from None
        if len(body) > MAX_BYTES:
            raise TooMuch(f"The answer is over {MAX_BYTES >> 20} MiB. Narrow the query.")
        return response.status, body

    def _not_prometheus(self) -> Refused:
        return Refused(f"{self.url} does not answer as Prometheus's HTTP API does.")


def _without(token: str, text: Any) -> str:
    return str(text).replace(token, "<token>") if token else str(text)


def _series(result: dict[str, Any]) -> Series:
    times, texts = zip(*result["values"], strict=True)
    values = np.fromiter(map(float, texts), float, len(texts))
    values[~(np.abs(values) <= LARGEST)] = np.nan
    return Series(dict(result["metric"]), np.array(times, np.int64), values)
