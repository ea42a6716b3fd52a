"""Where a scan writes, and the guards that keep it off files that it did not make."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from pathlib import Path

from wmrs import Error
from wmrs._files import PathLike, writing
from wmrs._formats import format_of
from wmrs.scan._copies import CopyPlan
from wmrs.scan._inputs import STDIN, InputFile
from wmrs.scan._journal import is_stream
from wmrs.scan._rows import RowsPlan
from wmrs.scan._state import State, held


def local_path(name: PathLike) -> Path:
    if "://" in os.fspath(name):
        raise Error("outputs must be local paths, since resuming rewrites their ends")
    path = Path(name)
    if os.fspath(name).endswith(("/", os.sep)):
        with writing(path):
            path.mkdir(parents=True, exist_ok=True)
    return path if is_stream(path) else path.resolve()


def _beside(path: Path) -> Path:
    """kept.jsonl.gz has kept.unreadable.jsonl.gz, and the folder kept has kept.unreadable."""
    if is_stream(path):
        raise Error("with a copy to a pipe, name a file for unreadable records with --unreadable")
    stem, dot, extensions = path.name.partition(".")
    if path.is_dir() or format_of(path.name) is None:
        stem, dot, extensions = path.name, "", ""
    return path.with_name(f"{stem}.unreadable{dot}{extensions}")


def _is_match(path: Path, pattern: str) -> bool:
    """As a glob would match, and where it has `**`, more widely."""
    return fnmatch(str(path), pattern) if "**" in pattern else path.match(pattern)


def refuse_skipped(skipped: Sequence[str]) -> None:
    if skipped:
        raise Error(
            f"a copy would lack {len(skipped):,} files of no known format, such as {skipped[0]}; "
            "name the files to read, or give --format"
        )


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
        self._named = [*([self.rows.path] if self.rows else []), *self.copies.values()]
        if self.copies and "unreadable" not in self.copies:
            self.copies["unreadable"] = _beside(next(iter(self.copies.values())))
        self.paths = [*([self.rows.path] if self.rows else []), *self.copies.values()]
        if any(a.is_relative_to(b) for a in self.paths for b in self.paths if a is not b):
            raise Error("each output needs a path of its own, and none may lie inside another")
        self._tag = tag

    def _hidden_folder(self, path: Path) -> Path:
        is_rows = self.rows is not None and path == self.rows.path
        is_folder = path.is_dir() or not (path.suffix if is_rows else format_of(path.name))
        return path / f".{self._tag}scan" if is_folder else path.with_name(f".{path.name}.scan")

    @contextmanager
    def held(self) -> Iterator[State]:
        """Locks every output. The state is with the first, unless the scan cannot be resumed."""
        folders = [self._hidden_folder(path) for path in self._named if not is_stream(path)]
        with ExitStack() as locks:
            states = [locks.enter_context(held(folder)) for folder in folders]
            is_resumable = states and len(states) == len(self._named)
            yield states[0] if is_resumable else locks.enter_context(held(None))

    def holds(self, path: Path) -> bool:
        return any(path.is_relative_to(own) for own in self.paths)

    def refuse_inside(self, inputs: Sequence[str]) -> None:
        """Shards divide one list of files, which no shard's output may grow."""
        for given in inputs:
            pattern = str(Path(given).resolve())
            for path in (path for path in self.paths if not is_stream(path)):
                places = (path / "part-0.jsonl", path, *path.parents)
                if any(str(it) == pattern or _is_match(it, pattern) for it in places):
                    raise Error(f"with --shard, {path} must lie outside the input {given}")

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
