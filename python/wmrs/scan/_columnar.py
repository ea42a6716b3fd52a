"""Reads Parquet and Arrow files, in batches of a few megabytes however they were written."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wmrs import Error, _core
from wmrs._arrow import cast, empty_batch, field_at, numbers, plain_schema, root_name
from wmrs.scan._chunks import Excerpt, Parsed, Piece, Selection
from wmrs.scan._inputs import InputFile
from wmrs.scan._scorer import documents_of, text_column

if TYPE_CHECKING:
    from wmrs.scan._splits import Part

_BATCH_BYTES = 2 << 20
_BATCH_ROWS = 1 << 14
_BOMB_BYTES = 512 << 20
_BOMB_RATIO = 1000


class TableChunk:
    """A batch of rows, or with none, the end of a file and what ended it early."""

    def __init__(
        self,
        piece: Piece,
        selection: Selection,
        batch: pa.RecordBatch | None = None,
        kind: bytes = b"",
        fault: str | None = None,
        schema: pa.Schema | None = None,
    ) -> None:
        """`schema` is the file's own, which `batch` may have been simplified from."""
        self._selection, self._kind, self._schema = selection, kind, schema
        index, count = selection.share
        self.rows = np.arange(1, piece.rows + 1, dtype=np.int64)[index::count].copy()
        self._fault = fault if len(self.rows) else None
        if batch is not None and count > 1:
            batch = batch.take(numbers(self.rows - 1))
        self._batch, self.size = batch, 0 if batch is None else batch.nbytes
        self.pieces = [piece._replace(records=len(self.rows))]

    def parse(self) -> Parsed:
        batch, paths = self._batch, self._selection.carried
        absent = pa.nulls(len(self.rows))
        if batch is None:
            faults = {} if self._fault is None else {0: self._fault}
            return Parsed(
                _core.Documents.separate([[]] * len(faults)), faults, [(absent, False)] * len(paths)
            )
        carried = [
            (absent if (found := field_at(batch, path)) is None else found, False) for path in paths
        ]
        return Parsed(*documents_of(text_column(batch, self._selection.text_field)), carried)

    def excerpts(self, chosen: NDArray[np.bool_]) -> Iterator[Excerpt]:
        if self._batch is not None:
            yield Excerpt(
                self._kind, cast(self._batch.take(numbers(np.flatnonzero(chosen))), self._schema)
            )

    def marked(self, marker: _core.LexicalMarker) -> Iterator[Excerpt]:
        if (batch := self._batch) is None:
            return
        name = root_name(batch.schema.names, self._selection.text_field)
        texts = batch[name].to_pylist()
        if not all(isinstance(text, str | None) for text in texts):
            raise Error(f"only a top-level column of strings can be marked, and `{name}` is none")
        column = pa.array((text and marker.mark(text) for text in texts), batch[name].type)
        index = batch.schema.get_field_index(name)
        batch = batch.set_column(index, batch.schema.field(index), column)
        yield Excerpt(self._kind, cast(batch, self._schema))


def _source(file: InputFile) -> Any:
    return pa.OSFile(file.path) if file.filesystem is None else file.open()


def _parquet(source: Any, **options: Any) -> Any:
    import pyarrow.parquet as pq

    options |= {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
    return pq.ParquetFile(source, **options)


def row_group_cuts(file: InputFile, split_bytes: int) -> list[int]:
    """The first rows of row groups, about `split_bytes` apart."""
    try:
        with _source(file) as source:
            metadata = _parquet(source).metadata
    except pa.ArrowException:
        return []
    cuts, row, size = [], 0, 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        if size >= split_bytes and group.num_rows:
            cuts.append(row)
            size = 0
        row, size = row + group.num_rows, size + group.total_byte_size
    return cuts


def _is_mostly_dictionary(column: Any) -> bool:
    """Whether a few stored texts stand for many rows, so that its size says little of theirs."""
    if column.physical_type != "BYTE_ARRAY" or not column.has_dictionary_page:
        return False
    pages = column.total_compressed_size - (column.data_page_offset - column.dictionary_page_offset)
    return bool(pages < 4 * column.num_values + (16 << 10))


def _decoded(batch: pa.RecordBatch, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Expands dictionaries a few megabytes at a time."""
    longest = 1
    for column in batch.columns:
        if pa.types.is_dictionary(column.type) and len(column.dictionary):
            offsets = np.frombuffer(column.dictionary.buffers()[1], np.int32)
            longest = max(longest, int(np.diff(offsets[: len(column.dictionary) + 1]).max()))
    step = max(8 * _BATCH_BYTES // longest, 1)
    for start in range(0, len(batch), step):
        yield batch.slice(start, step).cast(schema)


def _parquet_batches(source: Any, part: Part, selection: Selection) -> Iterator[tuple[int, Any]]:
    """Each batch with its first row, from the row group in which the part starts."""
    whole = _parquet(source)
    schema, metadata = whole.schema_arrow, whole.metadata
    if not selection.whole_records:
        roots = {
            root_name(schema.names, path) for path in (selection.text_field, *selection.carried)
        }
        schema = pa.schema(field for field in schema if field.name in roots)
    yield part.start, empty_batch(schema)

    row = 0
    for index, group in enumerate(map(metadata.row_group, range(metadata.num_row_groups))):
        first, row = row, row + group.num_rows
        if row <= part.start or first == row or (part.stop is not None and first >= part.stop):
            continue
        columns = map(group.column, range(group.num_columns))
        read = [it for it in columns if root_name(schema.names, it.path_in_schema)]
        size = sum(column.total_uncompressed_size for column in read)
        if size > max(_BOMB_BYTES, _BOMB_RATIO * sum(it.total_compressed_size for it in read)):
            raise Error(
                f"a row group unpacks to {size >> 20} MiB from almost nothing, as a bomb does"
            )
        repeats = [it.path_in_schema for it in read if _is_mostly_dictionary(it)]
        repeats = [name for name in repeats if name in schema.names]
        reader = _parquet(source, metadata=metadata, read_dictionary=repeats) if repeats else whole
        rows = min(max(_BATCH_BYTES * group.num_rows // max(size, 1), 1), _BATCH_ROWS)
        for batch in reader.iter_batches(rows, [index], schema.names, use_threads=False):
            for decoded in _decoded(batch, plain_schema(schema)) if repeats else [batch]:
                yield first, decoded
                first += len(decoded)


def _arrow_batches(source: Any, is_file: bool) -> Iterator[tuple[int, Any]]:
    reader = pa.ipc.open_file(source) if is_file else pa.ipc.open_stream(source)
    schema, row = reader.schema, 0
    yield 0, empty_batch(schema)
    for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
        batch.validate(full=True)
        step = min(max(_BATCH_BYTES * len(batch) // max(batch.nbytes, 1), 1), _BATCH_ROWS)
        for start in range(0, len(batch), step):
            yield row + start, batch.slice(start, step)
        row += len(batch)


def _check_column(column: pa.Array, selection: Selection) -> None:
    documents_of(column)
    if selection.text_is_ids and not pa.types.is_nested(column.type):
        raise Error(f"token ids must be a column of lists, not of {column.type}")


def read(part: Part, selection: Selection) -> Iterator[TableChunk]:
    source, row, stored_bytes = None, part.start, 0
    try:
        with _source(part.file) as source:
            if part.file.format == "parquet":
                kind, batches = b"parquet", _parquet_batches(source, part, selection)
            else:
                kind = b"file" if source.read(6) == b"ARROW1" else b"stream"
                source.seek(0)
                batches = _arrow_batches(source, kind == b"file")
            schema = None
            for first, stored in batches:
                schema = stored.schema if schema is None else schema
                batch = cast(stored, plain_schema(schema))
                if not len(batch):
                    # The first batch is empty, and shows a wrong column before any work is done.
                    _check_column(text_column(batch, selection.text_field), selection)
                if first >= part.start:
                    row = first + len(batch)
                    stored_bytes = source.tell() if len(batch) else stored_bytes
                    piece = Piece(part.number, 0, len(batch), row, stored_bytes, False)
                    yield TableChunk(piece, selection, batch, kind, schema=schema)
    except (Error, OSError, ValueError, pa.ArrowException) as error:
        if failure := getattr(source, "failure", None):
            raise failure from None
        fault = f"the file is not read from here on: {error}"
        yield TableChunk(Piece(part.number, 1, 1, None, 0, True), selection, fault=fault)
    else:
        yield TableChunk(Piece(part.number, 0, 0, part.stop, stored_bytes, False), selection)
