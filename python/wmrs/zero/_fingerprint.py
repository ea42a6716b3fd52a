"""A text as the sketches of its sentences, and the cosines between them."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from wmrs import Error, _core
from wmrs._documents import document
from wmrs.zero._space import Encodes, Space, Vectors

DEFAULT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SKETCH_BYTES = 32
MOST_UNITS = 100_000
_UNITS_AT_ONCE = 4096
# The same sentence, but for a word or another machine's rounding.
SAME_SENTENCE = 24


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """Whoever has the encoder can learn a text's topics from it, so treat it as confidential."""

    encoder: str
    space: str
    sketches: bytes = field(repr=False)
    matrix: bytes = field(repr=False)
    """The lower triangle of the first 1,024 units' cosines, from 0 for -1 to 255 for 1."""
    text_sha256: str
    """Of the text with its white space made plain."""
    is_cjk: bool
    sentences: Sequence[str] = field(default=(), repr=False)
    """Its units. A registry does not keep them."""
    boilerplate: int = 0
    """The units that were left out as stock wording."""

    def __len__(self) -> int:
        return len(self.sketches) // SKETCH_BYTES

    @property
    def is_empty(self) -> bool:
        """Whether the text was nothing but white space."""
        return self.text_sha256 == text_sha256("")


def text_sha256(canonical: str) -> str:
    return hashlib.sha256(canonical.encode()).hexdigest()


def split(text: str | bytes) -> tuple[str, list[str]]:
    """The text with its white space made plain, and its units."""
    canonical, units = _core.sentences(document(text))
    if len(units) > MOST_UNITS:
        raise Error(f"the text is over the limit of {MOST_UNITS:,} sentences; take it in parts")
    return canonical, units


class Fingerprinter:
    """Makes fingerprints that can be compared with each other.

    Args:
        encoder: A hub name or a folder, which is loaded with `options`, or an `Encoder`.
        ignore: Texts whose sentences are boilerplate, beside the stock wording that wmrs knows.
    """

    def __init__(
        self,
        encoder: str | os.PathLike[str] | Encodes = DEFAULT_ENCODER,
        *,
        ignore: Iterable[str | bytes] = (),
        _space: Space | None = None,
        **options: Any,
    ) -> None:
        if isinstance(encoder, str | os.PathLike):
            from wmrs.zero.encoder import Encoder

            encoder = Encoder(os.fspath(encoder), **options)
        self.encoder: Encodes = encoder
        if _space is not None:
            _space.check(encoder)
            self.space = _space
        texts = [ignore] if isinstance(ignore, str | bytes) else ignore
        units = [unit for text in texts for unit in split(text)[1]]
        self._ignored = self.space.sketches(encoder.encode(units)) if units else b""

    @cached_property
    def space(self) -> Space:
        return Space.of(self.encoder, b"")

    def __call__(self, text: str | bytes) -> Fingerprint:
        return next(self.all([text]))

    def all(self, texts: Iterable[str | bytes]) -> Iterator[Fingerprint]:
        """In order. Many texts are encoded together, which is quicker."""
        waiting, count = [], 0
        for text in texts:
            waiting.append(split(text))
            if (count := count + len(waiting[-1][1]) + 1) >= _UNITS_AT_ONCE:
                yield from self._encoded(waiting)
                waiting, count = [], 0
        yield from self._encoded(waiting)

    def _encoded(self, texts: list[tuple[str, list[str]]]) -> Iterator[Fingerprint]:
        vectors, start = self.encoder.encode([it for _, units in texts for it in units]), 0
        for canonical, units in texts:
            yield self._fingerprint(canonical, units, vectors[start : start + len(units)])
            start += len(units)

    def _fingerprint(self, canonical: str, units: list[str], vectors: Vectors) -> Fingerprint:
        space = self.space
        sketches, is_own = (
            np.frombuffer(space.sketches(vectors), np.uint8),
            ~space.is_stock(vectors),
        )
        is_own[_core.search(sketches, self._ignored, SAME_SENTENCE, 1)[::3]] = False
        own = [unit for unit, is_kept in zip(units, is_own, strict=True) if is_kept]
        is_cjk = len(canonical.encode()) > 2.2 * len(canonical) > 20 * canonical.count(" ")
        return Fingerprint(
            encoder=space.encoder,
            space=space.id,
            sketches=sketches.reshape(-1, SKETCH_BYTES)[is_own].tobytes(),
            matrix=_core.packed_adjacency(vectors[is_own]),
            text_sha256=text_sha256(canonical),
            is_cjk=is_cjk,
            sentences=own,
            boilerplate=len(units) - len(own),
        )
