"""Keeps small work from waiting behind large work, and sheds what would wait long."""

import asyncio
import os
from bisect import bisect_left
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from wmrs.service._limits import overloaded

T = TypeVar("T")
# Effort is counted in bytes of text under a `greenlist` key, which take about 4 ns each.
AT_ONCE = 64 << 10
"""Up to this much, handing work to a thread would add more than the work itself takes."""


class _Lane:
    def __init__(self, threads: int, waiting: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "wmrs")
        self._room, self.busy = threads + waiting, 0

    async def run(self, work: Callable[[], T]) -> T:
        if self.busy >= self._room:
            raise overloaded()
        self.busy += 1
        future = asyncio.wrap_future(self._threads.submit(work))
        future.add_done_callback(self._leave)
        # A thread cannot be stopped, so a request that is given up keeps its place until it ends.
        return await asyncio.shield(future)

    def _leave(self, future: "asyncio.Future[T]") -> None:
        self.busy -= 1
        # Otherwise asyncio would log the failure of a request that nobody waits for.
        _ = future.cancelled() or future.exception()


class Lanes:
    """For small, large and huge work. Nothing waits behind work of a larger class."""

    def __init__(self, most_small_effort: int, waiting: int, threads: int | None = None) -> None:
        self._bounds = most_small_effort, 32 * most_small_effort
        self._threads = threads or os.cpu_count() or 1
        small = _Lane(self._threads, waiting)
        self._lanes = small, _Lane(1, waiting // 8), _Lane(1, waiting // 8)

    async def run(self, effort: int, work: Callable[[], T]) -> T:
        return await self._lanes[bisect_left(self._bounds, effort)].run(work)

    def busy(self) -> int:
        return sum(it.busy for it in self._lanes)

    def share(self) -> int:
        """The threads that one request should take. More would only contend with the others'."""
        return max(self._threads // max(self.busy(), 1), 1)
