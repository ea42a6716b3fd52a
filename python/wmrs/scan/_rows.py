"""Writes result rows as JSON Lines, CSV or Parquet, to one file or to a folder of parts."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wmrs import Error, _core
from wmrs._arrow import JSON, nulls_of, numbers, packed, strings, text_buffers, to_numpy
from wmrs._formats import codec_of, format_of
from wmrs.scan import _tables
from wmrs.scan._copies import compressed
from wmrs.scan._journal import Journal, is_stream

FORMATS = ("jsonl", "csv", "parquet")
# Stands, among a column's types, for integers that a float would round.
_WIDE_INTEGER = pa.decimal128(19)
ROWS_PER_PART = 2_000_000


class RowsPlan(NamedTuple):
    path: Path
    format: str
    part_prefix: str | None
    """How the parts' names start, if `path` is a folder."""

    @classmethod
    def of(cls, path: Path, format: str | None, tag: str) -> "RowsPlan":
        is_folder = not is_stream(path) and (path.is_dir() or not path.suffix)
        format = format or (None if is_folder else format_of(path.name))
        format = format or ("jsonl" if is_folder or is_stream(path) else None)
        if format not in FORMATS:
            raise Error(f"{path}: the output must be .jsonl, .csv, .parquet or a folder")
        if format == "parquet" and (is_stream(path) or codec_of(path.name)):
            raise Error(f"{path}: Parquet can only be written to a plain file")
        return cls(path, format, f"{tag}part-" if is_folder else None)

    def target(self, part: int) -> Path:
        if self.part_prefix is None:
            return self.path
        return self.path / f"{self.part_prefix}{part:05}.{self.format}"

    def existing(self) -> list[Path]:
        if self.part_prefix is None:
            return [self.path] if self.path.is_file() else []
        part = re.compile(rf"{self.part_prefix}\d{{5,}}\.({'|'.join(FORMATS)})")
        return [path for path in self.path.glob("*part-*") if part.fullmatch(path.name)]


def as_text(value: Any) -> str:
    """Bytes are shown as the text that they are, or else in hexadecimal."""
    if not isinstance(value, bytes):
        return str(value)
    text = value.decode(errors="replace")
    return text if text.isprintable() and "\ufffd" not in text else value.hex()


def as_python(column: pa.Array) -> list[Any]:
    """Times go through Arrow's own text, since Python's end with the year 9999."""
    try:
        values: list[Any] = (
            column.cast(pa.string()) if pa.types.is_temporal(column.type) else column
        ).to_pylist()
    except (OverflowError, ValueError, pa.ArrowException) as error:
        raise Error(f"a value of type {column.type} cannot be written as text: {error}") from None
    return values


def _as_json(value: Any) -> str:
    text = json.dumps(value, default=as_text)
    if "NaN" in text or "Infinity" in text:
        return json.dumps(json.loads(text, parse_constant=lambda _: None))
    return text


def _buffers(field: pa.Field, column: pa.Array) -> tuple[str, Any, Any]:
    """A column as `render_rows` takes it."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind, nulls = column.type, nulls_of(column) if column.null_count else None
    if pa.types.is_signed_integer(kind) or pa.types.is_floating(kind):
        dtype = np.float64 if pa.types.is_floating(kind) else np.int64
        return field.name, to_numpy(column).astype(dtype, copy=False), nulls
    if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return field.name, (*text_buffers(column), field.metadata == JSON), nulls
    encoded = [b"[]" if value == [] else _as_json(value).encode() for value in as_python(column)]
    return field.name, (*packed(encoded), True), nulls


def render(batch: pa.RecordBatch, format: str, header: bool = False) -> bytes:
    columns = [*map(_buffers, batch.schema, batch.columns)]
    return _core.render_rows(columns, len(batch), format == "csv", header)


def plain_values(field: pa.Field, column: pa.Array) -> pa.Array:
    """A column of JSON values as numbers or booleans if all are, and otherwise as text."""
    if field.metadata != JSON:
        return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    offsets, data = text_buffers(column)
    lengths = np.diff(offsets)
    if not lengths.any():
        return pa.nulls(len(column))
    first_bytes = set(data[offsets[:-1][lengths > 0]].tobytes())
    text = strings(*_core.unquote(offsets, data)).take(
        numbers(np.arange(len(column)), lengths == 0)
    )
    with suppress(pa.ArrowInvalid):
        if first_bytes <= set(b"tf"):
            return text.cast(pa.bool_())
        if first_bytes <= set(b"-0123456789"):
            has_fraction = np.isin(data[offsets[0] : offsets[-1]], list(b".eE")).any()
            if not has_fraction:
                return text.cast(pa.int64())
            if not pc.any(pc.match_substring_regex(text, r"^-?\d{16,}$")).as_py():
                return text.cast(pa.float64())
    return text


def _common_type(kinds: set[pa.DataType]) -> pa.DataType:
    kinds = {pa.string() if kind == pa.large_string() else kind for kind in kinds} - {pa.null()}
    if kinds == {pa.int64(), _WIDE_INTEGER}:
        return pa.int64()
    if len(kinds) > 1 and all(pa.types.is_signed_integer(kind) for kind in kinds):
        return pa.int64()
    if kinds == {pa.int64(), pa.float64()}:
        return pa.float64()
    return kinds.pop() if len(kinds) == 1 else pa.string()


def _write_parquet(stage: Path, target: Path, mode: int) -> None:
    """Reads the stage twice, since a column's type is only known once all of it has been seen."""

    def batches() -> Iterator[dict[str, pa.Array]]:
        for batch in _tables.read_staged(stage):
            values = map(plain_values, batch.schema, batch.columns)
            yield dict(zip(batch.schema.names, values, strict=True))

    def converted(column: pa.Array, kind: pa.DataType) -> pa.Array:
        if kind == pa.string() and not (
            pa.types.is_primitive(column.type) or "string" in str(column.type)[:12]
        ):
            show = _as_json if pa.types.is_nested(column.type) else as_text
            return pa.array([None if it is None else show(it) for it in as_python(column)], kind)
        return column.cast(kind)

    kinds: dict[str, set[pa.DataType]] = {}
    for columns in batches():
        for name, column in columns.items():
            kinds.setdefault(name, set()).add(column.type)
            if (
                column.type == pa.int64()
                and np.abs(to_numpy(column)[~nulls_of(column)]).max(initial=0) > 2**53
            ):
                kinds[name].add(_WIDE_INTEGER)
    schema = pa.schema((name, _common_type(seen)) for name, seen in kinds.items())
    typed = ([*map(converted, columns.values(), schema.types)] for columns in batches())
    _tables.write_table(
        target, "parquet", schema, (pa.record_batch(it, schema=schema) for it in typed), mode
    )


class Rows:
    """Writes batches in order. `state` is its part of the checkpoint."""

    def __init__(
        self, plan: RowsPlan, journal: Journal, stages: Path, state: dict[str, Any]
    ) -> None:
        self._plan, self._journal, self._stages = plan, journal, stages
        self.state = state or {"part": 0, "rows": None}

    def _appended_to(self) -> Path:
        part = self.state["part"]
        is_staged = self._plan.format == "parquet"
        return self._stages / f"rows-{part}.arrows" if is_staged else self._plan.target(part)

    def write(self, batch: pa.RecordBatch) -> None:
        if self._plan.part_prefix and (self.state["rows"] or 0) >= ROWS_PER_PART and len(batch):
            self.finish()
        is_new, path = self.state["rows"] is None, self._appended_to()
        if not len(batch) and not is_new:
            return
        if self._plan.format == "parquet":
            self._journal.append(path, _tables.staged(batch))
        else:
            self._journal.append(path, compressed(render(batch, self._plan.format, is_new), path))
        self.state["rows"] = (self.state["rows"] or 0) + len(batch)

    def finish(self) -> None:
        if self.state["rows"] is None:
            return
        path, is_staged = self._appended_to(), self._plan.format == "parquet"
        if is_staged:
            target = self._plan.target(self.state["part"])
            _write_parquet(path, target, self._journal.mode(target))
        self._journal.finish(path, discard=is_staged)
        self.state.update(part=self.state["part"] + 1, rows=None)
