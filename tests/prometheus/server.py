"""A real Prometheus on localhost, for tests and benchmarks."""

import contextlib
import shutil
import socket
import subprocess
import time
import urllib.request

INSTALLED = bool(shutil.which("prometheus") and shutil.which("promtool"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def get(url):
    """The text at a URL, or "" while it does not answer."""
    with contextlib.suppress(OSError), urllib.request.urlopen(url, timeout=10) as response:
        return response.read().decode()
    return ""


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "The wait was in vain."
        time.sleep(0.05)
    return result


class Server:
    """`series` yields each one's selector, its times in seconds and its values."""

    def __init__(self, folder, series=(), config="", flags=()):
        self.folder, self.address = folder, f"127.0.0.1:{free_port()}"
        self.url, self.flags = f"http://{self.address}", flags
        (folder / "prometheus.yml").write_text(config)
        with open(folder / "history.txt", "w") as file:
            for selector, times, values in series:
                file.writelines(f"{selector} {y} {t}\n" for t, y in zip(times, values, strict=True))
            file.write("# EOF\n")
        backfill = "promtool tsdb create-blocks-from --max-block-duration=999h -q openmetrics"
        subprocess.run([*backfill.split(), "history.txt", "data"], cwd=folder, check=True)
        (folder / "history.txt").unlink()

    def __enter__(self):
        command = ["prometheus", f"--web.listen-address={self.address}", *self.flags]
        command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command += ["--storage.tsdb.retention.time=1y"]
        self.process = subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL)
        try:
            wait_for(lambda: get(f"{self.url}/-/ready") or self.process.poll() is not None)
            assert self.process.poll() is None, "Prometheus did not start."
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
