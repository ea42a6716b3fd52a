"""Counts in which identical documents count once.

Each document becomes a 64-bit entry: 48 bits of its content hash above 16 bits of its result.
Copies give equal entries, so a set of entries holds each document once, and the histogram of
their low bits is all that the totals need.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wmrs import _core
from wmrs.scan._distinct import Hashes
from wmrs.scan._scorer import ERROR

BINS_PER_DECADE = 100
BINS = 2048
"""Bin b holds the p-values at or below 10^(-b/100) that no later bin holds."""
LENGTH_EDGES = (32, 64, 128, 256, 512, 1024, 4096)
"""In scored tokens."""
DOCUMENT_SHAPE = (4, len(LENGTH_EDGES) + 1, BINS)
"""Status, length and p-value."""
DECADES = 16
DECOY_SHAPE = (17, 2, DECADES)
"""Decoy key, whether it flags, and whole decades of p. The last "key" counts the sample."""


def _entries(content: Hashes, cells: tuple[Any, ...], shape: tuple[int, ...]) -> Hashes:
    # The low bits of the hash chose the decoys' sample, so only the high ones are uniform.
    cell: Hashes = np.ravel_multi_index(cells, shape, "clip").astype(np.uint64)
    return content >> np.uint64(16) << np.uint64(16) | cell


def document_entries(scanned: "_core._Scanned", status: NDArray[np.uint8]) -> Hashes:
    _, _, log10_p, _, scored, _ = scanned["verdicts"]
    length = np.searchsorted(LENGTH_EDGES, scored, "right")
    cells = status, length, (-BINS_PER_DECADE * log10_p).astype(np.int64)
    return _entries(scanned["content"], cells, DOCUMENT_SHAPE).compress(status != ERROR)


def decoy_entries(scanned: "_core._Scanned", fpr: float) -> Hashes:
    sampled, decades = scanned["sampled"], -scanned["decoy_log10_p"]
    flags = decades >= -np.log10(fpr)
    document, decoy = hits = np.nonzero(flags | (decades >= 2))
    cells = decoy, flags[hits].astype(np.int64), decades[hits].astype(np.int64)
    counters = np.full(len(sampled), DECOY_SHAPE[0] - 1), 0, 0
    return np.append(
        _entries(sampled[document], cells, DECOY_SHAPE), _entries(sampled, counters, DECOY_SHAPE)
    )


def histogram(blocks: Iterable[Hashes], shape: tuple[int, ...]) -> NDArray[np.int64]:
    counts = np.zeros(1 << 16, np.int64)
    for block in blocks:
        counts += np.bincount(block.astype(np.uint16), minlength=1 << 16)
    return counts[: np.prod(shape)].reshape(shape)
