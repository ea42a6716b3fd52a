"""What a scan works on at a time: a few megabytes of records, from any format."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wmrs import _core


class Piece(NamedTuple):
    """Consecutive records of one file."""

    number: int
    """The file's place in the scan."""
    records: int
    rows: int
    """The rows that they take up, blank ones and headers included."""
    end: int | None
    """Where the next piece starts, or None if the file has no more."""
    stored_bytes: int
    """How far into the stored file reading has come."""
    is_damaged: bool
    """Whether the last record only says that the rest of the file could not be read."""


class Parsed(NamedTuple):
    documents: _core.Documents
    faults: dict[int, str]
    carried: list[tuple[pa.Array, bool]]
    """Each carried field's values, and whether they are JSON."""


class Excerpt(NamedTuple):
    """Some records of one piece, as they were read."""

    header: bytes
    """What a file of them must start with, or for a table, what identifies its kind."""
    records: list[bytes] | pa.RecordBatch


class Chunk(Protocol):
    pieces: list[Piece]
    rows: NDArray[np.int64]
    """Each record's row, counted from 1 at the start of its piece."""
    size: int

    def parse(self) -> Parsed: ...

    def excerpts(self, chosen: NDArray[np.bool_]) -> Iterator[Excerpt]:
        """One for each piece that can be copied."""
        ...

    def marked(self, marker: _core.LexicalMarker) -> Iterator[Excerpt]:
        """As `excerpts` of all records, with their texts marked."""
        ...


class Selection(NamedTuple):
    """What is read of each file."""

    text_field: str
    text_is_ids: bool
    carried: tuple[str, ...]
    whole_records: bool
    share: tuple[int, int] = (0, 1)
    """Only record i of every n."""
