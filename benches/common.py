"""Timing, corpora and reporting for the benchmarks."""

import argparse
import gzip
import json
import platform
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import wmrs
from numpy.typing import NDArray

GPT2 = "openai-community/gpt2"


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpus", nargs="+", type=Path, help='human prose: .jsonl[.gz] with "text"')
    return parser


def read_texts(paths: Sequence[Path]) -> list[str]:
    texts: list[str] = []
    for path in paths:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as lines:
            texts += (json.loads(line)["text"] for line in lines)
    return texts


def id_rows(texts: Sequence[str], tokenizer: str, length: int) -> NDArray[np.int64]:
    """The texts' ids, cut into rows of `length`. No row spans two texts."""
    reader = wmrs.Detector(wmrs.Key.generate(tokenizer))
    documents = map(reader.tokenize, texts)
    rows = [
        ids[at - length : at] for ids in documents for at in range(length, len(ids) + 1, length)
    ]
    return np.array(rows, np.int64)


def seconds(work: Callable[[], Any], repeats: int = 5) -> float:
    """The median time of `work`."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


@dataclass
class Row:
    work: str
    ours: str
    baseline: str
    ratio: float
    target: float | None = None
    at_most: bool = False

    def __str__(self) -> str:
        def times(ratio: float) -> str:
            return f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.2f}x"

        target = ""
        if self.target is not None:
            met = self.ratio <= self.target if self.at_most else self.ratio >= self.target
            target = f"{'≤ ' * self.at_most}{times(self.target)}{'' if met else ' **missed**'}"
        return f"| {self.work} | {self.ours} | {self.baseline} | {times(self.ratio)} | {target} |"


def print_header() -> None:
    cpu = platform.processor() or platform.machine()
    print(f"wmrs {wmrs.__version__} on {cpu}, {wmrs.Detector(wmrs.Key.generate()).threads} cores\n")
    print("| Work | wmrs | Baseline | Ratio | Target |\n|---|---|---|---|---|", flush=True)
