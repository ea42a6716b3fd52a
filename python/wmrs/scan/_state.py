"""The folder in which a scan keeps its lock, its checkpoint and its spilled hashes."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from wmrs import Error
from wmrs._files import write_json, writing

FORMAT = 1


class State:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.work = folder / "work"
        self._file = folder / "state.json"

    def read(self) -> dict[str, Any] | None:
        if not self._file.exists():
            return None
        try:
            content: dict[str, Any] = json.loads(self._file.read_bytes())
            if content["format"] == FORMAT:
                return content
        except (ValueError, KeyError, TypeError):
            pass
        raise Error(f"{self._file} is damaged or from a newer wmrs; delete its folder to restart")

    def write(self, content: dict[str, Any]) -> None:
        write_json(self._file, {"format": FORMAT, **content})

    def clear_work(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)

    def clear(self) -> None:
        self._file.unlink(missing_ok=True)
        self.clear_work()


@contextmanager
def held(folder: Path | None) -> Iterator[State]:
    """The state in `folder`, for this process alone; or one that lasts as long as the scan."""
    if folder is None:
        with tempfile.TemporaryDirectory(prefix="wmrs-") as temporary:
            yield State(Path(temporary))
        return
    with writing(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "lock").acquire(timeout=0)
    except Timeout:
        raise Error(f"another scan is writing this output: it holds {folder / 'lock'}") from None
    try:
        with lock:
            yield State(folder)
    finally:
        if not (folder / "state.json").exists():
            shutil.rmtree(folder, ignore_errors=True)
