"""Files that only grow. A checkpoint is their sizes, and resuming cuts them back to those."""

import os
import sys
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from wmrs import Error
from wmrs._files import writing

STDOUT = Path("-")
_HEAD_BYTES = 256


def is_stream(path: Path) -> bool:
    """Whether `path` is stdout, a pipe or a device, which cannot be cut back."""
    return path == STDOUT or (path.exists() and not path.is_file() and not path.is_dir())


def _head(data: bytes) -> list[int]:
    return [len(data), zlib.crc32(data)]


def was_replaced(path: Path, head: list[int]) -> bool:
    """Whether a file that started as `head` says now holds something else."""
    with path.open("rb") as file:
        return (start := file.read(head[0])) != b"" and _head(start) != head


class Journal:
    def __init__(
        self, sizes: dict[str, int], heads: dict[str, list[int]], modes: dict[str, int]
    ) -> None:
        """`modes` are those of the private files that the outputs replace."""
        self.modes = modes
        self.heads = {name: head for name, head in heads.items() if name in sizes}
        self._sizes = dict(sizes)
        self._open: dict[Path, IO[bytes]] = {}
        self._obsolete: list[Path] = []
        for name, size in sizes.items():
            if not Path(name).is_file() or Path(name).stat().st_size < size:
                raise Error(
                    f"{name} has lost data since the scan stopped; delete the output to restart"
                )
        for name, size in sizes.items():
            os.truncate(name, size)

    def __contains__(self, path: Path) -> bool:
        return str(path) in self._sizes

    def mode(self, path: Path) -> int:
        return self.modes.get(str(path), 0o666) & 0o666

    def append(self, path: Path, data: Any) -> None:
        """A file that the journal does not know starts empty: what it holds was never committed."""
        with writing(path):
            if path not in self._open:
                self._open[path] = self._start(path)
            self._open[path].write(data)
            self._open[path].flush()
        if str(path) in self._sizes:
            if self._sizes[str(path)] == 0 and isinstance(data, bytes) and data:
                self.heads[str(path)] = _head(data[:_HEAD_BYTES])
            self._sizes[str(path)] += memoryview(data).nbytes

    def _start(self, path: Path) -> IO[bytes]:
        if is_stream(path):
            return open(
                sys.stdout.fileno() if path == STDOUT else path, "wb", closefd=path != STDOUT
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        how = "ab" if path in self else "wb"
        self._sizes.setdefault(str(path), 0)
        return open(path, how, opener=partial(os.open, mode=self.mode(path)))

    def finish(self, path: Path, *, discard: bool = False) -> None:
        """Stops tracking a whole file. One to discard is kept until the next checkpoint."""
        if file := self._open.pop(path, None):
            with writing(path):
                file.close()
        self._sizes.pop(str(path), None)
        self.heads.pop(str(path), None)
        self._obsolete += [path] * discard

    def sync(self) -> dict[str, int]:
        """Puts all that was appended on the disk, and returns the sizes to commit."""
        for path, file in self._open.items():
            if path in self:
                with writing(path):
                    os.fsync(file.fileno())
                    if path.stat().st_size != self._sizes[str(path)]:
                        raise Error(f"{path} was changed by another program during the scan")
        return dict(self._sizes)

    def committed(self) -> None:
        while self._obsolete:
            self._obsolete.pop().unlink(missing_ok=True)

    def close(self) -> None:
        # Every write was flushed or has already been reported.
        for file in self._open.values():
            with suppress(OSError):
                file.close()
