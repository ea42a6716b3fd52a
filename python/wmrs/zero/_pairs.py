"""Reads labelled pairs of sentences: LCQMC's three columns, or JSON Lines."""

import csv
import gzip
import io
import json
import math
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wmrs import Error, _core
from wmrs._formats import codec_of, format_of

_NAMES = (
    ("a", "text_a", "text1", "sentence1", "question1", "query"),
    ("b", "text_b", "text2", "sentence2", "question2", "title"),
    ("label", "score", "is_duplicate"),
)
_TITLE_ROWS = 5


class Pair(NamedTuple):
    a: str
    b: str
    is_match: bool


def _number(cell: Any) -> float | None:
    # No grade reaches a thousand, so a comma is a decimal one.
    text = str(cell).strip().lower().replace(",", ".")
    try:
        number = float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _by_name(record: dict[str, Any]) -> list[Any]:
    record = {name.strip().lower(): value for name, value in record.items()}
    return [next((record[it] for it in names if it in record), None) for names in _NAMES]


def _json_rows(text: str) -> Iterator[tuple[int, list[Any]]]:
    for number, line in enumerate(io.StringIO(text, None), 1):
        if line.strip("\x1a \t\n"):
            try:
                yield number, _by_name(json.loads(line))
            except (ValueError, AttributeError, RecursionError):
                yield number, [None]


def _table_rows(text: str) -> Iterator[tuple[int, list[Any]]]:
    separator = max(
        "\t;,", key=lambda it: sum(line.count(it) >= 2 for line in text.splitlines()[:50])
    )
    # LCQMC's files know no quoting. A spreadsheet quotes only whole cells, and doubles the rest.
    cells = re.split(r"[\t\r\n]", text) if separator == "\t" else []
    is_bare = any('"' in it and not re.fullmatch(r'"([^"]|"")*"', it) for it in cells)
    quoting: Any = csv.QUOTE_NONE if is_bare else csv.QUOTE_MINIMAL
    reader = csv.reader(io.StringIO(text, None), delimiter=separator, quoting=quoting, strict=True)
    header, has_begun = None, False
    for row in reader:
        while row and not row[-1].strip("\x1a "):
            row.pop()
        is_record = len(row) > 1 and any(_number(it) is not None for it in row)
        if not (has_begun := has_begun or is_record) and reader.line_num <= _TITLE_ROWS:
            header = row if None not in _by_name(dict.fromkeys(row, "")) else None
            # A full row is the header, whatever its names, so all below it must be pairs.
            has_begun = sum(map(bool, row)) >= len(_NAMES)
        elif row:
            yield reader.line_num, _by_name(dict(zip(header, row, strict=False))) if header else row


def read_pairs(path: str | os.PathLike[str], match_from: float | None = None) -> list[Pair]:
    """Labels are 0 and 1, or else grades, of which those from `match_from` on are matches."""
    name, pairs = os.fspath(path), []
    try:
        content = Path(path).read_bytes()
        text = _core.decode(gzip.decompress(content) if codec_of(name) == "gzip" else content)
        rows = [*(_json_rows if format_of(name) == "jsonl" else _table_rows)(text)]
    except (Error, OSError, EOFError, zlib.error, csv.Error) as error:
        raise Error(f"{name}: {error}") from None
    for number, row in rows:
        label = _number(row[-1])
        has_texts = all(isinstance(it, str) and it.strip() for it in row[:2])
        if len(row) != 3 or label is None or not has_texts:
            raise Error(f"{name}, line {number}: expected two texts and a number: a, b and label")
        if match_from is None and label not in (0, 1):
            raise Error(f"{name}, line {number}: for a grade such as {label:g}, give --match-from")
        pairs.append(
            Pair(row[0].strip(), row[1].strip(), label >= (1 if match_from is None else match_from))
        )
    return pairs
