"""The original's WinMax: the highest z of any window of the given sizes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wmrs import Error


class Window(NamedTuple):
    z: float
    size: int
    green: int
    tried: int
    running_z: NDArray[np.float64]
    """The best z of any window that ends at or before each position."""


def z_scores(
    green: NDArray[np.int64], size: NDArray[np.int64] | int, gamma: float
) -> NDArray[np.float64]:
    return np.asarray((green - gamma * size) / np.sqrt(size * gamma * (1 - gamma)))


def best_window(green: NDArray[np.int64], gamma: float, window_size: str, stride: int) -> Window:
    """`window_size` is "max" or sizes joined by commas; the first listed size wins a tie."""
    try:
        listed = map(int, filter(None, str(window_size).split(",")))
        sizes = range(1, len(green)) if window_size == "max" else list(listed)
    except ValueError:
        raise Error('`window_size` is "max", or sizes such as "20,40"') from None
    if stride < 1:
        raise Error("`window_stride` must be at least 1")
    totals = np.append(0, green.cumsum())
    ending_here = np.zeros(len(green))
    best, tried = None, 0
    for size in (size for size in sizes if 0 < size <= len(green)):
        counts = (totals[size:] - totals[:-size])[::stride]
        z = z_scores(counts, size, gamma)
        ends = ending_here[size - 1 :: stride]
        np.maximum(ends, z, out=ends)
        tried += len(z)
        if best is None or z.max() > best[0]:
            best = float(z.max()), size, int(counts.max())
    if best is None:
        raise Error(f"no window of size {window_size} fits {len(green)} scored tokens")
    return Window(*best, tried, np.maximum.accumulate(ending_here))
