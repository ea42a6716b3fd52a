"""Reads the files that a command is given, and keeps its outputs off them."""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from wmrs import Error, _core
from wmrs._key import files_of


def read_bytes(name: str) -> bytes:
    """The content of a file, or of stdin for "-"."""
    with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
        content = file.read(_core.MAX_DOCUMENT_SIZE + 1)
    if len(content) > _core.MAX_DOCUMENT_SIZE:
        raise Error(f"it is over the limit of {_core.MAX_DOCUMENT_SIZE >> 20} MiB")
    return content


def read_text(name: str) -> str:
    try:
        return _core.decode(read_bytes(name))
    except Error as error:
        raise Error(f"{'stdin' if name == '-' else name}: {error}") from None


def read_secret(name: str | None) -> str | None:
    """From a file or stdin, or else from the environment: others can see a command line."""
    return read_text(name).strip() if name else os.environ.get("WMRS_SECRET") or None


def refuse_old_key(name: str | None) -> None:
    """Saving would refuse too, but only after the work."""
    if name and Path(name).exists():
        raise Error(f"{name} exists, and a key is never overwritten; choose another name")


def read_objects(name: str) -> list[Any]:
    """The JSON objects of a file, however they are laid out."""
    text, decoder = read_text(name).strip(), json.JSONDecoder()
    found: list[Any] = []
    try:
        at = 0
        while at < len(text) or not found:
            value, at = decoder.raw_decode(text, at)
            found.append(value)
            while text[at : at + 1].isspace():
                at += 1
    except (ValueError, RecursionError) as error:
        place = f", at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise Error(f"{name} is not JSON{place}") from None
    return found


def refuse_own_files(outputs: Iterable[str], keys: Iterable[str], inputs: Iterable[str]) -> None:
    own = [
        it
        for it in (*map(Path, inputs), *(it for key in keys for it in files_of(key)))
        if it.exists()
    ]
    for output in filter(Path.exists, map(Path, outputs)):
        if any(map(output.samefile, own)):
            raise Error(f"{output} is an input or part of a key, and is never overwritten")
