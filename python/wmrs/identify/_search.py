"""Tries every seeding on a sample, and then climbs from the best to the exact settings."""

import math
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from wmrs import Detector, Error, Key, Verdict, _core, _model_files, peers
from wmrs._documents import Document
from wmrs._key import SECRET_FIELDS
from wmrs._model_files import Source
from wmrs.identify._space import KNOWN_SIZES, Fields, Point, Space

_SAMPLE_TOKENS, _MOST_TOKENS, _MOST_TEXTS, _SHORTEST_EXCERPT = 1500, 6000, 1000, 150
_CHUNK, _STARTS = 64, 12
_LOG10_DECISIVE, _LOG10_BEYOND_DOUBT = -4, -40
_Z_OF_MARKED = 1.5
# Settings whose evidence is within a factor of ten of the best cannot be told from it.
_LOG10_CLOSE = 1
_AXES = ("tuning", "device", "size", "seeding")


@dataclass(frozen=True)
class Identification:
    key: Key | None
    """None if nothing fits."""
    settings: Fields
    """Those that fit best, even if they do not fit well. They hold no secret."""
    alternatives: list[Fields]
    """Changes to `settings` that these texts cannot rule out."""
    log10_p: float
    """Of the chance that any of the searched settings fits so well in unmarked texts."""
    z: float
    scored: int
    searched: int

    def to_dict(self) -> dict[str, Any]:
        shown = {name: value for name, value in self.__dict__.items() if name != "key"}
        return {"found": self.key is not None, "p_value": 10**self.log10_p, **shown}


class _Fits:
    """The pooled test of some texts at each point that is asked for."""

    def __init__(
        self,
        space: Space,
        rows: list[list[int]],
        common: Fields,
        threads: ThreadPoolExecutor,
        leaves_texts_out: bool,
    ) -> None:
        self._space, self._rows, self._common, self._threads = space, rows, common, threads
        self._documents = _core.Documents.separate([*rows])
        self._leaves_texts_out = leaves_texts_out and len(rows) > 1
        self.verdicts: dict[Point, Verdict] = {}

    def _test(self, point: Point) -> Verdict:
        try:
            key = Key.from_dict(self._space.fields(point) | self._common)
        except Error:
            # As when gamma leaves a tiny vocabulary no green token.
            return Verdict("too_short", 1, 0, 0, 0, 0)
        scanner = _core.Scanner([Detector(key, threads=1, cache_bytes=0)._native], False, False)
        whole = Verdict(*scanner.detect_pooled(self._documents)[1])
        if not self._leaves_texts_out:
            return whole
        # Some texts may be unmarked. Half the rate goes to all texts, and half to all subsets.
        tests = [(whole, 1)]
        if whole.z > _Z_OF_MARKED and whole.log10_p > _LOG10_BEYOND_DOUBT:
            each = zip(self._rows, scanner.detect_batch(self._documents, 1), strict=True)
            marked = [row for row, (_, it) in each if Verdict(*it).z > _Z_OF_MARKED]
            pooled = scanner.detect_pooled(_core.Documents.separate([*marked]))[1]
            tests.append((Verdict(*pooled), 1 + len(self._rows)))
        paid = (replace(it, log10_p=it.log10_p + bits * math.log10(2)) for it, bits in tests)
        return min(paid, key=lambda it: it.log10_p)

    def log10_p(self, point: Point) -> float:
        """By Bonferroni with weights, so it holds however the search came here. It can pass 0."""
        return self.verdicts[point].log10_p - self._space.log10_share(point)

    def best(self, points: Sequence[Point]) -> Point:
        new = [it for it in points if it not in self.verdicts]
        self.verdicts.update(zip(new, self._threads.map(self._test, new), strict=True))
        return min(points, key=self.log10_p)

    def climb(self, point: Point) -> Point:
        start = None
        while point != start:
            start = point
            for axis in _AXES:
                point = self.best([point, *self._space.line(point, axis)])
        return point


def _excerpts(rows: list[list[int]], tokens: int) -> list[list[int]]:
    """Up to `tokens` in all, from as many texts as leaves each a useful length."""
    excerpts = []
    for number, row in enumerate(rows):
        excerpts.append(row[: min(tokens, max(_SHORTEST_EXCERPT, tokens // (len(rows) - number)))])
        tokens -= len(excerpts[-1])
    return [*filter(None, excerpts)]


def _sizes(least: int, tokenizer: Source | None, model: Source | None) -> list[int]:
    """Tools take the size from the model or the tokenizer, padded or with tokens added."""
    sizes, most = [], 2 * least
    if source := model or tokenizer:
        with suppress(Error):
            sizes.append(peers.model_fields(source)["vocab_size"])
    if tokenizer:
        count = _model_files.tokenizer_file(tokenizer).token_count()
        added = _model_files.read_json(_model_files.locate(tokenizer, "tokenizer.json"))
        sizes += [count, count + 1, *(-(-count // step) * step for step in (64, 128))]
        sizes += [min((it["id"] for it in added.get("added_tokens") or []), default=count)]
        least, most = max(least, int(0.99 * count)), int(1.02 * count)
    sizes += [it for it in KNOWN_SIZES if it <= most]
    return [it for it in sizes if it >= least]


def _public(fields: Fields) -> Fields:
    return {name: value for name, value in fields.items() if name not in SECRET_FIELDS}


def _alternatives(space: Space, fits: _Fits, best: Point) -> list[Fields]:
    bar, settings = fits.verdicts[best].log10_p + _LOG10_CLOSE, space.fields(best)
    near = dict.fromkeys(chain.from_iterable(space.line(best, axis) for axis in _AXES))
    close = (space.fields(it) for it in near if it != best and fits.verdicts[it].log10_p <= bar)
    return [_public({k: v for k, v in it.items() if settings.get(k) != v}) for it in close]


def identify(
    secret: str | int | Sequence[int],
    texts_or_ids: Iterable[Document],
    tokenizer: Source | None = None,
    *,
    model: Source | None = None,
    vocab_sizes: Sequence[int] = (),
    gpus: Sequence[str] = (),
    fpr: float = 0.01,
    threads: int | None = None,
) -> Identification:
    """The settings under which `secret` finds a mark in the texts.

    Args:
        secret: As the engine's configuration has it.
        texts_or_ids: Marked replies, without their prompts. Up to 6,000 tokens of them are read.
        tokenizer: Needed for text, and suggests vocabulary sizes.
        model: Whose config.json gives another size to try; by default the tokenizer's.
        vocab_sizes: More sizes to try.
        gpus: More GPUs to try, such as "108x2048".
        fpr: The chance to allow that unmarked texts give a key.
    """
    if isinstance(texts_or_ids, str | bytes) or not 0 < fpr < 1:
        raise Error("expected a list of texts, and an `fpr` between 0 and 1")
    reader = Detector(Key.generate(tokenizer, normalizer="default"), cache_bytes=0)
    given = [reader.tokenize(it) for it in islice(texts_or_ids, _MOST_TEXTS)]
    special_ids = getattr(reader.key, "special_ids", [])
    if not (seen := {*chain.from_iterable(given)} - {*special_ids}):
        raise Error("there is no text to search; give a few marked replies")
    sizes = [it for it in vocab_sizes if it > max(seen)] + _sizes(max(seen) + 1, tokenizer, model)
    sizes = [*dict.fromkeys(sizes)] or [max(*seen, 1) + 1]
    written = str(secret if isinstance(secret, str | int) else [*map(int, secret)])
    space = Space(written, sizes, [*map(peers.gpu_threads, gpus)])

    with ThreadPoolExecutor(threads or os.cpu_count()) as pool:
        common = {"special_ids": special_ids}
        sample = _Fits(space, _excerpts(given, _SAMPLE_TOKENS), common, pool, False)
        whole = _Fits(space, _excerpts(given, _MOST_TOKENS), common, pool, True)
        landmarks = space.landmarks()
        for first in range(0, len(landmarks), _CHUNK):
            if sample.log10_p(sample.best(landmarks[first : first + _CHUNK])) < _LOG10_DECISIVE:
                break
        starts = sorted(sample.verdicts, key=sample.log10_p)[:_STARTS]
        tuned = [whole.best(space.line(it, "tuning")) for it in starts[:1]]
        if whole.log10_p(tuned[0]) > _LOG10_DECISIVE:
            tuned += [whole.best(space.line(it, "tuning")) for it in starts[1:]]
        best = whole.climb(whole.best(tuned))

    fields, log10_p = space.fields(best), min(whole.log10_p(best), 0)
    is_found, verdict = 10**log10_p <= fpr, whole.verdicts[best]
    return Identification(
        Key.from_dict(peers.complete(fields | {"tokenizer": tokenizer}, model))
        if is_found
        else None,
        _public(fields),
        _alternatives(space, whole, best) if is_found else [],
        log10_p,
        verdict.z,
        verdict.scored,
        len(space),
    )
