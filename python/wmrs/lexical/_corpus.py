"""Marks the texts of a corpus, and copies all else as it is."""

from collections.abc import Iterable
from typing import NamedTuple

from wmrs import Key
from wmrs._files import PathLike
from wmrs.lexical._marker import Marker


class MarkedCorpus(NamedTuple):
    records: int
    unmarked: int
    """Records with no readable text, which were copied as they are."""
    first_errors: list[str]


def mark_corpus(
    key: Key,
    inputs: PathLike | Iterable[PathLike],
    output: PathLike = "-",
    *,
    format: str | None = None,
    text_field: str = "text",
    overwrite: bool = False,
) -> MarkedCorpus:
    """Writes a marked copy of what `scan` reads: one file of the same format, or a folder."""
    # Imported late, since marking one text is quicker than pyarrow's start.
    from wmrs.scan._rewrite import rewrite

    return MarkedCorpus(*rewrite(Marker(key), inputs, output, format, text_field, overwrite))
