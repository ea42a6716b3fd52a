"""Parquet and Arrow outputs. They cannot be appended to, so batches are staged and then written."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa

from wmrs._arrow import plain_schema
from wmrs._files import replacing

_ROW_GROUP_BYTES = 32 << 20


def staged(batch: pa.RecordBatch) -> bytes:
    """A whole Arrow stream, so that a file of them can be cut after any one."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def read_staged(path: Path) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(str(path)) as file:
        while file.tell() < file.size():
            yield from pa.ipc.open_stream(file)


def _grouped(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    group, size = [], 0
    for batch in filter(len, batches):
        group.append(batch)
        size += batch.nbytes
        if size >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if size:
        yield pa.Table.from_batches(group)


def write_table(
    path: Path, kind: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch], mode: int
) -> None:
    """`kind` is "parquet", or Arrow's "file" or "stream"."""
    import pyarrow.parquet as pq

    writers: dict[str, Callable[..., pq.ParquetWriter]] = {
        "parquet": pq.ParquetWriter,
        "file": pa.ipc.new_file,
        "stream": pa.ipc.new_stream,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, mode) as file, writers[kind](file, schema) as writer:
        for table in _grouped(batches):
            writer.write_table(table)


def write_staged(path: Path, kind: str, stage: Path, mode: int) -> None:
    schema = next(read_staged(stage)).schema
    try:
        write_table(path, kind, schema, read_staged(stage), mode)
    except pa.ArrowInvalid:
        # An Arrow file has room for one dictionary a column, and these batches differ in theirs.
        plain = plain_schema(schema)
        fields = (
            it.with_type(it.type.value_type) if pa.types.is_dictionary(it.type) else it
            for it in plain
        )
        decoded = pa.schema(fields, schema.metadata)
        batches = (it.cast(plain).cast(decoded) for it in read_staged(stage))
        write_table(path, kind, decoded, batches, mode)
