"""Small conversions between numpy, Arrow and the core."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wmrs._batches import flat_ids
from wmrs._core import Documents, Error

JSON = {b"wmrs": b"json"}
"""Marks a field whose strings are JSON values, as they stood in the corpus. Empty is absent."""
# Not `to_pandas_dtype`, which needs pandas in all but the newest pyarrow.
_DTYPES = {pa.from_numpy_dtype(np.dtype(code)): np.dtype(code) for code in "bBhHiIqQefd"}


def numbers(values: NDArray[Any], absent: NDArray[np.bool_] | None = None) -> pa.Array:
    """Without `pa.array`, whose first call imports pandas and takes longer than a small scan."""
    validity = None if absent is None else pa.py_buffer(np.packbits(~absent, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def strings(offsets: NDArray[np.int64], data: NDArray[np.uint8]) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def packed(values: Sequence[bytes]) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Arrow's offsets and bytes."""
    offsets = np.cumsum([0, *map(len, values)], dtype=np.int64)
    return offsets, np.frombuffer(b"".join(values), np.uint8)


def labels(
    names: Sequence[str], codes: NDArray[Any], absent: NDArray[np.bool_] | None = None
) -> pa.Array:
    """`names[code]` for each code."""
    encoded = [name.encode(errors="backslashreplace") for name in names or [""]]
    return strings(*packed(encoded)).take(numbers(codes, absent))


def sparse_strings(count: int, values: dict[int, str]) -> pa.Array:
    """Null but for the given rows."""
    if not values:
        return pa.nulls(count, pa.large_string())
    codes = np.full(count, -1)
    codes[list(values)] = np.arange(len(values))
    return labels(list(values.values()), codes.clip(0), codes < 0)


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """The numbers of an array, with junk where it is null."""
    dtype, count = _DTYPES[array.type], array.offset + len(array)
    return np.frombuffer(array.buffers()[1] or b"", dtype, count)[array.offset :]


def nulls_of(array: pa.Array) -> NDArray[np.bool_]:
    if not array.null_count:
        return np.zeros(len(array), bool)
    if (validity := array.buffers()[0]) is None or pa.types.is_dictionary(array.type):
        return to_numpy(array.is_null().cast(pa.uint8())).view(bool)
    bits = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    return np.asarray(bits[array.offset :][: len(array)] == 0)


def _list_lengths(array: pa.Array) -> NDArray[np.int64]:
    return np.where(nulls_of(array), 0, to_numpy(pc.list_value_length(array))).astype(np.int64)


def text_buffers(array: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """The offsets and the bytes of an array of text, in which a null is empty."""
    array = array.cast(pa.large_binary())
    _, offsets, data = array.buffers()
    ends = np.frombuffer(offsets, np.int64, array.offset + len(array) + 1)[array.offset :]
    if array.null_count and np.diff(ends)[nulls_of(array)].any():
        return text_buffers(array.fill_null(b""))
    return ends, np.frombuffer(data or b"", np.uint8)


def arrow_documents(array: pa.Array) -> Documents:
    """An array of texts or of lists of ids. A null is an empty document."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind = str(array.type).removeprefix("large_").removeprefix("fixed_size_").partition("<")[0]
    if kind in ("string", "string_view", "binary", "binary_view", "null"):
        offsets, data = text_buffers(array)
        return Documents.packed(data, offsets)
    item = array.type.value_type if kind in ("list", "list_view") else None
    if item is None or not (pa.types.is_integer(item) or pa.types.is_null(item)):
        raise Error(f"expected one column of text or of lists of token ids, not {array.type}")
    values = array.flatten()
    if values.null_count or pa.types.is_null(item):
        # The core then refuses the one document that holds the null.
        values = values.cast(pa.int64()).fill_null(-1)
    return Documents.packed(flat_ids(to_numpy(values)), np.append(0, _list_lengths(array)).cumsum())


def without_views(kind: pa.DataType) -> pa.DataType:
    """The nearest type with no views, which Polars writes and pyarrow cannot take rows from."""
    if "_view" not in str(kind):
        return kind
    if pa.types.is_struct(kind):
        return pa.struct(field.with_type(without_views(field.type)) for field in kind)
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, without_views(kind.value_type), kind.ordered)
    if hasattr(kind, "value_field"):
        return pa.large_list(kind.value_field.with_type(without_views(kind.value_type)))
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(
        kind, kind
    )


def plain_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema(
        (field.with_type(without_views(field.type)) for field in schema), schema.metadata
    )


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def cast(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    return batch if batch.schema == schema else batch.cast(schema)


def find_name(names: Iterable[str], wanted: str) -> str | None:
    """`wanted` as it is spelt among `names`, which may be in another case or between spaces."""
    names = list(names)
    loosely = (name for name in names if name.strip().lower() == wanted.lower())
    return wanted if wanted in names else next(loosely, None)


def root_name(names: Sequence[str], path: str) -> str | None:
    """The column that holds a field such as `meta.url`."""
    return find_name(names, path) or find_name(names, path.partition(".")[0])


def field_at(batch: pa.RecordBatch, path: str) -> pa.Array | None:
    """A column, or what lies at a path such as `meta.url` or `messages.1.content`."""
    if (root := root_name(batch.schema.names, path)) is None:
        return None
    column = batch.column(batch.schema.names.index(root))
    column = column.cast(without_views(column.type)) if "." in path else column
    for step in path.split(".")[1:] if find_name([root], path) is None else ():
        if pa.types.is_struct(column.type):
            names = [field.name for field in column.type]
            if (name := find_name(names, step)) is None:
                return None
            column = column.flatten()[names.index(name)]
        elif hasattr(column, "values") and step.isdecimal():
            lengths = _list_lengths(column)
            places = np.cumsum(lengths) - lengths + int(step)
            column = column.flatten().take(numbers(places, lengths <= int(step)))
        else:
            return None
    return column
