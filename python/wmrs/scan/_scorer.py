from collections.abc import Iterable
from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wmrs import Detector, Error, Key, Span, _core
from wmrs._arrow import arrow_documents, field_at, labels, nulls_of, numbers, sparse_strings

STATUSES = [*_core.STATUSES, "error"]
WATERMARKED, NOT_DETECTED, TOO_SHORT, ERROR = range(4)


class Scores(NamedTuple):
    columns: pa.RecordBatch
    status: NDArray[np.uint8]
    """Indices into `STATUSES`."""
    scanned: "_core._Scanned"


def text_column(batch: pa.RecordBatch, text_field: str) -> pa.Array:
    if (column := field_at(batch, text_field)) is None:
        raise Error(f"there is no column `{text_field}`; name the right one as the text field")
    return column


def documents_of(column: pa.Array) -> tuple[_core.Documents, dict[int, str]]:
    """The documents, and why each unreadable one is so."""
    nulls = np.flatnonzero(nulls_of(column)).tolist()
    return arrow_documents(column), dict.fromkeys(nulls, "the text is null")


class Scorer:
    """Turns a batch of Arrow rows into the same rows with their verdicts. It can be pickled.

    With several keys, each row has the best key's verdict, corrected for the number tried. A row
    that cannot be read gets the status "error" and a cause. A call uses one thread.

    Args:
        text_field: The column of texts or of token ids; `a.b` is a field of a struct.
        spans: Also looks for marked passages.
        prefix: Goes before the name of each added column.
        options: Those of `Detector`. The keys share `cache_bytes`.
    """

    def __init__(
        self,
        keys: Key | Iterable[Key],
        *,
        text_field: str = "text",
        spans: bool = False,
        prefix: str = "",
        _pool: bool = False,
        **options: Any,
    ) -> None:
        self.keys = list(keys) if isinstance(keys, Iterable) else [keys]
        self.options = options
        self.text_field, self.spans, self.prefix = text_field, spans, prefix
        self._arguments: dict[str, Any] = options | {
            "text_field": text_field,
            "spans": spans,
            "prefix": prefix,
            "_pool": _pool,
        }
        share = options.get("cache_bytes", _core.DEFAULT_CACHE_BYTES) // max(len(self.keys), 1)
        # Beside a lexical key, the others have no use for its baseline.
        lexical = [key for key in self.keys if getattr(key, "scheme", None) == "lexical"]
        own = options | {"cache_bytes": share}
        plain = {name: it for name, it in own.items() if name != "baseline" or not lexical}
        self.detectors = [Detector(it, **own if it in lexical else plain) for it in self.keys]
        self._key_ids = [key.id for key in self.keys]
        if len(set(self._key_ids)) < len(self.keys):
            raise Error(
                "two of the keys have the same id, so a row could not say which one it means"
            )
        self._native = _core.Scanner([each._native for each in self.detectors], spans, _pool)

    def __call__(self, batch: pa.RecordBatch | pa.Table) -> pa.RecordBatch | pa.Table:
        """`batch` with the columns of `score` after its own."""
        if not isinstance(batch, pa.RecordBatch | pa.Table):
            raise Error("expected an Arrow batch or table; ask your framework for Arrow format")
        if isinstance(batch, pa.Table):
            empty = pa.RecordBatch.from_pylist([], batch.schema)
            return pa.Table.from_batches(map(self, batch.to_batches() or [empty]))
        added = self.score(text_column(batch, self.text_field))
        if taken := set(added.schema.names) & set(batch.schema.names):
            raise Error(f'the batch already has {sorted(taken)}; give the scorer a prefix="wm_"')
        names = [*batch.schema, *added.schema]
        return pa.record_batch([*batch.columns, *added.columns], schema=pa.schema(names))

    def score(self, column: pa.Array | pa.ChunkedArray) -> pa.RecordBatch:
        """The verdict's fields, `key`, `error` and any `spans`, for texts or lists of ids."""
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        columns = self._score(*documents_of(column)).columns
        return columns.rename_columns([self.prefix + name for name in columns.schema.names])

    def _score(
        self, documents: _core.Documents, faults: dict[int, str], decoy_interval: int = 0
    ) -> Scores:
        scanned = self._native.scan(documents, decoy_interval)
        status, *figures = scanned["verdicts"]
        faults = dict(scanned["errors"]) | faults
        status[list(faults)] = ERROR
        failed = status == ERROR if faults else None
        names = ("p_value", "log10_p", "z", "scored", "score")
        columns = {
            "status": labels(STATUSES, status),
            **{name: numbers(values, failed) for name, values in zip(names, figures, strict=True)},
            "key": labels(self._key_ids, scanned["key"], failed),
            **({"spans": _spans(figures[-1], scanned["spans"])} if self.spans else {}),
            "error": sparse_strings(len(status), faults),
        }
        return Scores(pa.record_batch(list(columns.values()), names=list(columns)), status, scanned)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Scorer, **self._arguments), (self.keys,)


def _spans(scores: NDArray[Any], found: list[tuple[int, Any]]) -> pa.Array:
    real = ["p_value", "log10_p", *(["score"] if scores.dtype.kind == "f" else [])]
    span = pa.struct(
        (it.name, pa.float64() if it.name in real else pa.int64()) for it in fields(Span)
    )
    offsets = np.searchsorted([row for row, _ in found], np.arange(len(scores) + 1)).astype(
        np.int32
    )
    values = pa.array([it for _, it in found], span) if found else pa.nulls(0, span)
    return pa.ListArray.from_arrays(numbers(offsets), values)
