"""Reads a corpus in any format, for a scan or as plain texts."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator

from wmrs import Error
from wmrs.scan import _columnar, _splits, _streams
from wmrs.scan._chunks import Chunk, Selection
from wmrs.scan._inputs import COLUMNAR, list_inputs
from wmrs.scan._outputs import PathLike
from wmrs.scan._splits import Split


def input_names(inputs: PathLike | Iterable[PathLike]) -> list[str]:
    return [os.fspath(it) for it in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]


def chunks(split: Split, selection: Selection) -> Iterator[Chunk]:
    if split[0].file.format in COLUMNAR:
        return _columnar.read(split[0], selection)
    return _streams.read(split, selection)


def read_texts(
    inputs: PathLike | Iterable[PathLike], *, format: str | None = None, text_field: str = "text"
) -> Iterator[str]:
    """The documents of whatever `scan` reads, in order. One that is not text is an error."""
    files = list_inputs(input_names(inputs), format, [], False).files
    rows_before: Counter[int] = Counter()
    for split in _splits.plan(files, 0, 0):
        for chunk in chunks(split, Selection(text_field, False, ("id",), False)):
            documents, faults, _ = chunk.parse()
            records = enumerate(documents.texts())
            for piece in chunk.pieces:
                for _, (at, text) in zip(range(piece.records), records, strict=False):
                    if text is None or at in faults:
                        row = rows_before[piece.number] + chunk.rows[at]
                        cause = faults.get(at, "it is not text")
                        raise Error(f"{files[piece.number].name}, row {row}: {cause}")
                    yield text
                rows_before[piece.number] += piece.rows
