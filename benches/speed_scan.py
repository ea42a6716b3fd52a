"""`wmrs scan`, as a whole process from file to file, beside `tokenizers` 1.x doing nothing else."""

import gzip
import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet
import wmrs
from common import GPT2, Row, seconds
from wmrs.scan import scan

MEGABYTES = 500
REPEATS = 3


class Run(NamedTuple):
    seconds: float
    peak_megabytes: float


def lines(texts: Iterable[str], megabytes: int) -> Iterator[bytes]:
    """The texts over and over, each copy made distinct by a number."""
    bodies = [json.dumps(text, ensure_ascii=False)[1:].encode() for text in texts]
    left = megabytes * 10**6
    for number, body in zip(count(), cycle(bodies)):
        line = b'{"id":%d,"text":"%d %b}\n' % (number, number, body)
        yield line
        if (left := left - len(line)) <= 0:
            return


def write(path: Path, content: Iterable[bytes]) -> Path:
    with path.open("wb") as file:
        file.writelines(content)
        os.fsync(file.fileno())
    return path


class Bench:
    def __init__(self, folder: Path, texts: Sequence[str]) -> None:
        self.folder, self.texts = folder, texts
        self.keys = [folder / f"key{number}.toml" for number in range(8)]
        for path in self.keys:
            wmrs.Key.generate(GPT2).save(path)
        self.corpus = write(folder / "corpus.jsonl", lines(texts, MEGABYTES))
        venv.create(folder / "env", with_pip=True)
        self._python = folder / "env" / "bin" / "python"
        subprocess.run([self._python, "-m", "pip", "install", "-q", "tokenizers>=1,<2"], check=True)

    def tokenizing(self, corpus: Path, threads: int) -> float:
        script, tokenizer = Path(__file__).with_name("tokenize_only.py"), "key0.tokenizer.json"
        command = [self._python, script, self.folder / tokenizer, corpus, str(threads)]
        return float(subprocess.check_output(list(map(str, command))))

    def scan(self, corpus: Path, threads: int, *options: str | Path, repeats: int = REPEATS) -> Run:
        """The median run, held to as many cores as it has threads."""
        command = [Path(sys.executable).with_name("wmrs"), "scan", "-k", self.keys[0], corpus]
        command += [
            "-o",
            self.folder / "out.jsonl",
            "--overwrite",
            f"--threads={threads}",
            *options,
        ]
        parent = Path(__file__).with_name("measure_process.py")
        measure = [sys.executable, str(parent), str(threads), *map(str, command)]
        runs = [Run(*map(float, subprocess.check_output(measure).split())) for _ in range(repeats)]
        return sorted(runs)[repeats // 2]


def on(threads: int) -> str:
    return "one thread" if threads == 1 else "two threads"


def speeds(work: str, ours: float, baseline: float, target: float | None) -> Row:
    rates = (f"{MEGABYTES / duration:.0f} MB/s" for duration in (ours, baseline))
    return Row(work, next(rates), next(rates), baseline / ours, target)


def costs(work: str, ours: float, baseline: float, target: float) -> Row:
    return Row(work, f"{ours:.1f} s", f"{baseline:.1f} s", ours / baseline, target, at_most=True)


def formats(bench: Bench, plain: dict[int, Run]) -> Iterator[Row]:
    parquets = {codec: bench.folder / f"{codec}.parquet" for codec in ("none", "snappy")}
    for codec, path in parquets.items():
        pyarrow.parquet.write_table(pyarrow.json.read_json(bench.corpus), path, compression=codec)
    corpora = {"JSON Lines": bench.corpus, "Parquet": parquets["none"]}
    corpora["Parquet with snappy"] = parquets["snappy"]
    for threads in plain:
        # In turns, since a shared machine's speed drifts by more than the margins here.
        rounds = [
            [bench.tokenizing(bench.corpus, threads)]
            + [bench.scan(path, threads, repeats=1).seconds for path in corpora.values()]
            for _ in range(5)
        ]
        alone, *scans = map(median, zip(*rounds, strict=True))
        for name, ours in zip(corpora, scans, strict=True):
            yield speeds(f"{name}, {on(threads)}, against tokenizing", ours, alone, 0.55)

    for codec, suffix in [("gzip", "gz"), ("zstd", "zst")]:
        path = bench.folder / f"corpus.jsonl.{suffix}"
        pack: Any = (
            partial(gzip.open, mode="wb", compresslevel=4) if codec == "gzip" else pa.output_stream
        )
        with bench.corpus.open("rb") as source, pack(path) as target:
            shutil.copyfileobj(source, target)
        started, stream = time.perf_counter(), pa.input_stream(path)
        while stream.read_buffer(1 << 20):
            pass
        unpacking = time.perf_counter() - started
        for threads, run in plain.items():
            allowed = max(run.seconds + unpacking / threads, unpacking)
            work = f"{codec}, {on(threads)}, against unpacking and a plain scan"
            yield speeds(work, bench.scan(path, threads).seconds, allowed, 0.8)


def shapes(bench: Bench, plain: dict[int, Run]) -> Iterator[Row]:
    yield speeds("one file, two threads against one", plain[2].seconds, plain[1].seconds, 1.8)
    small = bench.folder / "small"
    pieces = (
        text[at : at + 5000] for text in bench.texts for at in range(0, len(text) - 4999, 1000)
    )
    for number, line in enumerate(islice(lines(pieces, MEGABYTES), 100_000)):
        (small / str(number // 1000)).mkdir(parents=True, exist_ok=True)
        (small / str(number // 1000) / f"{number}.jsonl").write_bytes(line)
    os.sync()
    one, two = (bench.scan(small, threads).seconds for threads in (1, 2))
    yield speeds("100,000 files, two threads against one", two, one, 1.8)
    yield speeds("100,000 files against one file, two threads", two, plain[2].seconds, None)

    pieces = (text[at : at + 100] for text in bench.texts for at in range(0, len(text), 100))
    tiny = write(bench.folder / "tiny.jsonl", lines(pieces, MEGABYTES))
    one, two = (bench.scan(tiny, threads).seconds for threads in (1, 2))
    yield speeds("100-byte documents, two threads against one", two, one, 1.8)
    yield speeds(
        "100-byte documents, 1 thread, against tokenizing", one, bench.tokenizing(tiny, 1), None
    )


def features(bench: Bench, plain: dict[int, Run]) -> Iterator[Row]:
    more_keys = [f"--key={path}" for path in bench.keys[1:]]
    for work, options, target in [("eight keys", more_keys, 3), ("`--spans`", ["--spans"], 1.5)]:
        ours = bench.scan(bench.corpus, 2, *options).seconds
        yield costs(f"{work}, time against a plain scan", ours, plain[2].seconds, target)
    yield speeds(
        "`--pool`, against a plain scan",
        bench.scan(bench.corpus, 2, "--pool").seconds,
        plain[2].seconds,
        None,
    )


def on_ray(bench: Bench) -> Row:
    import ray
    from wmrs.scan._ray import private_start

    def run(engine: str) -> float:
        key, output = wmrs.Key.load(bench.keys[0]), bench.folder / "out.jsonl"
        return seconds(
            lambda: scan(key, bench.corpus, output, overwrite=True, threads=2, engine=engine),
            REPEATS,
        )

    local = run("local")
    with private_start():
        ray.init("local", num_cpus=2, include_dashboard=False, logging_level=logging.ERROR)
        remote = run("ray")
        ray.shutdown()
    return speeds("Ray, once started, against the local engine", remote, local, 0.7)


def memory(bench: Bench, plain: Run) -> Iterator[Row]:
    large = write(bench.folder / "large.jsonl", lines(bench.texts, 10 * MEGABYTES))
    peak = bench.scan(large, 2, repeats=1).peak_megabytes
    large.unlink()
    work = "peak memory at 5 GB against 500 MB"
    yield Row(work, f"{peak:.0f} MB", f"{plain.peak_megabytes:.0f} MB", peak / plain.peak_megabytes)

    book = "\n\n".join(bench.texts)
    long = (book * (1 + 64 * 10**6 // len(book)))[: 64 * 10**6]
    run = bench.scan(write(bench.folder / "long.jsonl", lines([long], MEGABYTES)), 2, repeats=1)
    yield speeds(
        f"64 MB documents (peak {run.peak_megabytes:.0f} MB), against a plain scan",
        run.seconds,
        plain.seconds,
        None,
    )


def rows(texts: Sequence[str]) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), texts)
        plain = {threads: bench.scan(bench.corpus, threads) for threads in (1, 2)}
        for measure in (formats, shapes, features):
            yield from measure(bench, plain)
        yield on_ray(bench)
        yield from memory(bench, plain[2])
