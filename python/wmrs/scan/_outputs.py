"""Where a scan writes, and the guards that keep it off files that it did not make."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from wmrs import Error
from wmrs.scan._copies import CopyPlan
from wmrs.scan._inputs import STDIN, InputFile, format_of
from wmrs.scan._journal import is_stream
from wmrs.scan._rows import RowsPlan

PathLike = str | os.PathLike[str]


def local_path(name: PathLike) -> Path:
    if "://" in os.fspath(name):
        raise Error("outputs must be local paths, since resuming rewrites their ends")
    path = Path(name)
    return path if is_stream(path) else path.resolve()


def _beside(path: Path) -> Path:
    """kept.jsonl.gz has kept.unreadable.jsonl.gz, and the folder kept has kept.unreadable."""
    if is_stream(path):
        raise Error("with a copy to a pipe, name a file for unreadable records with --unreadable")
    stem, dot, extensions = path.name.partition(".")
    if path.is_dir() or format_of(path.name) is None:
        stem, dot, extensions = path.name, "", ""
    return path.with_name(f"{stem}.unreadable{dot}{extensions}")


class Outputs:
    def __init__(
        self,
        rows: PathLike | None,
        rows_format: str | None,
        copies: dict[str, PathLike | None],
        tag: str,
    ) -> None:
        """`tag` starts the names of a shard's files in a folder that shards share."""
        self.rows = None if rows is None else RowsPlan.of(local_path(rows), rows_format, tag)
        self.copies = {name: local_path(path) for name, path in copies.items() if path is not None}
        if self.copies and "unreadable" not in self.copies:
            self.copies["unreadable"] = _beside(next(iter(self.copies.values())))
        self.paths = [*([self.rows.path] if self.rows else []), *self.copies.values()]
        if any(a.is_relative_to(b) for a in self.paths for b in self.paths if a is not b):
            raise Error("each output needs a path of its own, and none may lie inside another")
        self._tag = tag

    def state_folder(self) -> Path | None:
        """Where the checkpoint and the lock go, unless the scan cannot be resumed."""
        if not self.paths or any(map(is_stream, self.paths)):
            return None
        path = self.paths[0]
        is_folder = (
            self.rows.part_prefix if self.rows else path.is_dir() or not format_of(path.name)
        )
        return path / f".{self._tag}scan" if is_folder else path.with_name(f".{path.name}.scan")

    def files(self, plans: Sequence[CopyPlan], inputs: Sequence[InputFile]) -> Iterator[Path]:
        """The existing files that the scan would replace."""
        yield from self.rows.existing() if self.rows else ()
        for plan in plans:
            if plan.path.exists():
                yield from filter(Path.is_file, dict.fromkeys(map(plan.target, inputs)))


def refuse_inputs(paths: Sequence[Path], inputs: Sequence[InputFile]) -> None:
    """Raises if any of the existing `paths` is an input, under whatever name."""
    taken = {(status.st_dev, status.st_ino): path for path in paths for status in [path.stat()]}
    sizes = {path.stat().st_size for path in paths}
    for file in inputs:
        if file.path == STDIN or (
            file.size in sizes and file.filesystem is None and Path(file.path).exists()
        ):
            status = os.fstat(0) if file.path == STDIN else Path(file.path).stat()
            if path := taken.get((status.st_dev, status.st_ino)):
                raise Error(f"{path} is one of the inputs, and is never overwritten")
