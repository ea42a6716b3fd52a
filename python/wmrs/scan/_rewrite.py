"""Copies a corpus with its texts marked. A file appears only once all of them are whole."""

import codecs
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from wmrs import Error, Key
from wmrs._files import PathLike, writing
from wmrs.lexical import Marker
from wmrs.scan import _splits
from wmrs.scan._chunks import Selection
from wmrs.scan._copies import Addition, Copy, CopyPlan, addition_of
from wmrs.scan._inputs import InputFile, list_inputs
from wmrs.scan._journal import Journal, is_stream
from wmrs.scan._outputs import local_path, refuse_inputs, refuse_skipped
from wmrs.scan._reading import Places, chunks, input_names
from wmrs.scan._totals import ERRORS_SHOWN


def _has_byte_order_mark(file: InputFile) -> bool:
    if file.size is None or file.filesystem:
        return False
    with file.open() as opened:
        return bool(opened.read(3).startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE)))


class _Rewriter:
    def __init__(self, marker: Marker, files: Sequence[InputFile], text_field: str) -> None:
        self._marker, self._files = marker, files
        self._selection, self._places = Selection(text_field, False, ("id",), True), Places(files)
        self.records = self.unmarked = 0
        self.first_errors: list[str] = []

    def additions(self, plan: CopyPlan) -> Iterator[Addition]:
        for split in _splits.plan(self._files, 0, 0):
            for chunk in chunks(split, self._selection):
                documents, faults, _ = chunk.parse()
                texts, place_of = documents.values(), self._places.of(chunk)
                unread = (at for at, it in enumerate(texts) if type(it) is not str or at in faults)
                causes = [f"{place_of(at)}: {faults.get(at, 'it is not text')}" for at in unread]
                excerpts = [*chunk.marked(self._marker._native)]
                is_lost = any(isinstance(it, list) and not all(it) for _, it in excerpts) and faults
                if is_lost or any(piece.is_damaged for piece in chunk.pieces):
                    raise Error(f"{causes[-1]}; a copy would lose records")
                self.records, self.unmarked = self.records + len(texts), self.unmarked + len(causes)
                self.first_errors = (self.first_errors + causes)[:ERRORS_SHOWN]
                for piece, excerpt in zip(chunk.pieces, excerpts, strict=False):
                    file = self._files[piece.number]
                    if file.format in ("csv", "tsv") and _has_byte_order_mark(file):
                        # Without it, a spreadsheet takes the copy for another encoding.
                        excerpt = excerpt._replace(header=codecs.BOM_UTF8 + excerpt.header)
                    yield addition_of(excerpt, file, plan.target(file))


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
    """Copies what `scan` reads under a lexical key: to one file of the same format, or a folder."""
    marker = Marker(key)
    path = local_path(output)
    files, skipped = list_inputs(input_names(inputs), format, [str(path)], False)
    refuse_skipped(skipped)
    if not files or any(file.format == "wet" for file in files):
        raise Error("expected JSON Lines, CSV, Parquet, Arrow or text files to mark")
    plan, rewriter = CopyPlan.of("output", path, files, ""), _Rewriter(marker, files, text_field)
    existing = [it for it in dict.fromkeys(map(plan.target, files)) if it.is_file()]
    refuse_inputs(existing, files)
    if not overwrite and (taken := [it for it in existing if it.stat().st_size]):
        raise Error(f"{taken[0]} exists; choose another output, or pass --overwrite")

    beside = None if is_stream(path) else path.parent
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        drafts = tempfile.TemporaryDirectory(prefix=".wmrs-", dir=beside)
    with drafts as folder, closing(Journal({}, {}, {})) as journal:
        draft = plan._replace(path=Path(folder, "copy", path.name)) if beside else plan
        copy = Copy(draft, journal, Path(folder), {})
        for addition in rewriter.additions(draft):
            copy.write(addition)
        copy.finish()
        if rewriter.unmarked == rewriter.records > 0:
            raise Error(f"no record could be marked: {rewriter.first_errors[0]}")
        for file in files if beside else ():
            if file.size == 0 and draft.root is not None:
                draft.target(file).parent.mkdir(parents=True, exist_ok=True)
                draft.target(file).touch()
            if draft.target(file).exists():
                plan.target(file).parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError):
                    shutil.copymode(plan.target(file), draft.target(file))
                draft.target(file).replace(plan.target(file))
    return MarkedCorpus(rewriter.records, rewriter.unmarked, rewriter.first_errors)
