"""Filtered copies of the corpus, with its records unchanged."""

import gzip
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wmrs import Error
from wmrs._formats import codec_of, format_of
from wmrs.scan import _tables
from wmrs.scan._chunks import Chunk, Excerpt
from wmrs.scan._inputs import STDIN, InputFile
from wmrs.scan._journal import Journal, is_stream
from wmrs.scan._scorer import ERROR, NOT_DETECTED, TOO_SHORT, WATERMARKED
from wmrs.scan._splits import Split

_STATUSES = {"keep": (NOT_DETECTED, TOO_SHORT), "drop": (WATERMARKED,), "unreadable": (ERROR,)}


def compressed(data: bytes, path: Path) -> bytes:
    """One gzip member or zstd frame, if the name asks for it. Those can be joined end to end."""
    match codec_of(path.name):
        case "gzip":
            return gzip.compress(data, 4, mtime=0)
        case "zstd":
            return bytes(pa.compress(data, "zstd"))
    return data


class Addition(NamedTuple):
    target: Path
    shape: str
    """All additions to one file must have the same."""
    header: bytes
    data: bytes
    table_kind: str | None = None


def _location(file: InputFile) -> str:
    if file.path == STDIN:
        return str(Path(f"stdin.{file.format}").absolute())
    return "/" + file.path if file.filesystem else os.path.abspath(file.path)  # noqa: PTH100


class CopyPlan(NamedTuple):
    """One file, or a folder that mirrors the inputs below their common folder."""

    name: str
    path: Path
    root: str | None
    """That common folder, if the copy is a mirror."""
    tag: str = ""
    """Keeps apart the mirrors of shards that share input files."""

    @classmethod
    def of(cls, name: str, path: Path, files: Sequence[InputFile], tag: str) -> "CopyPlan":
        format = None if path.is_dir() else format_of(path.name)
        if format is None and not is_stream(path):
            root = os.path.commonpath(
                {_location(file).rpartition(os.sep)[0] or os.sep for file in files}
            )
            return cls(name, path, root, tag)
        for file in files:
            if file.format == "text" or file.format != (format or files[0].format):
                raise Error(
                    f"{path} cannot hold the records of {file.name}; give a folder to --{name}"
                )
        return cls(name, path, None)

    def target(self, file: InputFile) -> Path:
        if self.root is None:
            return self.path
        path = self.path / _location(file)[len(self.root) :].lstrip(os.sep)
        return path.with_name(self.tag + path.name) if self.tag and file.format != "text" else path

    def additions(self, chunk: Chunk, split: Split, status: NDArray[np.uint8]) -> list[Addition]:
        files = {part.number: part.file for part in split}
        excerpts = chunk.excerpts(np.isin(status, _STATUSES[self.name]))
        additions = []
        for piece, excerpt in zip(chunk.pieces, excerpts, strict=False):
            file = files[piece.number]
            is_empty = not len(excerpt.records) or (piece.is_damaged and not any(excerpt.records))
            # A file with nothing chosen still gets a copy, with its header, unless it is one text.
            if not (
                is_empty
                and (piece.is_damaged or self.name == "unreadable" or file.format == "text")
            ):
                additions.append(addition_of(excerpt, file, self.target(file)))
        return additions


def addition_of(excerpt: Excerpt, file: InputFile, target: Path) -> Addition:
    header, records = excerpt
    if isinstance(records, pa.RecordBatch):
        shape = str(records.schema.remove_metadata())
        return Addition(target, shape, b"", _tables.staged(records), header.decode())
    if file.format != "text":
        # A file's last line may lack its end, and another file's first line may follow it.
        header, *records = (
            line + b"\n" * (line[-1:] not in b"\r\n") for line in (header, *records)
        )
    # Readers of WET files expect each record in a gzip member of its own.
    members = records if file.format == "wet" else [b"".join(records)]
    data = b"".join(compressed(member, target) for member in members if member)
    return Addition(target, repr(header.strip()), compressed(header, target), data)


class Copy:
    """Writes a plan's additions in order. `state` is its part of the checkpoint."""

    def __init__(
        self, plan: CopyPlan, journal: Journal, stages: Path, state: dict[str, Any]
    ) -> None:
        self._plan, self._journal, self._stages, self.state = plan, journal, stages, state

    def _appended_to(self) -> Path:
        if self.state["table_kind"] is None:
            return Path(self.state["target"])
        name = hashlib.sha256(os.fsencode(self.state["target"])).hexdigest()
        return self._stages / f"{name}.arrows"

    def write(self, addition: Addition) -> None:
        target, shape, header, data, table_kind = addition
        if self.state.get("target") != str(target):
            self.finish()
            self.state.update(target=str(target), shape=shape, table_kind=table_kind)
            data = header + data
        elif shape != self.state["shape"]:
            raise Error(
                f"the inputs' columns differ, so {target} cannot hold them all; give a folder"
            )
        self._journal.append(self._appended_to(), data)

    def finish(self) -> None:
        if not self.state:
            return
        path, kind = self._appended_to(), self.state["table_kind"]
        if kind is not None:
            target = Path(self.state["target"])
            _tables.write_staged(target, kind, path, self._journal.mode(target))
        self._journal.finish(path, discard=kind is not None)
        self.state.clear()
