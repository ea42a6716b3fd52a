"""Takes outcomes in input order, and writes and counts them. All else can be redone."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from wmrs import Key
from wmrs._arrow import labels, numbers
from wmrs.scan._copies import Copy, CopyPlan
from wmrs.scan._distinct import DistinctSet, HashList, is_list
from wmrs.scan._inputs import InputFile
from wmrs.scan._job import Outcome
from wmrs.scan._journal import Journal
from wmrs.scan._rows import Rows, RowsPlan
from wmrs.scan._scorer import ERROR, WATERMARKED
from wmrs.scan._state import State
from wmrs.scan._summary import Summary, summarize
from wmrs.scan._totals import Totals

ROW_FORMAT = 1
SET_BYTES = 24 << 20


class Sink:
    def __init__(
        self,
        state: State,
        saved: dict[str, Any],
        files: Sequence[InputFile],
        rows: RowsPlan | None,
        copies: Sequence[CopyPlan],
        pool_bytes: int,
    ) -> None:
        """Goes on from the checkpoint `saved`, which for a new scan has only its settings."""
        self._state, self._files, self._settings = state, files, saved["settings"]
        self.journal = journal = Journal(
            saved.get("sizes", {}), saved.get("heads", {}), saved.get("modes", {})
        )
        self.file, self.offset, self._rows_before = saved.get("position", (0, 0, 0))
        self.totals = Totals(**saved.get("totals", {}))
        self._rows = rows and Rows(rows, journal, state.work, saved.get("rows") or {})
        self._copies = {
            plan.name: Copy(plan, journal, state.work, saved.get("copies", {}).get(plan.name, {}))
            for plan in copies
        }
        keys = len(self._settings["keys"]) * self._settings["pool"]
        sizes = {"documents": SET_BYTES, "decoys": SET_BYTES}
        sizes |= {f"units-{key}": pool_bytes // keys for key in range(keys)}
        self._sets: dict[str, DistinctSet | HashList] = {}
        for name, size in sizes.items():
            kind = HashList if is_list(self._settings, name) else DistinctSet
            self._sets[name] = kind(journal, state.work / name, size)

    def add(self, outcome: Outcome) -> None:
        if outcome.pieces[0].number < self.file:
            return  # A later split of a file that has already ended or failed.
        bases = []
        for piece in outcome.pieces:
            bases.append(self._rows_before)
            self.totals.damaged_files += piece.is_damaged
            if piece.end is None:
                self.file, self.offset, self._rows_before = piece.number + 1, 0, 0
            else:
                self.offset = max(self.offset, piece.end)
                self._rows_before += piece.rows

        names = [self._files[piece.number].name for piece in outcome.pieces]
        piece_of_row = np.repeat(np.arange(len(names)), [piece.records for piece in outcome.pieces])
        place = {
            "file": labels(names, piece_of_row),
            "row": numbers(outcome.rows + np.array(bases)[piece_of_row]),
        }
        batch = _assemble(outcome, place)
        self.totals.add_rows(batch, outcome.status, names, piece_of_row)
        if self._rows:
            if self._settings["only_flagged"]:
                batch = batch.take(
                    numbers(np.flatnonzero(np.isin(outcome.status, (WATERMARKED, ERROR))))
                )
            self._rows.write(batch)
        for name, additions in outcome.copies.items():
            for addition in additions:
                self._copies[name].write(addition)
        for name, entries in outcome.entries.items():
            self._sets[name].add(entries)

    def checkpoint(self) -> None:
        for each in self._sets.values():
            each.spill()
        self._committed = {
            "settings": self._settings,
            "position": (self.file, self.offset, self._rows_before),
            "sizes": self.journal.sync(),
            "modes": self.journal.modes,
            "totals": asdict(self.totals),
            "rows": self._rows and dict(self._rows.state),
            "copies": {name: dict(copy.state) for name, copy in self._copies.items()},
        }
        self.claim()
        self.journal.committed()

    def claim(self) -> None:
        """Records how each output starts, by which a later run knows it for this scan's own."""
        self._state.write(self._committed | {"heads": self.journal.heads})

    def finish(self, keys: Sequence[Key], keep_sets: bool) -> Summary:
        """Completes the outputs. With `keep_sets`, their hashes stay on disk for a merge."""
        for each in self._sets.values() if keep_sets else ():
            each.spill()
        self.journal.sync()
        for writer in filter(None, (self._rows, *self._copies.values())):
            writer.finish()
        return summarize(self._settings, self.totals, self._sets.__getitem__, keys)


def _assemble(outcome: Outcome, place: dict[str, pa.Array]) -> pa.RecordBatch:
    own = place | dict(zip(outcome.scores.schema.names, outcome.scores.columns, strict=True))
    own["format"] = numbers(np.full(len(outcome.rows), ROW_FORMAT))
    (id_field, *fields), (ids, *columns) = outcome.carried.schema, outcome.carried.columns
    taken, renamed = {"id", *own}, []
    for field in fields:
        name = field.name
        while name in taken:
            name = f"input_{name}"
        taken.add(name)
        renamed.append(field.with_name(name))
    schema = [
        id_field.with_name("id"),
        *(pa.field(name, it.type) for name, it in own.items()),
        *renamed,
    ]
    return pa.RecordBatch.from_arrays([ids, *own.values(), *columns], schema=pa.schema(schema))
