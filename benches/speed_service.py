"""The verifier under wrk on loopback, beside an empty route and a wrapper around transformers."""

import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import transformers
import wmrs
from common import GPT2, Row, id_rows, seconds
from server import WITH_BASELINES, Server, serving

BATCH = 100
_SCRIPT = """
local requests, at, headers = {}, 0, {["Content-Type"] = "application/json"}
function init(arguments)
    for body in io.lines(arguments[1]) do
        table.insert(requests, wrk.format("POST", nil, headers, body))
    end
end
function request() at = at % #requests + 1; return requests[at] end
function done(summary, latency)
    local errors = summary.errors
    print(summary.requests / summary.duration * 1e6, latency:percentile(50), latency:percentile(99),
          errors.status + errors.read + errors.write + errors.connect + errors.timeout)
end
"""


class Load(NamedTuple):
    rate: float
    median_us: float
    p99_us: float
    errors: float


def load(
    server: Server, path: str, bodies: Path, connections: int = 16, pause_ms: float = 0
) -> Load:
    """With a pause, each connection waits a random time of that mean between requests."""
    delay = f"function delay() return math.floor(0.5 - {pause_ms} * math.log(math.random())) end"
    (script := bodies.with_suffix(".lua")).write_text(_SCRIPT + delay * (pause_ms > 0))
    url = f"http://127.0.0.1:{server.port}{path}"
    command = ["wrk", "-t1", f"-c{connections}", "-d4", "--timeout=30", "-s", script, url, bodies]
    found = Load(*map(float, subprocess.check_output([*map(str, command)]).split()[-4:]))
    assert not found.errors, f"{path} failed {found.errors:.0f} times"
    return found


def rate_row(work: str, ours: float, baseline: float, target: float | None, unit: str) -> Row:
    return Row(work, f"{ours:,.0f} {unit}/s", f"{baseline:,.0f} {unit}/s", ours / baseline, target)


def measure(server: Server, key: wmrs.Key, pages: list[str], folder: Path) -> Iterator[Row]:
    singles, batches = folder / "singles", folder / "batches"
    singles.write_text("".join(json.dumps({"text": it}) + "\n" for it in pages))
    groups = (pages[at : at + BATCH] for at in range(0, len(pages) - BATCH + 1, BATCH))
    batches.write_text("".join(json.dumps({"texts": it}) + "\n" for it in groups))

    turns = [[load(server, it, singles).rate for it in ("/v1/detect", "/empty")] for _ in range(3)]
    ours, empty = map(median, zip(*turns, strict=True))
    yield rate_row("`/v1/detect`, beside an empty POST route", ours, empty, 0.7, "requests")

    half = load(server, "/v1/detect", singles, 64, 64e3 / (ours / 2))
    work = f"p99 beside the median, at {half.rate:,.0f} requests/s"
    times = f"{half.p99_us:.0f} µs", f"{half.median_us:.0f} µs"
    yield Row(work, *times, half.p99_us / half.median_us, 5, at_most=True)

    rate = BATCH * load(server, "/v1/detect/batch", batches, 4).rate
    for threads, name in {1: "one thread", None: "all cores"}.items():
        detector = wmrs.Detector(key, threads=threads)
        library = len(pages) / seconds(lambda it=detector: it.detect_batch(pages), 15)  # type: ignore[misc]
        work = f"`/v1/detect/batch` of {BATCH}, beside `detect_batch` on {name}"
        yield rate_row(work, rate, library, 0.5, "texts")

    wrapper = load(server, "/transformers", singles, 2).rate
    yield rate_row("`/v1/detect`, beside transformers in FastAPI", ours, wrapper, 300, "requests")


def rows(texts: Sequence[str]) -> Iterator[Row]:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(GPT2)
    pages, key = tokenizer.batch_decode(id_rows(texts, GPT2, 500)), wmrs.Key.generate(GPT2)
    with tempfile.TemporaryDirectory() as name:
        key.save(path := Path(name, "key.toml"))
        with serving(Path(name, "log"), *WITH_BASELINES, path) as server:
            yield from measure(server, key, pages, Path(name))
