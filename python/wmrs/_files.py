"""Writes files so that a crash leaves none half written."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from wmrs._core import Error

PathLike = str | os.PathLike[str]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names the file in a failure to write it, such as a full disk."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole, with no wider permissions."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with writing(path):
            draft.unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                mode &= path.stat().st_mode
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def canonical(fields: dict[str, Any]) -> bytes:
    """The one spelling that is hashed and signed."""
    return json.dumps(fields, sort_keys=True, separators=(",", ":")).encode()


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(content).encode())


def create(path: Path, content: bytes, mode: int) -> None:
    """Fails if `path` exists."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
