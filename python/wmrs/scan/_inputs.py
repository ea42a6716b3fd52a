"""Turns names, folders, globs and URLs into a list of files."""

import glob
import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wmrs import Error
from wmrs.scan import _remote

FORMATS = {
    "jsonl": ("jsonl", "ndjson", "json"),
    "csv": ("csv",),
    "tsv": ("tsv", "tab"),
    "wet": ("wet",),
    "text": ("txt", "text", "md", "rst"),
    "parquet": ("parquet", "pq"),
    "arrow": ("arrow", "arrows", "feather", "ipc"),
}
COLUMNAR = ("parquet", "arrow")
_BY_EXTENSION = {extension: name for name, all in FORMATS.items() for extension in all}
_CODECS = {"gz": "gzip", "gzip": "gzip", "zst": "zstd", "zstd": "zstd"}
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


def codec_of(name: str) -> str | None:
    return _CODECS.get(name.rpartition(".")[2].lower())


def format_of(name: str) -> str | None:
    stem, dot, extension = name.rpartition(".")
    if extension.lower() in _CODECS:
        _, dot, extension = stem.rpartition(".")
    return _BY_EXTENSION.get(extension.lower()) if dot else None


class Listing(NamedTuple):
    files: list[InputFile]
    skipped: list[str]
    """Files in folders whose names show no known format."""

    def fingerprint(self) -> str:
        facts = "".join(f"{file.name}\0{file.size}\0{file.modified}\0" for file in self.files)
        return hashlib.sha256(facts.encode(errors="backslashreplace")).hexdigest()


_Found = tuple[str, str, int | None, int, Any]


def _local(path: str, status: os.stat_result) -> _Found:
    if not stat.S_ISREG(status.st_mode):
        return path, path, None, 0, None
    return path, path, status.st_size, status.st_mtime_ns, None


def _walk(folder: str, is_own: Callable[[str], bool], above: frozenset[str]) -> Iterator[_Found]:
    if (real := os.path.realpath(folder)) in above:
        return
    with os.scandir(folder) as entries:
        ordered = sorted(entries, key=lambda entry: entry.name)
    for entry in ordered:
        if entry.name.startswith(".") or is_own(entry.path):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, is_own, above | {real})
        elif entry.is_file():
            yield _local(entry.path, entry.stat())
        elif entry.is_symlink():
            # Reading it fails, which gives the row that a missing file deserves.
            yield entry.path, entry.path, 0, 0, None


def _expand(given: str, is_own: Callable[[str], bool]) -> Iterator[tuple[bool, _Found]]:
    """Each file, with whether it was named itself and not found in a folder."""
    if given == STDIN:
        yield True, ("stdin", STDIN, None, 0, None)
    elif "://" in given:
        yield from _remote.expand(given)
    else:
        paths = [given] if Path(given).exists() else sorted(glob.glob(given, recursive=True))  # noqa: PTH207
        if not paths:
            raise Error(f"{given}: no such file or folder")
        for path in (path for path in paths if not is_own(path)):
            if Path(path).is_dir():
                yield from ((False, found) for found in _walk(path, is_own, frozenset()))
            else:
                yield path == given, _local(path, Path(path).stat())


def list_inputs(
    inputs: Iterable[str], format: str | None, is_own: Callable[[str], bool]
) -> Listing:
    """Every file once, in a fixed order. `is_own` knows the scan's outputs, which are left out."""
    if format not in (None, *FORMATS):
        raise Error(f"the format must be one of {', '.join(FORMATS)}")
    files: dict[str, InputFile] = {}
    skipped = []
    for given in inputs:
        for is_named, (name, path, size, modified, filesystem) in _expand(given, is_own):
            found = format or format_of(name) or ("jsonl" if size is None else None)
            if found in COLUMNAR and size is None:
                raise Error(f"{name}: a pipe cannot be read as {found}; save it as a file")
            if found is not None:
                file = InputFile(name, path, found, size, modified, filesystem)
                files.setdefault(os.path.normpath(name), file)
            elif is_named:
                raise Error(f"{name}: its name shows no known format; give one with --format")
            else:
                skipped.append(name)
    if not files:
        hint = f"; to read files such as {skipped[0]}, give their --format" if skipped else ""
        raise Error(f"there is no file to scan{hint}")
    return Listing(list(files.values()), skipped)
