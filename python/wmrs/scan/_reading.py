"""Reads a corpus in any format, for a scan or as plain texts."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from wmrs import Error
from wmrs._arrow import JSON
from wmrs._files import PathLike
from wmrs._formats import COLUMNAR
from wmrs.scan import _columnar, _splits, _streams
from wmrs.scan._chunks import Chunk, Selection
from wmrs.scan._inputs import InputFile, list_inputs
from wmrs.scan._rows import as_python, as_text, plain_values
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


def _records(
    inputs: PathLike | Iterable[PathLike], format: str | None, selection: Selection
) -> Iterator[tuple[str, str, str | list[int]]]:
    """The id, or else the place, then the place and the content of each document."""
    files, skipped = list_inputs(input_names(inputs), format, [], False)
    if skipped:
        warnings.warn(
            f"{len(skipped):,} files of no known format, such as {skipped[0]}, are skipped",
            stacklevel=2,
        )
    places = Places(files)
    for split in _splits.plan(files, 0, 0):
        for chunk in chunks(split, selection):
            (documents, faults, [(ids, is_json)]), place_of = chunk.parse(), places.of(chunk)
            column = plain_values(pa.field("id", ids.type, metadata=JSON if is_json else None), ids)
            for at, (id, it) in enumerate(zip(as_python(column), documents.values(), strict=True)):
                place = place_of(at)
                if it is None or at in faults:
                    raise Error(f"{place}: {faults.get(at, 'it is not text')}")
                yield place if id is None else as_text(id), place, it


def read_documents(
    inputs: PathLike | Iterable[PathLike],
    *,
    format: str | None = None,
    text_field: str = "text",
    id_field: str = "id",
) -> Iterator[tuple[str, str]]:
    """The id, or else the place, and the text of each document of whatever `scan` reads.

    A record that is not text is an error.
    """
    for id, place, it in _records(inputs, format, Selection(text_field, False, (id_field,), False)):
        if not isinstance(it, str):
            raise Error(f"{place}: it is not text")
        yield id, it


def read_texts_or_ids(
    inputs: PathLike | Iterable[PathLike],
    *,
    format: str | None = None,
    text_field: str = "text",
    ids: bool = False,
) -> Iterator[str | list[int]]:
    """As `read_texts`, but a document may be token ids."""
    return (it[2] for it in _records(inputs, format, Selection(text_field, ids, ("id",), False)))


def read_texts(inputs: PathLike | Iterable[PathLike], **options: Any) -> Iterator[str]:
    """As `read_documents`, without the ids."""
    return (text for _, text in read_documents(inputs, **options))
