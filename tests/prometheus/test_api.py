"""What a real server does not do on demand, from a stand-in on localhost."""

import http.server
import json
import threading

import pytest

import streamts as st
from streamts.cli import main
from streamts.prometheus import api
from streamts.prometheus.watcher import new_panel


@pytest.fixture
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            stand_in.tokens.append(self.headers["Authorization"])
            status, body = stand_in.answers.pop(0)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as stand_in:
        stand_in.url = f"http://127.0.0.1:{stand_in.server_port}"
        stand_in.tokens, stand_in.answers, stand_in.warnings = [], [], []
        stand_in.client = api.Client(stand_in.url, lambda: "s3cret", stand_in.warnings.append)
        threading.Thread(target=stand_in.serve_forever, args=(0.01,)).start()
        yield stand_in
        stand_in.shutdown()


def success(result, **more):
    return 200, {"status": "success", "data": {"result": result}, **more}


def failure(status, kind):
    return status, {"status": "error", "errorType": kind, "error": "no, s3cret"}


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (failure(400, "bad_data"), api.Refused),
        (failure(401, "unauthorized"), api.Refused),
        (failure(422, "execution"), api.Unanswerable),
        (failure(503, "timeout"), api.TooMuch),
        ((503, "Service Unavailable"), api.ApiError),
        ((429, "slow down"), api.ApiError),
        ((200, "<html>Log in</html>"), api.Refused),
        (success([{"values": [[1, "one"]]}]), api.Refused),
    ],
)
def test_a_failure_has_its_kind_and_never_the_token(server, answer, kind):
    server.answers.append(answer)
    with pytest.raises(api.ApiError) as caught:
        server.client.range("up", 0, 60, 60)
    assert caught.type is kind and "s3cret" not in str(caught.value)


def test_a_huge_answer_is_not_read(server, monkeypatch):
    monkeypatch.setattr(api, "MAX_BYTES", 10)
    server.answers.append(success([]))
    with pytest.raises(api.TooMuch):
        server.client.range("up", 0, 60, 60)


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_is_named_and_not_followed(server, status):
    server.answers += [(status, ""), success([5.0, "5"])]
    with pytest.raises(api.Refused, match="redirects"):
        server.client.time()
    assert len(server.tokens) == 1


def test_warnings_and_histograms_are_told(server):
    result = [{"metric": {}, "histograms": [[0, {}]]}, {"metric": {}, "values": [[0, "2"]]}]
    server.answers.append(success(result, warnings=["a store is down"]))
    (series,) = server.client.range("up", 0, 60, 60)
    assert series.values.tolist() == [2]
    assert "a store is down" in server.warnings[0] and "histogram_quantile" in server.warnings[1]


def test_a_token_comes_from_its_file(server, tmp_path, capsys):
    (tmp_path / "token").write_text("s3cret\r\n", "utf-8-sig")
    server.answers.append(failure(403, "forbidden"))
    flags = "--query", "up", "--listen", "0", "--token-file", str(tmp_path / "token")
    assert main(["watch", server.url, *flags]) == 1
    told = capsys.readouterr().err
    assert server.tokens == ["Bearer s3cret"]
    assert "Serving http://127.0.0.1:" in told and "403" in told and "s3cret" not in told


@pytest.mark.parametrize(
    ("url", "flags", "cause"),
    [
        ("http://me:s3cret@{}", [], "password"),
        ("{}", [], "must be like"),
        ("http://{}", ["--query", "down"], "is for the query 'up'"),
        ("http://{}", ["--step", "5m"], "--step of 60s"),
        ("http://{}", ["--listen", "{}"], "Cannot listen"),
    ],
)
def test_bad_flags_are_named(server, tmp_path, capsys, url, flags, cause):
    st.save(new_panel("up", 60, True), tmp_path / "state")
    words = [word.format(server.url.removeprefix("http://")) for word in (url, *flags)]
    assert main(["watch", "--query", "up", "--state", str(tmp_path / "state"), *words]) == 1
    told = capsys.readouterr().err
    assert cause in told and "s3cret" not in told
