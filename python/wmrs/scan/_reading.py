"""Reads a corpus in any format, for a scan or as plain texts."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from wmrs import Error
from wmrs._formats import COLUMNAR
from wmrs.scan import _columnar, _splits, _streams
from wmrs.scan._chunks import Chunk, Selection
from wmrs.scan._inputs import InputFile, list_inputs
from wmrs.scan._outputs import PathLike
from wmrs.scan._splits import Split


def input_names(inputs: PathLike | Iterable[PathLike]) -> list[str]:
    return [os.fspath(it) for it in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]


def chunks(split: Split, selection: Selection) -> Iterator[Chunk]:
    if split[0].file.format in COLUMNAR:
        return _columnar.read(split[0], selection)
    return _streams.read(split, selection)


class Places:
    """Names the file and row of a record, if it is given every chunk in order."""

    def __init__(self, files: Sequence[InputFile]) -> None:
        self._files, self._rows_before = files, Counter[int]()

    def of(self, chunk: Chunk) -> Callable[[int], str]:
        starts: list[tuple[str, int]] = []
        for piece in chunk.pieces:
            start = self._files[piece.number].name, self._rows_before[piece.number]
            starts += [start] * piece.records
            self._rows_before[piece.number] += piece.rows
        return lambda at: f"{starts[at][0]}, row {starts[at][1] + chunk.rows[at]}"


def read_texts(
    inputs: PathLike | Iterable[PathLike], *, format: str | None = None, text_field: str = "text"
) -> Iterator[str]:
    """The documents of whatever `scan` reads, in order. One that is not text is an error."""
    files = list_inputs(input_names(inputs), format, [], False).files
    places = Places(files)
    for split in _splits.plan(files, 0, 0):
        for chunk in chunks(split, Selection(text_field, False, ("id",), False)):
            (documents, faults, _), place_of = chunk.parse(), places.of(chunk)
            for at, text in enumerate(documents.texts()):
                if text is None or at in faults:
                    raise Error(f"{place_of(at)}: {faults.get(at, 'it is not text')}")
                yield text
