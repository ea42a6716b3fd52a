"""Sets and lists of 64-bit hashes, in bounded memory: past it, they go to the disk."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wmrs._files import writing
from wmrs.scan._journal import Journal

Hashes = NDArray[np.uint64]
_BITS = 4
_PARTS = 1 << _BITS
# Joining, sorting and thinning hold about this many copies at once.
_COPIES = 3
_LIST_BLOCK = 1 << 20


def _unique(arrays: Sequence[Hashes]) -> Hashes:
    values = np.concatenate([np.empty(0, np.uint64), *arrays])
    values.sort()
    is_new = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    return np.asarray(values[is_new])


def _partitions(ordered: Hashes, used_bits: int) -> list[Hashes]:
    """Cuts sorted hashes that share their first `used_bits` by the next ones."""
    shift = 64 - used_bits - _BITS
    shared = int(ordered[0]) >> shift >> _BITS << _BITS if len(ordered) else 0
    edges = np.array([(shared | part) << shift for part in range(1, _PARTS)], np.uint64)
    return np.split(ordered, ordered.searchsorted(edges))


def _distinct(paths: Sequence[Path], capacity: int, used_bits: int) -> Iterator[Hashes]:
    if sum(path.stat().st_size for path in paths) <= 8 * capacity or used_bits == 64:
        yield _unique([np.fromfile(path, "<u8") for path in paths])
        return
    with writing(paths[0].parent), tempfile.TemporaryDirectory(dir=paths[0].parent) as folder:
        parts = [Path(folder, str(part)) for part in range(_PARTS)]
        for path in paths:
            for start in range(0, path.stat().st_size, 8 * capacity):
                block = _unique([np.fromfile(path, "<u8", capacity, offset=start)])
                for part, values in zip(parts, _partitions(block, used_bits), strict=True):
                    with part.open("ab") as file:
                        file.write(values.astype("<u8", copy=False).data)
        for part in parts:
            yield from _distinct([part], capacity, used_bits + _BITS)


def stored_hashes(folders: Sequence[Path], memory_bytes: int) -> Iterator[Hashes]:
    """Each hash that any of the sets in `folders` has written, once, in rising order."""
    for part in range(_PARTS):
        if paths := [path for folder in folders if (path := folder / str(part)).exists()]:
            yield from _distinct(paths, memory_bytes // 8 // _COPIES, _BITS)


class DistinctSet:
    def __init__(self, journal: Journal, folder: Path, memory_bytes: int) -> None:
        self._journal, self._folder, self._memory_bytes = journal, folder, memory_bytes
        self._paths = [folder / str(part) for part in range(_PARTS)]
        self._held: list[Hashes] = []
        self._held_bytes = 0

    def add(self, hashes: Hashes) -> None:
        self._held.append(hashes)
        self._held_bytes += hashes.nbytes
        if _COPIES * self._held_bytes > self._memory_bytes:
            self.spill()

    def spill(self) -> None:
        if self._held_bytes:
            for path, values in zip(self._paths, _partitions(_unique(self._held), 0), strict=True):
                self._journal.append(path, values.astype("<u8", copy=False).data)
        self._held, self._held_bytes = [], 0

    def __iter__(self) -> Iterator[Hashes]:
        """Every hash once, in rising order, a block at a time."""
        if self._paths[0] not in self._journal:
            yield _unique(self._held)
        else:
            self.spill()
            yield from stored_hashes([self._folder], self._memory_bytes)


def listed_hashes(folders: Sequence[Path]) -> Iterator[Hashes]:
    """All that the lists in `folders` have written."""
    for path in filter(Path.exists, (folder / "all" for folder in folders)):
        for start in range(0, path.stat().st_size, 8 * _LIST_BLOCK):
            yield np.fromfile(path, "<u8", _LIST_BLOCK, offset=start)


class HashList:
    """As a `DistinctSet`, but every repeat counts."""

    def __init__(self, journal: Journal, folder: Path, _memory_bytes: int) -> None:
        self._journal, self._folder = journal, folder

    def add(self, hashes: Hashes) -> None:
        if len(hashes):
            self._journal.append(self._folder / "all", hashes.astype("<u8", copy=False).data)

    def spill(self) -> None:
        """It holds nothing back."""

    def __iter__(self) -> Iterator[Hashes]:
        return listed_hashes([self._folder] if self._folder / "all" in self._journal else [])


def is_list(settings: dict[str, Any], name: str) -> bool:
    """Whether a scan's hashes of this name are the sites of a lexical key."""
    kind, _, number = name.partition("-")
    return kind == "units" and "lexical" in settings["keys"][int(number)]
