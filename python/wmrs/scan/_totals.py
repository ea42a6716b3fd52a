"""The running totals of a scan, in bounded memory and in a form that a checkpoint can hold."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wmrs._arrow import numbers, to_numpy
from wmrs.scan._rows import as_python, as_text, plain_values
from wmrs.scan._scorer import ERROR, WATERMARKED

FILES_SHOWN = 100
STRONGEST_SHOWN = 25
ERRORS_SHOWN = 10
_LONGEST_ID = 200


def _examples(batch: pa.RecordBatch, rows: NDArray[Any], *names: str) -> list[dict[str, Any]]:
    if not len(rows):
        return []
    chosen = batch.select(["file", "row", *names]).take(numbers(rows))
    ids = as_python(plain_values(batch.schema.field("id"), batch["id"].take(numbers(rows))))
    shown = (None if id is None else as_text(id)[:_LONGEST_ID] for id in ids)
    return [{"id": id} | row for row, id in zip(chosen.to_pylist(), shown, strict=True)]


@dataclass
class Totals:
    documents: int = 0
    """Every record, whether or not it could be read."""
    flagged: int = 0
    errors: int = 0
    damaged_files: int = 0
    flagged_by_key: dict[str, int] = field(default_factory=dict)
    files: dict[str, list[int]] = field(default_factory=dict)
    """Flagged, errors and documents, for the files with the most of those."""
    strongest: list[dict[str, Any]] = field(default_factory=list)
    first_errors: list[dict[str, Any]] = field(default_factory=list)

    def add_rows(
        self,
        batch: pa.RecordBatch,
        status: NDArray[np.uint8],
        names: Sequence[str],
        name_of_row: NDArray[np.int64],
    ) -> None:
        flagged, errors = np.flatnonzero(status == WATERMARKED), np.flatnonzero(status == ERROR)
        counts = [
            np.bincount(name_of_row[rows], minlength=len(names)) for rows in (flagged, errors, ...)
        ]
        log10_p = np.where(status == ERROR, 0, to_numpy(batch["log10_p"]))
        to_beat = self.strongest[-1]["log10_p"] if len(self.strongest) == STRONGEST_SHOWN else 0
        stronger = np.flatnonzero(log10_p < to_beat)
        stronger = stronger[np.argsort(log10_p[stronger], kind="stable")[:STRONGEST_SHOWN]]
        self._add_files(zip(names, np.transpose(counts).tolist(), strict=True))
        keys = batch["key"].take(numbers(flagged)).to_pylist()
        self.add(
            Totals(
                documents=len(batch),
                flagged=len(flagged),
                errors=len(errors),
                flagged_by_key=Counter(keys),
                strongest=_examples(batch, stronger, "log10_p", "z", "scored", "key"),
                first_errors=_examples(
                    batch, errors[: ERRORS_SHOWN - len(self.first_errors)], "error"
                ),
            )
        )

    def add(self, other: "Totals") -> None:
        self.documents += other.documents
        self.flagged += other.flagged
        self.errors += other.errors
        self.damaged_files += other.damaged_files
        for key, count in other.flagged_by_key.items():
            self.flagged_by_key[key] = self.flagged_by_key.get(key, 0) + count
        self._add_files(other.files.items())
        ranked = sorted(self.strongest + other.strongest, key=lambda row: row["log10_p"])
        self.strongest = ranked[:STRONGEST_SHOWN]
        self.first_errors = (self.first_errors + other.first_errors)[:ERRORS_SHOWN]

    def _add_files(self, files: Iterable[tuple[str, list[int]]]) -> None:
        for name, counts in files:
            earlier = self.files.get(name)
            self.files[name] = counts if earlier is None else [*map(add, earlier, counts)]
        if len(self.files) > 50 * FILES_SHOWN:
            # The latest file may not be finished, and stays whatever its counts so far.
            latest = self.files.popitem()
            self.files = dict([*self.top_files(), latest])

    def top_files(self) -> list[tuple[str, list[int]]]:
        return heapq.nlargest(FILES_SHOWN, self.files.items(), key=lambda file: file[1])
