"""Runs `wmrs serve` on a free port of this machine."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return found


@contextmanager
def serving(*arguments, program=("-m", "wmrs")):
    with tempfile.TemporaryDirectory() as folder:
        log_file = Path(folder) / "log"
        command = [sys.executable, *program, "serve", "--port", "0", *map(str, arguments)]
        with log_file.open("wb") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log)

        def records():
            assert process.poll() in (None, 0), log_file.read_text()
            return [*map(json.loads, log_file.read_text().split("\n")[:-1])]

        try:
            [url] = wait_for(lambda: [it["url"] for it in records() if "url" in it])
            place = urlsplit(url)
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield SimpleNamespace(
                    url=url,
                    client=client,
                    process=process,
                    records=records,
                    connect=lambda: socket.create_connection((place.hostname, place.port), 30),
                )
        finally:
            process.kill()
            process.wait()


def head(length, path="/v1/detect"):
    lines = f"POST {path} HTTP/1.1", "Host: localhost", "Content-Type: application/json"
    return "\r\n".join([*lines, f"Content-Length: {length}", "", ""]).encode()
