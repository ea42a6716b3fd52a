"""Small conversions between numpy, Arrow and the core."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

JSON = {b"wmrs": b"json"}
"""Marks a field whose strings are JSON values, as they stood in the corpus. Empty is absent."""


def numbers(values: NDArray[Any], absent: NDArray[np.bool_] | None = None) -> pa.Array:
    """Without `pa.array`, whose first call imports pandas and takes longer than a small scan."""
    validity = None if absent is None else pa.py_buffer(np.packbits(~absent, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def strings(offsets: NDArray[np.int64], data: NDArray[np.uint8] | bytes) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def labels(
    names: Sequence[str], codes: NDArray[Any], absent: NDArray[np.bool_] | None = None
) -> pa.Array:
    """`names[code]` for each code."""
    encoded = [name.encode(errors="backslashreplace") for name in names or [""]]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return strings(offsets, b"".join(encoded)).take(numbers(codes, absent))


def sparse_strings(count: int, values: dict[int, str]) -> pa.Array:
    """Null but for the given rows."""
    if not values:
        return pa.nulls(count, pa.large_string())
    codes = np.full(count, -1)
    codes[list(values)] = np.arange(len(values))
    return labels(list(values.values()), codes.clip(0), codes < 0)


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """The numbers of an array, with junk where it is null."""
    dtype, count = np.dtype(array.type.to_pandas_dtype()), array.offset + len(array)
    return np.frombuffer(array.buffers()[1] or b"", dtype, count)[array.offset :]


def nulls_of(array: pa.Array) -> NDArray[np.bool_]:
    if not array.null_count:
        return np.zeros(len(array), bool)
    return to_numpy(array.is_null().cast(pa.uint8())).view(bool)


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
    for step in path.split(".")[1:] if find_name([root], path) is None else ():
        if pa.types.is_struct(column.type):
            names = [field.name for field in column.type]
            if (name := find_name(names, step)) is None:
                return None
            column = column.flatten()[names.index(name)]
        elif hasattr(column, "value_lengths") and step.isdecimal():
            lengths = np.where(nulls_of(column), 0, to_numpy(column.value_lengths()))
            places = np.cumsum(lengths) - lengths + int(step)
            column = column.flatten().take(numbers(places, lengths <= int(step)))
        else:
            return None
    return column
