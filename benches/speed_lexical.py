"""Lexical marking and counting beside a Python regex, and its pooled scan beside `greenlist`'s."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import wmrs
from common import GPT2, Row, seconds, seconds_in_turns
from peer_detectors import count_words, lexical_pattern
from speed_scan import lines, write
from wmrs import lexical

MEGABYTES = 200


def rate_row(work: str, ours: float, baseline: float, target: float | None = None) -> Row:
    return Row(
        work, f"{ours / 1e6:.3g} MB/s", f"{baseline / 1e6:.3g} MB/s", ours / baseline, target
    )


def size(texts: Sequence[str]) -> int:
    return sum(len(text.encode()) for text in texts)


def in_python(texts: Sequence[str]) -> Iterator[Row]:
    key, few = lexical.generate_key(spellings=True), texts[::60]
    marker, detector = lexical.Marker(key), wmrs.Detector(key, threads=1)
    pattern = lexical_pattern()
    targets = {word: marker.mark(word) for word in pattern.pattern[5:-3].split("|")}
    replace = partial(pattern.sub, lambda found: targets[found[0].lower()])
    pieces = [[text[at : at + 16] for at in range(0, len(text), 16)] for text in few]
    times = seconds_in_turns(
        [
            lambda: [*map(replace, few)],
            lambda: [count_words(pattern, text) for text in few],
            lambda: [*map(marker.mark, texts)],
            lambda: lexical.evidence(detector, texts),
            lambda: detector.detect_batch(texts),
            lambda: [[*marker.stream(it)] for it in pieces],
        ],
        5,
    )
    sizes = map(size, (few, few, texts, texts, texts, few))
    replacing, counting, *ours = (it / time for it, time in zip(sizes, times, strict=True))
    yield rate_row("Lexical marking, beside a regex", ours[0], replacing, 300)
    yield rate_row("Lexical counting with one test, beside a regex", ours[1], counting, 300)
    yield rate_row("The same with a test for each document", ours[2], counting)
    yield rate_row("Lexical marking of a stream of 16 characters a piece", ours[3], replacing)


def commands(texts: Sequence[str], folder: Path) -> Iterator[Row]:
    def command(*arguments: str | Path) -> None:
        subprocess.run([sys.executable, "-m", "wmrs", *arguments], check=True, capture_output=True)

    corpus = write(folder / "corpus.jsonl", lines(texts, MEGABYTES))
    keys = {"greenlist": wmrs.Key.generate(GPT2), "group": lexical.generate_key()}
    keys["context"] = lexical.generate_key(mode="context", spellings=True)
    for name, key in keys.items():
        key.save(folder / name)
    scan = partial(command, "scan", corpus, "--threads", "1", "-k")
    jobs = [
        partial(scan, folder / "greenlist"),
        *(partial(scan, folder / it, "--pool") for it in ("group", "context")),
    ]
    jobs.append(
        partial(
            command,
            "mark",
            corpus,
            "-k",
            folder / "group",
            "-o",
            folder / "out.jsonl",
            "--overwrite",
        )
    )
    plain, group, context, marking = (
        corpus.stat().st_size / it for it in seconds_in_turns(jobs, 3)
    )
    yield rate_row("Lexical `scan --pool`, beside a `greenlist` scan with no pool", group, plain, 1)
    yield rate_row("The same in context mode with spellings", context, plain, 1)
    yield rate_row("`wmrs mark` on that corpus, beside that scan", marking, plain)
    (page := folder / "page.txt").write_text(texts[0], "utf-8")
    ours, bare = (
        seconds(partial(command, *it))
        for it in [("mark", page, "-k", folder / "group"), ["--version"]]
    )
    yield Row(
        "`wmrs mark` on one page, beside `wmrs --version`",
        f"{ours:.3f} s",
        f"{bare:.3f} s",
        ours / bare,
    )


def rows(texts: Sequence[str]) -> Iterator[Row]:
    yield from in_python(texts)
    with tempfile.TemporaryDirectory() as folder:
        yield from commands(texts, Path(folder))
