"""Finds the registered works that a text may match, in decrypted sketches that stay in memory."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wmrs import Error, _core
from wmrs.zero._comparison import Status
from wmrs.zero._fingerprint import SAME_SENTENCE, SKETCH_BYTES, Fingerprint
from wmrs.zero.registry._keys import Vault
from wmrs.zero.registry._store import Store

# A work with no sentence this near would need eight in a row that are all but as near.
RADIUS = 60
# A sentence is boilerplate once it is in this many works that otherwise differ.
_COMMON_IN = 5
_HOLDERS_TRIED = 200
# A text with this share of its sentences in another is that passage, and does not just carry it.
_WHOLE = 0.8
_BYTES_AT_ONCE = 4 << 20


@dataclass(frozen=True)
class Match:
    number: int
    label: str
    registered_at: str
    is_identical: bool
    is_earlier: bool | None
    """Whether it was registered before the text that was checked, if that is registered too."""
    score: float | None
    coverage: float
    """The matched share of the checked text, and then of the work."""
    coverage_of_work: float
    pearson: float | None
    p_value: float | None
    expected_by_chance: float | None
    """How many unrelated works of a registry this large would score as high, at most."""


@dataclass(frozen=True)
class Check:
    status: Status
    matches: list[Match]
    """In the order of registration, so the first was registered earliest."""
    works: int
    boilerplate: int
    """The sentences that were left out as stock wording, or for being in many works."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class Near(NamedTuple):
    """The works that have a sentence near one of a text's."""

    wholes: list[int]
    """Those that have little else."""
    others: list[int]
    common: list[int]
    """The text's boilerplate, which is no reason to match one of the `others`."""


def sketches_name(number: int) -> bytes:
    return b"fingerprint %d" % number


def _hits(stored: NDArray[np.uint8], text: Fingerprint, threads: int | None) -> NDArray[np.int64]:
    """The stored sentence, the text's nearest one and their distance, for all that are near."""
    hits = _core.search(stored, text.sketches, RADIUS, threads or os.cpu_count() or 1)
    return hits.reshape(-1, 3).T


class Only(NamedTuple):
    """The one text that an index is for, and the works that it needs even if they are not near."""

    text: Fingerprint
    numbers: list[int]
    threads: int | None

    def needed(self, works: list[bytes], first: int) -> list[bytes]:
        """`works`, numbered from `first`, with the others left empty."""
        places = _hits(np.frombuffer(b"".join(works), np.uint8), self.text, self.threads)[0]
        ends = np.cumsum([*map(len, works)]) // SKETCH_BYTES
        kept = {*(first + ends.searchsorted(places, "right")).tolist(), *self.numbers}
        return [it if number in kept else b"" for number, it in enumerate(works, first)]


def _decrypted(store: Store, vault: Vault, known: int) -> Iterator[tuple[int, list[bytes]]]:
    """The sketches of the works after `known`, a few megabytes at a time, from a first number."""
    query = "SELECT sealed FROM sketches WHERE number > ? ORDER BY number"
    first, works, size = known + 1, list[bytes](), 0
    for number, (sealed,) in enumerate(store.sql.execute(query, (known,)), first):
        works.append(vault.open(sketches_name(number), sealed))
        if (size := size + len(sealed)) > _BYTES_AT_ONCE:
            yield first, works
            first, works, size = number + 1, [], 0
    yield first, works


class Index:
    def __init__(self, only: Only | None = None) -> None:
        self._only, self._bytes = only, np.empty(0, np.uint8)
        self._starts = np.zeros(1, np.int64)
        """The first sketch of each work, and then the end."""

    def __len__(self) -> int:
        return len(self._starts) - 1

    def catch_up(self, store: Store, vault: Vault, size: int) -> None:
        """Decrypts the works that were registered since the last call."""
        if size <= len(self):
            return
        used, known = int(self._starts[-1]) * SKETCH_BYTES, len(self)
        if self._only is None:
            query = "SELECT total(length(sealed)) FROM sketches WHERE number > ?"
            self._reserve(used, int(store.value(query, known)))
        ends = [self._starts]
        for first, works in _decrypted(store, vault, known):
            kept = self._only.needed(works, first) if self._only else works
            ends.append((used + np.cumsum([*map(len, kept)], dtype=np.int64)) // SKETCH_BYTES)
            self._reserve(used, len(joined := b"".join(kept)))
            self._bytes.data[used : (used := used + len(joined))] = joined
        if sum(map(len, ends)) != size + 1:
            raise Error(f"{store.path} is damaged: a fingerprint is missing")
        self._starts = np.concatenate(ends)

    def _reserve(self, used: int, more: int) -> None:
        if used + more > len(self._bytes):
            # Pages that are never written take no memory, so room to grow is free.
            grown = np.empty(2 * (used + more), np.uint8)
            grown[:used] = self._bytes[:used]
            self._bytes = grown

    def sketches(self, number: int) -> bytes:
        start, end = self._starts[number - 1 : number + 1] * SKETCH_BYTES
        return self._bytes[start:end].tobytes()

    def near(self, text: Fingerprint, threads: int | None) -> Near:
        stored = self._bytes[: self._starts[-1] * SKETCH_BYTES]
        places, units, distances = _hits(stored, text, threads)
        numbers = self._starts.searchsorted(places, "right")
        works, firsts, shared = np.unique(numbers, return_index=True, return_counts=True)
        is_whole = shared >= _WHOLE * (self._starts[works] - self._starts[works - 1])

        @cache
        def rest(number: int) -> bytes:
            at = works.searchsorted(number)
            own = places[firsts[at] :][: shared[at]] - self._starts[number - 1]
            sketches = np.frombuffer(self.sketches(number), np.uint8).reshape(-1, SKETCH_BYTES)
            return np.delete(sketches, own, 0).tobytes()

        @cache
        def are_editions(a: int, b: int) -> bool:
            pairs = _core.align(rest(a), rest(b), b"", b"")[2]
            return 2 * SKETCH_BYTES * len(pairs) >= min(len(rest(a)), len(rest(b)))

        def is_common(unit: int) -> bool:
            different: list[int] = []
            for number in np.unique(numbers[is_held & (units == unit)])[:_HOLDERS_TRIED].tolist():
                different += [number] * (not any(are_editions(it, number) for it in different))
                if len(different) == _COMMON_IN:
                    return True
            return False

        is_held = (distances <= SAME_SENTENCE) & ~is_whole[works.searchsorted(numbers)]
        frequent: list[int] = np.flatnonzero(np.bincount(units[is_held]) >= _COMMON_IN).tolist()
        common = [*filter(is_common, frequent)]
        if len(common) >= _WHOLE * len(text):
            common = []
        others = np.setdiff1d(numbers[~np.isin(units, common)], works[is_whole])
        return Near(works[is_whole].tolist(), others.tolist(), common)

    def scoring(self, sketches: bytes, numbers: list[int], least: float) -> Iterator[int]:
        """Those of the works that reach the score `least`."""
        return (
            it for it in numbers if _core.align(sketches, self.sketches(it), b"", b"")[0] >= least
        )


def without(text: Fingerprint, units: list[int]) -> Fingerprint:
    if not units:
        return text
    is_kept = ~np.isin(np.arange(len(text)), units)
    sketches = np.frombuffer(text.sketches, np.uint8).reshape(-1, SKETCH_BYTES)[is_kept]
    rows, columns = np.tril_indices(int((2 * len(text.matrix)) ** 0.5) + 1, -1)
    matrix = np.frombuffer(text.matrix, np.uint8)[is_kept[rows] & is_kept[columns]]
    return replace(text, sketches=sketches.tobytes(), matrix=matrix.tobytes(), sentences=())
