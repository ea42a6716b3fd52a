"""Cuts the input into parts that can be read at the same time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from wmrs import _core
from wmrs._formats import COLUMNAR
from wmrs.scan import _columnar
from wmrs.scan._inputs import InputFile

SPLIT_BYTES = 16 << 20
_PACK_BYTES = 2 << 20
_PACK_FILES = 2048


class Part(NamedTuple):
    """A stretch of one file: bytes of its text, or rows if it is Parquet or Arrow."""

    number: int
    """The file's place in the scan."""
    file: InputFile
    start: int = 0
    stop: int | None = None


Split = list[Part]
"""Part of a large file, or several small ones."""


def _cuts(file: InputFile) -> Sequence[int]:
    """The places at which a large file can be entered without reading up to them."""
    # A file that cannot be opened stays whole, and reading it then reports why.
    with suppress(OSError):
        if file.format == "parquet":
            return _columnar.row_group_cuts(file, SPLIT_BYTES)
        if file.format == "jsonl" and file.size:
            with file.open() as opened:
                if _core.is_plain(opened.read(4)):
                    return range(SPLIT_BYTES, file.size, SPLIT_BYTES)
    return []


def plan(files: Sequence[InputFile], first: int, offset: int) -> Iterator[Split]:
    """The splits from `offset` in file number `first` on."""
    pack: Split = []
    packed = 0
    for number in range(first, len(files)):
        file, start = files[number], offset if number == first else 0
        is_small = file.size is not None and file.size < _PACK_BYTES and file.format not in COLUMNAR
        if pack and (not is_small or packed >= _PACK_BYTES or len(pack) == _PACK_FILES):
            yield pack
            pack, packed = [], 0
        if is_small:
            pack.append(Part(number, file, start))
            packed += file.size or 0
        else:
            cuts = [cut for cut in _cuts(file) if cut > start]
            for ends in zip([start, *cuts], [*cuts, None], strict=True):
                yield [Part(number, file, *ends)]
    if pack:
        yield pack
