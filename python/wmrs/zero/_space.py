"""All that turns an encoder's vectors into sketches. Two are comparable only within one space."""

import hashlib
import io
import json
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from wmrs import Error, _core

Vectors = NDArray[np.float32]
BITS = 256
_PROBES = 8
# Another dtype moves centred vectors by a few hundredths, and fine-tuning by far more.
_SAME_ENCODER = 0.1
# Kernel ridge regression rates a unit from 0, for ordinary text, to 1 for stock wording.
_SHARPNESS, _RIDGE = 3, 0.1
# A unit is stock wording if it rates high, or fairly high among others that do.
_STOCK_ALONE, _STOCK_AMONG_OTHERS, _STOCK_NEIGHBOURS, _NEIGHBOURS = 0.75, 0.25, 0.39, 3


class Encodes(Protocol):
    name: str
    revision: str | None

    def encode(self, texts: list[str]) -> Vectors: ...


def _lines(name: str) -> list[str]:
    return files("wmrs.zero").joinpath(name).read_text("utf-8").splitlines()


def _unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12))


def _kernel(a: Vectors, b: Vectors) -> Vectors:
    return np.asarray(np.exp(_SHARPNESS * (a @ b.T - 1)))


def _orthonormal_rows(size: int, seed: bytes) -> Vectors:
    """With under 256 dimensions, several bases end to end."""
    random = np.random.default_rng(int.from_bytes(hashlib.sha256(seed).digest(), "little"))
    shape = (-(-BITS // size), size, min(size, BITS))
    bases = np.linalg.qr(random.standard_normal(shape))[0]
    return np.asarray(bases.transpose(0, 2, 1).reshape(-1, size)[:BITS], np.float32)


@dataclass(frozen=True, eq=False)
class Space:
    encoder: str
    revision: str | None
    splitter: int
    probe_texts: list[str]
    probes: Vectors
    """The vectors of `probe_texts`, by which the encoder is known under any name."""
    mean: Vectors
    rows: Vectors
    examples: Vectors
    weights: Vectors
    """Of model-written ordinary sentences, and of licences, disclaimers and footers."""

    @classmethod
    def of(cls, encoder: Encodes, seed: bytes) -> "Space":
        ordinary, stock = _lines("background.txt"), _lines("boilerplate.txt")
        vectors = encoder.encode(ordinary + stock)
        mean = vectors[: len(ordinary)].mean(0)
        examples, is_stock = _unit(vectors - mean), np.arange(len(vectors)) >= len(ordinary)
        ridged = _kernel(examples, examples) + _RIDGE * np.eye(len(examples))
        return cls(
            encoder=encoder.name,
            revision=encoder.revision,
            splitter=_core.SPLITTER_VERSION,
            probe_texts=ordinary[:_PROBES],
            probes=vectors[:_PROBES],
            mean=mean,
            rows=_orthonormal_rows(len(mean), seed),
            examples=examples,
            weights=np.linalg.solve(ridged, is_stock).astype(np.float32),
        )

    def check(self, encoder: Encodes) -> None:
        if self.splitter != _core.SPLITTER_VERSION:
            raise Error("these fingerprints were cut into sentences by a newer wmrs")
        ours = encoder.encode(self.probe_texts)
        most = _SAME_ENCODER * np.linalg.norm(self.probes - self.mean)
        if ours.shape != self.probes.shape or not np.linalg.norm(ours - self.probes) <= most:
            raise Error(
                f"`{encoder.name}` is another encoder than the one that made these fingerprints, "
                f"`{self.encoder}` at revision {self.revision or 'unknown'}"
            )

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.mean.tobytes() + self.rows.tobytes()).hexdigest()[:16]

    def sketches(self, vectors: Vectors) -> bytes:
        if not np.isfinite(vectors).all():
            raise Error(f"`{self.encoder}` gives vectors that are not numbers; try it in float32")
        return np.packbits((vectors - self.mean) @ self.rows.T > 0, axis=1).tobytes()

    def is_stock(self, vectors: Vectors) -> NDArray[np.bool_]:
        """For a text's units, in order."""
        likeness = _kernel(_unit(vectors - self.mean), self.examples) @ self.weights
        sums, places = np.append(0, likeness.cumsum()), np.arange(len(likeness))
        # To either side, so that the edge of a licence counts like its middle.
        before, after = (
            (places - _NEIGHBOURS).clip(0),
            (places + _NEIGHBOURS + 1).clip(0, len(places)),
        )
        around = np.maximum(sums[places + 1] - sums[before], sums[after] - sums[places])
        is_among = (around > _STOCK_NEIGHBOURS * (_NEIGHBOURS + 1)) & (
            likeness > _STOCK_AMONG_OTHERS
        )
        return np.asarray(is_among | (likeness > _STOCK_ALONE))

    def to_bytes(self) -> bytes:
        facts = json.dumps([self.encoder, self.revision, self.splitter, self.probe_texts])
        arrays = self.probes, self.mean, self.rows, self.examples, self.weights
        np.savez(buffer := io.BytesIO(), facts, *arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Space":
        facts, *arrays = np.load(io.BytesIO(content)).values()
        return cls(*json.loads(facts.item()), *arrays)
