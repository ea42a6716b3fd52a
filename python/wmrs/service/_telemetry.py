"""Logs and metrics. Neither is ever given a text, a token, an address or a URL."""

import json
import logging
import traceback
from datetime import datetime, timezone
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from wmrs import Error

log = logging.getLogger("wmrs.service")
_BUCKETS = (0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


def described(error: BaseException) -> dict[str, Any]:
    """Another library's message may quote its input, so only the place is kept."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{frame.filename}:{frame.lineno}" for frame in frames]
    cause = {"cause": str(error)} if isinstance(error, Error) else {}
    return {"error": type(error).__name__, **cause, "traceback": places}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, timezone.utc)
        line = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
        }
        error = record.exc_info and record.exc_info[1]
        return json.dumps(
            line | getattr(record, "fields", {}) | (described(error) if error else {})
        )


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": "wmrs", "registry": self.registry}
        ProcessCollector(registry=self.registry)
        requests = Counter("requests", "Answered requests", ["route", "status"], **own)
        seconds = Histogram("request_seconds", "Time to answer", ["route"], buckets=_BUCKETS, **own)
        verdicts = Counter("verdicts", "Watermark verdicts", ["status"], **own)
        self.requests, self.verdicts = cache(requests.labels), cache(verdicts.labels)
        self.seconds = cache(seconds.labels)
        self.keys = Gauge("keys", "Loaded keys", **own)
        self.stale = Gauge("stale_files", "1 while changed keys or tokens fail to load", **own)
        self.busy = Gauge("busy_requests", "Requests that have a thread or wait for one", **own)
