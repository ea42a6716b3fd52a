"""Turns names, folders, globs and URLs into a list of files."""

import glob
import hashlib
import os
import stat
from collections.abc import Container, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from wmrs import Error
from wmrs._formats import COLUMNAR, FORMATS, format_of
from wmrs.scan import _remote

STDIN = "-"


class InputFile(NamedTuple):
    name: str
    """As rows show it: with no credentials."""
    path: str
    format: str
    size: int | None
    """None for a pipe, which can only be read once."""
    modified: int = 0
    filesystem: Any = None
    """A `pyarrow.fs.FileSystem`, unless the file is local."""

    def open(self, offset: int = 0) -> Any:
        if self.filesystem is not None:
            return _remote.RemoteFile(self.filesystem, self.path, self.name, self.size or 0, offset)
        # Unbuffered, since a thread that waits inside a buffered stdin would block the exit.
        is_stdin = self.path == STDIN
        return open(0 if is_stdin else self.path, "rb", buffering=0, closefd=not is_stdin)


class Listing(NamedTuple):
    files: list[InputFile]
    skipped: list[str]
    """Files in folders whose names show no known format."""

    def fingerprint(self) -> str:
        facts = "".join(f"{file.name}\0{file.size}\0{file.modified}\0" for file in self.files)
        return hashlib.sha256(facts.encode(errors="backslashreplace")).hexdigest()


_Found = tuple[str, str, int | None, int, Any]
"""The fields of an `InputFile` but its format."""


def _local(path: str, status: os.stat_result) -> _Found:
    if not stat.S_ISREG(status.st_mode):
        return path, path, None, 0, None
    return path, path, status.st_size, status.st_mtime_ns, None


def _walk(folder: str, own: Container[str], above: frozenset[str], found: list[_Found]) -> None:
    if (real := os.path.realpath(folder)) in above:
        return
    with os.scandir(folder) as entries:
        ordered = sorted(entries, key=attrgetter("name"))
    real_folder = real.rstrip(os.sep) + os.sep
    for entry in ordered:
        if entry.name[0] == "." or real_folder + entry.name in own:
            continue
        if entry.is_file():
            found.append(_local(entry.path, entry.stat()))
        elif entry.is_dir():
            _walk(entry.path, own, above | {real}, found)
        elif entry.is_symlink():
            # Reading it fails, which gives the row that a missing file deserves.
            found.append((entry.path, entry.path, 0, 0, None))


def _expand(given: str, own: Sequence[str], even_if_named: bool) -> tuple[Sequence[_Found], bool]:
    """The files, and whether `given` names one itself and is no folder or pattern."""
    if given == STDIN:
        return [("stdin", STDIN, None, 0, None)], True
    if "://" in given:
        return _remote.expand(given)
    paths = [given] if Path(given).exists() else sorted(glob.glob(given, recursive=True))  # noqa: PTH207
    if not paths:
        raise Error(f"{given}: no such file or folder")
    found: list[_Found] = []
    for path in map(os.path.normpath, paths):
        is_own = any(Path(path).resolve().is_relative_to(output) for output in own)
        if is_own and (even_if_named or paths != [given]):
            continue
        if Path(path).is_dir():
            _walk(path, own, frozenset(), found)
        else:
            found.append(_local(path, Path(path).stat()))
    return found, paths == [given] and not Path(given).is_dir()


def list_inputs(
    inputs: Sequence[str], format: str | None, own: Sequence[str], even_if_named: bool
) -> Listing:
    """Every file once, in a fixed order, without the scan's `own` outputs."""
    if format not in (None, *FORMATS):
        raise Error(f"the format must be one of {', '.join(FORMATS)}")
    files: dict[str, InputFile] = {}
    skipped = []
    for given in inputs:
        found, is_named = _expand(given, own, even_if_named)
        for name, path, size, modified, filesystem in found:
            kind = format or format_of(name) or ("jsonl" if size is None else None)
            if size is None and kind in COLUMNAR:
                raise Error(f"{name}: a pipe cannot be read as {kind}; save it as a file")
            if kind is not None:
                place = name if len(inputs) == 1 or filesystem else os.path.abspath(name)  # noqa: PTH100
                files.setdefault(place, InputFile(name, path, kind, size, modified, filesystem))
            elif is_named:
                raise Error(f"{name}: its name shows no known format; give one with --format")
            else:
                skipped.append(name)
    return Listing(list(files.values()), skipped)
