"""The work on one chunk, which any thread or machine can do."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wmrs._arrow import JSON
from wmrs.scan._chunks import Chunk, Piece, Selection
from wmrs.scan._copies import Addition, CopyPlan
from wmrs.scan._reading import chunks
from wmrs.scan._scorer import Scorer
from wmrs.scan._splits import Split
from wmrs.scan._tallies import decoy_entries, document_entries

DECOY_INTERVAL = 8


class Outcome(NamedTuple):
    pieces: list[Piece]
    rows: NDArray[np.int64]
    status: NDArray[np.uint8]
    carried: pa.RecordBatch
    scores: pa.RecordBatch
    entries: dict[str, NDArray[np.uint64]]
    """What each of the scan's sets of distinct things gains."""
    copies: dict[str, list[Addition]]


class Task(NamedTuple):
    chunk: Chunk
    split: Split
    is_first: bool


@dataclass(frozen=True)
class Job:
    scorer: Scorer
    selection: Selection
    copies: tuple[CopyPlan, ...]
    pool: bool

    def tasks(self, split: Split) -> Iterator[Task]:
        is_first = split[0].number == split[0].start == 0
        for chunk in chunks(split, self.selection):
            yield Task(chunk, split, is_first)
            is_first &= not len(chunk.rows)

    def process(self, task: Task) -> Outcome:
        chunk = task.chunk
        documents, faults, carried = chunk.parse()
        # The decoys try all of the first chunk, so that a small corpus has a sample too.
        scores = self.scorer._score(documents, faults, 1 if task.is_first else DECOY_INTERVAL)
        scanned = scores.scanned
        entries = {
            "documents": document_entries(scanned, scores.status),
            "decoys": decoy_entries(scanned, self.scorer.detectors[0].fpr),
            **{f"units-{key}": units for key, units in enumerate(scanned["units"]) if self.pool},
        }
        schema = pa.schema(
            pa.field(name, column.type, metadata=JSON if is_json else None)
            for name, (column, is_json) in zip(self.selection.carried, carried, strict=True)
        )
        columns = pa.RecordBatch.from_arrays([column for column, _ in carried], schema=schema)
        copies = {
            plan.name: plan.additions(chunk, task.split, scores.status) for plan in self.copies
        }
        return Outcome(
            chunk.pieces, chunk.rows, scores.status, columns, scores.columns, entries, copies
        )

    def outcome_bytes(self, chunk: Chunk) -> int:
        """About how much memory the chunk's outcome takes."""
        holds_content = bool(self.copies) or len(self.selection.carried) > 1
        units = 2 * len(self.scorer.keys) if self.pool else 0
        return 4096 + 200 * len(chunk.rows) + chunk.size * (holds_content + units)

    def outcomes(self, split: Split) -> Iterator[Outcome]:
        return map(self.process, self.tasks(split))
