"""Reads the formats that the core cuts and parses: JSON Lines, CSV, WET and text."""

import json
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wmrs import _core
from wmrs._arrow import labels, numbers, strings
from wmrs.scan._chunks import Excerpt, Parsed, Piece, Selection
from wmrs.scan._inputs import STDIN
from wmrs.scan._splits import Split


class StreamChunk:
    def __init__(self, native: _core.Chunk, split: Split, selection: Selection) -> None:
        self._native, self._selection = native, selection
        pieces = native.pieces()
        self._files = [split[piece[0]].file for piece in pieces]
        self.pieces = [
            Piece(split[source].number, records, rows, end, stored_bytes, is_damaged)
            for source, records, rows, end, stored_bytes, is_damaged in pieces
        ]
        self.rows, self.size = native.rows(), native.size()

    def parse(self) -> Parsed:
        text_field, text_is_ids, carried, *_ = self._selection
        documents, buffers, faults = self._native.parse(text_field, text_is_ids, carried)
        ids, *others = (strings(*column) for column in buffers)
        is_text = np.array([file.format == "text" for file in self._files])
        if is_text.any():
            # A text file has no fields, and its name is its id.
            piece = np.repeat(np.arange(len(is_text)), [piece.records for piece in self.pieces])
            names = labels([json.dumps(file.name) for file in self._files], piece)
            either = np.arange(len(piece)) + len(piece) * is_text[piece]
            ids = pa.concat_arrays([ids, names]).take(numbers(either))
        return Parsed(documents, dict(faults), [(column, True) for column in (ids, *others)])

    def excerpts(self, chosen: NDArray[np.bool_]) -> Iterator[Excerpt]:
        return map(Excerpt._make, self._native.records(chosen))

    def marked(self, marker: _core.LexicalMarker) -> Iterator[Excerpt]:
        return map(Excerpt._make, self._native.marked_records(self._selection.text_field, marker))


def read(split: Split, selection: Selection) -> Iterator[StreamChunk]:
    sources = [
        (
            file.open if file.filesystem or file.path == STDIN else file.path,
            file.format,
            start,
            stop,
        )
        for _, file, start, stop in split
    ]
    reader = _core.ChunkReader(sources, selection.text_field)
    while (native := reader.next_chunk(*selection.share)) is not None:
        yield StreamChunk(native, split, selection)
