"""A value that follows its files. It has no thread of its own, so it works in any host."""

import asyncio
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

from wmrs import Error
from wmrs.service._telemetry import log

T = TypeVar("T")
_SECONDS_BETWEEN_LOOKS = 0.5


class Watched(Generic[T]):
    """`failed` stands in while the files cannot be loaded; by default the last good value does."""

    def __init__(
        self,
        name: str,
        files: Callable[[], Iterable[Path]],
        load: Callable[[], T],
        failed: T | None = None,
    ) -> None:
        self._name, self._files, self._load, self._failed = name, files, load, failed
        self._stamps, self._next_look = self._look(), 0.0
        self._reloading: asyncio.Future[None] | None = None
        self.value = load()
        self.is_stale = False

    def _look(self) -> object:
        try:
            stats = [(path, path.stat()) for path in self._files()]
        except OSError:
            return None
        return [(path, it.st_ino, it.st_size, it.st_ctime_ns, it.st_mtime_ns) for path, it in stats]

    async def current(self) -> T:
        """A request that comes during a reload waits for it, so none gets a withdrawn value."""
        if self._reloading is None and (now := time.monotonic()) >= self._next_look:
            self._next_look = now + _SECONDS_BETWEEN_LOOKS
            if (stamps := self._look()) != self._stamps:
                self._stamps = stamps
                self._reloading = asyncio.ensure_future(asyncio.to_thread(self._reload))
                self._reloading.add_done_callback(lambda _: setattr(self, "_reloading", None))
        if self._reloading is not None:
            await asyncio.shield(self._reloading)
        return self.value

    def _reload(self) -> None:
        try:
            self.value, self.is_stale = self._load(), False
        except (Error, OSError) as error:
            self.value, self.is_stale = self.value if self._failed is None else self._failed, True
            log.error("cannot reload the %s: %s", self._name, error)
        else:
            log.info("reloaded the %s", self._name)
