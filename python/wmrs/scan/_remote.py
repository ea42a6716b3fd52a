"""Object stores, through pyarrow's file systems."""

import io
import os
import re
from fnmatch import fnmatchcase
from typing import Any

from wmrs import Error

_FIRST_READ = 64 << 10
_LARGEST_READ = 16 << 20


class Unreachable(Error):
    """A store did not deliver. The data may be sound, so the scan stops and can be resumed."""


def expand(url: str) -> tuple[list[tuple[str, str, int, int, Any]], bool]:
    """The objects at a URL, under it, or matching its `*`, and whether the URL is that of one."""
    from pyarrow import ArrowException, fs

    scheme, _, rest = url.partition("://")
    location, mark, options = rest.partition("?")
    # What stands before an @ may be a password, and the options may hold a signature.
    shown = f"{scheme}://{re.sub('^[^/]*@', '', location)}"
    fixed, star, _ = location.partition("*")
    folder = fixed.rpartition("/")[0] if star else location
    try:
        filesystem, path = fs.FileSystem.from_uri(f"{scheme}://{folder}{mark}{options}")
        found = [filesystem.get_file_info(path)]
        if is_folder := found[0].type == fs.FileType.Directory:
            found = filesystem.get_file_info(fs.FileSelector(path, recursive=True))
    except (OSError, ArrowException) as error:
        cause = "it is not a valid URL of a store" if isinstance(error, ValueError) else error
        raise Unreachable(f"{shown}: {cause}") from None
    pattern = path + location[len(folder) :]
    found = [
        info for info in found if info.is_file and (not star or fnmatchcase(info.path, pattern))
    ]
    if not found:
        raise Error(f"{shown}: no such object or folder")
    objects = [
        (f"{scheme}://{info.path}", info.path, info.size, info.mtime_ns or 0, filesystem)
        for info in sorted(found, key=lambda info: info.path)
        if not (is_folder and "/." in info.path[len(path) :])
    ]
    return objects, not is_folder


class RemoteFile(io.RawIOBase):
    """Reads in growing blocks, and never lets a short answer pass for the end of the file."""

    def __init__(self, filesystem: Any, path: str, name: str, size: int, offset: int) -> None:
        self._filesystem, self._path = filesystem, path
        self._file: Any = None
        self._name, self._size, self._offset = name, size, offset
        self._block, self._block_start = bytearray(), 0
        self.failure: Unreachable | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._size)[whence]
        return self._offset

    def read(self, size: int = -1) -> bytes:
        left = max(self._size - self._offset, 0)
        size = left if size < 0 else min(size, left)
        at = self._offset - self._block_start
        if size and not 0 <= at <= len(self._block) - size:
            is_sequential = 0 <= at <= len(self._block)
            ahead = min(4 * len(self._block), _LARGEST_READ) if is_sequential else 0
            self._block = self._fetch(min(max(size, ahead, _FIRST_READ), left))
            self._block_start, at = self._offset, 0
        self._offset += size
        return bytes(memoryview(self._block)[at : at + size])

    def _fetch(self, size: int) -> bytearray:
        # pyarrow can report a whole read when the answer's body was short. The end of the
        # buffer is then left as it was, and a random mark there shows that.
        mark = os.urandom(16)[: size if size >= 8 else 0]
        block = bytearray(size)
        block[size - len(mark) :] = mark
        try:
            self._file = self._file or self._filesystem.open_input_file(self._path)
            self._file.seek(self._offset)
            is_short = self._file.readinto(block) < size or (mark and block.endswith(mark))
            if is_short or self._file.size() != self._size:
                raise OSError("the connection was cut, or the object has changed")
        except OSError as error:
            self.failure = Unreachable(f"{self._name}: {error}")
            raise self.failure from None
        return block
