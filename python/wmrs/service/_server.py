"""Runs an app on uvicorn, with the limits on connections that uvicorn lacks."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import Sequence
from types import FrameType
from typing import Any

from fastapi import FastAPI

from wmrs import Error
from wmrs._extras import extra
from wmrs.service._telemetry import JsonFormatter, log

with extra("service"):
    import uvicorn
    from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MOST_HEAD_BYTES = 64 << 10
_MOST_CONNECTIONS = 4096
_SECONDS_TO_FINISH = 30


class _Connection(HttpToolsProtocol):
    """Closes when a request takes too long to arrive, or its head has no end."""

    read_seconds = 0.0
    _timer: asyncio.TimerHandle | None = None
    _is_arriving, _is_in_head, _head_bytes = True, True, 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        # Blank lines between requests begin no message, and would hold the connection for ever.
        self._is_arriving = True
        self._head_bytes += len(data)
        super().data_received(data)
        if self._is_in_head and self._is_arriving and self._head_bytes > _MOST_HEAD_BYTES:
            self.transport.abort()
        elif self._is_arriving and self._timer is None:
            self._start_timer()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_arriving = True

    def on_headers_complete(self) -> None:
        self._is_in_head = False
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._is_arriving, self._is_in_head, self._head_bytes = False, True, 0
        # uvicorn times an idle connection only if the answer came after the whole request.
        if self.cycle is None or not self.cycle.response_complete:
            self._stop_timer()

    def _start_timer(self) -> None:
        # The second more lets the app answer a slow body with 408.
        self._timer = self.loop.call_later(self.read_seconds + 1, self.transport.abort)

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        app: Any = self.config.app
        app.state.is_stopping = True
        super().handle_exit(sig, frame)


def log_as_json(logs_requests: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.DEBUG if logs_requests else logging.INFO)


def listen(host: str, port: int, read_seconds: float) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise Error(f"cannot listen on {host}, port {port}: {error}") from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        # Drops a client that never reads its answer.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(1000 * read_seconds))
    return listener


def run(
    app: FastAPI,
    listener: socket.socket,
    read_seconds: float,
    proxies: Sequence[str] = (),
    drain_seconds: int = 0,
    **tls: Any,
) -> None:
    """Until SIGTERM or Ctrl-C, after which the requests in hand are finished."""
    config = uvicorn.Config(
        app,
        http=type("Connection", (_Connection,), {"read_seconds": read_seconds}),
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=bool(proxies),
        forwarded_allow_ips=[*proxies],
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        timeout_lame_duck=drain_seconds,
        **tls,
    )
    try:
        config.load()
    except OSError as error:
        raise Error(f"cannot use the TLS certificate and key: {error}") from None
    host, port = listener.getsockname()[:2]
    url = f"http{'s' * config.is_ssl}://{f'[{host}]' if ':' in host else host}:{port}/"
    # uvicorn raises the signal again once it has stopped, and a clean stop should exit with 0.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    server = _Server(config)
    log.info("listening on %s", url, extra={"fields": {"url": url}})
    # A full collection over all that start-up has loaded would pause every request.
    gc.freeze()
    server.run([listener])
    log.info("stopped")
