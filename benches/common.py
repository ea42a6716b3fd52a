"""Timing, corpora and reporting for the benchmarks."""

import argparse
import gzip
import json
import platform
import random
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import wmrs
from numpy.typing import NDArray
from scipy import stats
from wmrs._schemes import traits

if TYPE_CHECKING:
    from wmrs.evaluate._quality import Judge

GPT2 = "openai-community/gpt2"


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpus", nargs="+", type=Path, help='human prose: .jsonl[.gz] with "text"')
    return parser


def read_records(paths: Sequence[Path]) -> list[dict[str, Any]]:
    records: list[dict[str, Any]] = []
    for path in paths:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as lines:
            records += map(json.loads, lines)
    return records


def source_hash(record: dict[str, Any]) -> int:
    """The same for all pieces of one source, by which documents are split into sets."""
    return zlib.crc32(record.get("source", record["text"]).partition("#")[0].encode())


def read_texts(paths: Sequence[Path]) -> list[str]:
    return [record["text"] for record in read_records(paths)]


def id_rows(texts: Sequence[str], tokenizer: str, length: int) -> NDArray[np.int64]:
    """The texts' ids, cut into rows of `length`. No row spans two texts."""
    reader = wmrs.Detector(wmrs.Key.generate(tokenizer))
    documents = map(reader.tokenize, texts)
    rows = [
        ids[at - length : at] for ids in documents for at in range(length, len(ids) + 1, length)
    ]
    return np.array(rows, np.int64)


def seeded_key(rng: random.Random, scheme: str = "greenlist", **fields: Any) -> wmrs.Key:
    """On torch's CPU generator, unless `fields` say otherwise."""
    secrets: dict[str, Any] = {"secret": rng.getrandbits(43) | 1}
    if traits(scheme).has_layers:
        secrets = {"secrets": [rng.getrandbits(63) for _ in range(30)]}
    elif traits(scheme).is_own:
        secrets = {"secret": rng.randbytes(32).hex()}
    device = {"device": "cpu"} if traits(scheme).has_device else {}
    return wmrs.Key.from_dict({"scheme": scheme} | secrets | device | fields)


def seconds_in_turns(jobs: Sequence[Callable[[], Any]], repeats: int) -> list[float]:
    """The median time of each job. Taking turns spreads the machine's noise evenly."""
    times = np.empty((repeats, len(jobs)))
    for turn, job in np.ndindex(times.shape):
        started = time.perf_counter()
        jobs[job]()
        times[turn, job] = time.perf_counter() - started
    return [*map(float, np.median(times, 0))]


def seconds(work: Callable[[], Any], repeats: int = 5) -> float:
    return seconds_in_turns([work], repeats)[0]


def false_positive_cell(rates: NDArray[np.float64], level: float) -> str:
    """The mean of the keys' rates over the nominal one, with its 99.9% interval."""
    margin = stats.t.ppf(0.9995, len(rates) - 1) * stats.sem(rates)
    verdict = " **above**" if rates.mean() - margin > level else ""
    return f"{rates.mean() / level:.2f} ± {margin / level:.2f}{verdict}"


@cache
def _judge() -> "Judge":
    from wmrs.evaluate._quality import Judge

    return Judge.load(GPT2, "cpu", "bfloat16")


def log_perplexity(texts: Sequence[str]) -> list[float]:
    """GPT-2's mean loss on each text, in nats a token."""
    return _judge().log_perplexities([f"<|endoftext|>{text or ' '}" for text in texts])


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.{1 + (ratio < 3)}f}x"


@dataclass
class Row:
    work: str
    ours: str
    baseline: str
    ratio: float
    target: float | None = None
    at_most: bool = False

    def __str__(self) -> str:
        target = ""
        if self.target is not None:
            met = self.ratio <= self.target if self.at_most else self.ratio >= self.target
            target = f"{'≤ ' * self.at_most}{times(self.target)}{'' if met else ' **missed**'}"
        return f"| {self.work} | {self.ours} | {self.baseline} | {times(self.ratio)} | {target} |"


def print_header() -> None:
    cpu = platform.processor() or platform.machine()
    print(f"wmrs {wmrs.__version__} on {cpu}, {wmrs.Detector(wmrs.Key.generate()).threads} cores\n")
    print("| Work | wmrs | Baseline | Ratio | Target |\n|---|---|---|---|---|", flush=True)
