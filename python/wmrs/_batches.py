"""Hands lists, arrays, tensors and Arrow columns to the core, without copying where possible."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wmrs._core import Documents, Error
from wmrs._documents import document


def batches(documents: Any, attention_mask: Any = None) -> Iterator[Documents]:
    """One or more batches that together hold `documents`, in order."""
    if isinstance(documents, Mapping) and "input_ids" in documents:
        documents, attention_mask = documents["input_ids"], documents.get("attention_mask")
        if isinstance(documents, list) and not _is_padded(documents):
            attention_mask = None
    if attention_mask is not None or getattr(documents, "ndim", None) == 2:
        yield _matrix(_array(documents), None if attention_mask is None else _array(attention_mask))
    elif hasattr(documents, "__arrow_c_stream__") or hasattr(documents, "__arrow_c_array__"):
        yield from _arrow_batches(documents)
    elif _holds_documents(documents):
        yield Documents.separate([document(item) for item in documents])
    else:
        raise Error("a batch is a list of documents, a 2-D array or an Arrow column; see `detect`")


def _is_padded(rows: list[Any]) -> bool:
    return all(isinstance(row, list) and len(row) == len(rows[0]) for row in rows) and bool(rows)


def _holds_documents(given: Any) -> bool:
    is_scalar = isinstance(given, str | bytes | Mapping) or getattr(given, "ndim", None) == 0
    return isinstance(given, Iterable) and not is_scalar


def _array(values: Any) -> NDArray[Any]:
    try:
        return np.asarray(values.cpu() if hasattr(values, "cpu") else values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise Error("with an attention mask, ids must be a 2-D integer array") from error


def flat_ids(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind not in "iu" and values.size:
        raise Error(f"token ids must be integers, not {values.dtype}")
    if values.dtype == np.int32 and values.min(initial=0) >= 0:
        values = values.view(np.uint32)
    dtype = np.uint32 if values.dtype == np.uint32 else np.int64
    return np.require(values, dtype, ["C_CONTIGUOUS", "ALIGNED"]).ravel()


def _matrix(ids: NDArray[Any], mask: NDArray[Any] | None) -> Documents:
    if ids.ndim != 2 or (mask is not None and mask.shape != ids.shape):
        raise Error("ids and their attention mask must be 2-D arrays of the same shape")
    if mask is None:
        return Documents.packed(
            flat_ids(ids), np.arange(len(ids) + 1, dtype=np.int64) * ids.shape[1]
        )
    lengths = np.count_nonzero(mask, axis=1)
    return Documents.packed(flat_ids(ids[mask != 0]), np.append(0, lengths).cumsum(dtype=np.int64))


def _arrow_batches(column: Any) -> Iterator[Documents]:
    import pyarrow as pa

    from wmrs._arrow import arrow_documents

    try:
        is_stream = hasattr(column, "__arrow_c_stream__")
        chunks = pa.chunked_array(column).chunks if is_stream else [pa.array(column)]
    except pa.ArrowException as error:
        raise Error(f"cannot read the batch as Arrow: {error}") from error
    if not chunks:
        yield Documents.separate([])
    yield from map(arrow_documents, chunks)
