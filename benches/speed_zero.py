"""The zero-watermark beside numpy and scipy, sentence-transformers and FAISS, on one thread."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import torch
from common import Row, seconds_in_turns
from numpy.typing import NDArray
from scipy import stats
from sentence_transformers import SentenceTransformer
from wmrs import _core, zero
from wmrs.zero.registry import Registry, _search

WORKS, SENTENCES = 1_000_000, 30


def unpacked(text: zero.Fingerprint) -> tuple[NDArray[np.uint64], NDArray[np.float64]]:
    matrix = np.zeros((len(text), len(text)))
    matrix[np.tril_indices(len(text), -1)] = np.frombuffer(text.matrix, np.uint8)
    return np.frombuffer(text.sketches, np.uint64).reshape(-1, 4), matrix + matrix.T


def in_numpy(a: Any, b: Any) -> float:
    """The same score and r, with each row of the alignment's table in one step."""
    bits = np.bitwise_count(a[0][:, None] ^ b[0][None]).sum(-1, dtype=int)
    others = bits.sum(1)[:, None] + bits.sum(0) - 2 * bits + 256
    distances = np.maximum(bits, (bits * 128 * sum(bits.shape) + others // 2) // others)
    weights, gaps = np.clip((72 - distances) / 8, -1, 4), np.arange(1, bits.shape[1] + 1) / 2
    row, best = np.zeros(bits.shape[1] + 1), 0.0
    for line in weights:
        reached = np.maximum(row[:-1] + line, row[1:] - 0.5).clip(0)
        row[1:] = np.maximum.accumulate(reached + gaps) - gaps
        best = max(best, row.max())
    nearest, every = distances.argmin(1), np.arange(len(bits))
    rows = every[(distances.argmin(0)[nearest] == every) & (distances[every, nearest] <= 51)]
    if len(rows) >= 3:
        upper = np.triu_indices(len(rows), 1)
        stats.pearsonr(
            *(it[1][np.ix_(at, at)][upper] for it, at in ((a, rows), (b, nearest[rows])))
        )
    is_enough = len(rows) >= max(4, min(bits.shape) / 4)
    return max(best, float(weights[rows, nearest[rows]].sum()) * is_enough)


def comparing(kind: str, pairs: Sequence[tuple[zero.Fingerprint, zero.Fingerprint]]) -> Row:
    arrays = [(unpacked(a), unpacked(b)) for a, b in pairs]
    assert [in_numpy(*it) for it in arrays] == [zero.compare(*it).score for it in pairs]
    jobs = [lambda: [zero.compare(*it) for it in pairs], lambda: [in_numpy(*it) for it in arrays]]
    ours, theirs = (1e6 * it / len(pairs) for it in seconds_in_turns(jobs, 9))
    work = f"Comparing two fingerprints, {kind}, beside numpy and scipy"
    return Row(work, f"{ours:.0f} µs", f"{theirs:.0f} µs", theirs / ours, 20)


class Theirs:
    name = zero.DEFAULT_ENCODER
    revision: str | None = None

    def __init__(self, dtype: torch.dtype) -> None:
        self._model = SentenceTransformer(self.name, device="cpu", model_kwargs={"dtype": dtype})

    def encode(self, texts: list[str]) -> NDArray[np.float32]:
        vectors = self._model.encode(texts, normalize_embeddings=True)
        return np.asarray(vectors, np.float32).reshape(-1, 384)


def encoding(ours: zero.Fingerprinter, texts: Sequence[str]) -> Iterator[Row]:
    units = [unit for text in texts for unit in _core.sentences(text)[1]]
    peers = {"": Theirs(torch.float32), " in bfloat16": Theirs(torch.bfloat16)}
    jobs = [lambda it=it: it.encode(units) for it in (ours.encoder, *peers.values())]
    rate, *rates = (len(units) / it for it in seconds_in_turns(jobs, 2))
    verdicts = [
        [zero.compare(*pair).status for pair in combinations([*it.all(texts)], 2)]
        for it in (ours, zero.Fingerprinter(peers[""]))
    ]
    same = f"{sum(map(str.__eq__, *verdicts))} of {len(verdicts[0])} verdicts the same"
    for name, theirs in zip(peers, rates, strict=True):
        work = f"Encoding, beside sentence-transformers{name or f', {same}'}"
        shown = f"{rate:.0f} sentences/s", f"{theirs:.0f} sentences/s"
        yield Row(work, *shown, rate / theirs, None if name else 1.5)


def searching(
    encoder: Any, texts: Sequence[str], copies: Sequence[str], folder: Path
) -> Iterator[Row]:
    registry, rng = Registry.create(folder / "works.db", encoder=encoder), np.random.default_rng(0)
    real = [*registry.fingerprinter.all(texts)]
    registry._append([("real", it) for it in real], None)
    started = time.perf_counter()
    for first in range(len(real), WORKS, 50_000):
        numbers = range(first, min(first + 50_000, WORKS))
        padding = (
            replace(real[0], sketches=rng.bytes(32 * SENTENCES), matrix=b"", text_sha256=str(it))
            for it in numbers
        )
        registry._append([("", it) for it in padding], None)
    print(f"Registered {WORKS:,} works in {time.perf_counter() - started:.0f} s", file=sys.stderr)

    queries = [*registry.fingerprinter.all(copies)]
    registry._threads, started = 1, time.perf_counter()
    registry.check(queries[0])
    cold = time.perf_counter() - started
    stored = registry._index._bytes[: 32 * registry._index._starts[-1]]
    faiss.omp_set_num_threads(1)
    (flat := faiss.IndexBinaryFlat(256)).add(stored.reshape(-1, 32))

    def in_faiss(text: zero.Fingerprint) -> Any:
        return flat.range_search(
            np.frombuffer(text.sketches, np.uint8).reshape(-1, 32), _search.RADIUS + 1
        )

    found = _core.search(stored, queries[0].sketches, _search.RADIUS, 1)[::3]
    assert set(found) == set(in_faiss(queries[0])[2])
    assert all(
        at + 1 in [it.number for it in registry.check(query).matches]
        for at, query in enumerate(queries)
    )
    jobs = [lambda: [*map(registry.check, queries)], lambda: [*map(in_faiss, queries)]]
    ours, theirs = (it / len(queries) for it in seconds_in_turns(jobs, 2))
    work = f"Checking a text against {WORKS:,} works, beside FAISS's flat search for the same hits"
    yield Row(work, f"{ours:.2f} s", f"{theirs:.2f} s", theirs / ours, 1)
    yield Row(
        "The first check, which decrypts them, beside a later one",
        f"{cold:.1f} s",
        f"{ours:.2f} s",
        cold / ours,
    )

    (suspect := folder / "suspect.txt").write_text(copies[0], "utf-8")
    command = [sys.executable, "-m", "wmrs", "registry", "check", folder / "works.db", suspect]
    measure = [sys.executable, Path(__file__).with_name("measure_process.py"), "2", *command]
    took, peak = map(float, subprocess.check_output([*map(str, measure)]).split())
    work = f"Peak memory of `wmrs registry check` there, which takes {took:.0f} s with its encoder"
    yield Row(work, f"{peak / 1e3:.2f} GB", "2 GB", peak / 2e3, 1, at_most=True)


def rows(texts: Sequence[str]) -> Iterator[Row]:
    torch.set_num_threads(1)
    ours, chosen = zero.Fingerprinter(), [it for it in texts if len(it) > 4000][::97][:10]
    # A copy that lacks every fifth word.
    copies = [
        " ".join(word for at, word in enumerate(it.split()) if at % 5 or not word.isalpha())
        for it in chosen
    ]
    prints = [*ours.all(chosen)]
    yield comparing("unrelated", [*combinations(prints, 2)])
    yield comparing("a copy", [*zip(prints, ours.all(copies), strict=True)])
    yield from encoding(ours, chosen[:5] + copies[:5])
    with tempfile.TemporaryDirectory() as folder:
        yield from searching(ours.encoder, chosen, copies[:3], Path(folder))
