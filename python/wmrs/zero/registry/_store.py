"""The registry's SQLite file, and the signed head of its log."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from wmrs import Error
from wmrs._files import PathLike, canonical
from wmrs._signatures import is_signed
from wmrs.zero.registry import _merkle
from wmrs.zero.registry._keys import sha256

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"wmrs", "big")
_PATIENCE_SECONDS = 600
# Sketches have a table of their own, so that a search reads nothing else.
SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE entries (number INTEGER PRIMARY KEY, leaf BLOB NOT NULL, tag BLOB NOT NULL,
                      details BLOB NOT NULL);
CREATE INDEX entries_by_tag ON entries (tag);
CREATE TABLE sketches (number INTEGER PRIMARY KEY, sealed BLOB NOT NULL);
CREATE TABLE nodes (position INTEGER PRIMARY KEY, hash BLOB NOT NULL);
CREATE TABLE stamps (size INTEGER PRIMARY KEY, head BLOB NOT NULL, token BLOB NOT NULL);
"""


def now() -> str:
    return datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def head_message(head: dict[str, Any]) -> bytes:
    fields = {name: head[name] for name in ("registry", "size", "root", "time")}
    return b"wmrs registry head 1\n" + canonical(fields)


def is_signed_head(head: dict[str, Any], public: bytes) -> bool:
    return is_signed(public, head["signature"], head_message(head))


class Store:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise Error(f"there is no registry at {path}; `wmrs registry init` makes one")
        with self._named_failures():
            address = f"{self.path.absolute().as_uri()}?mode=rw"
            self.sql = sqlite3.connect(
                address, _PATIENCE_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
            self.sql.text_factory = bytes
            # A commit is the removal of the journal, so that too must reach the disk.
            self.sql.execute("PRAGMA synchronous = EXTRA")
            marks = self.value("PRAGMA application_id"), self.value("PRAGMA user_version")
        if marks[0] != _APPLICATION_ID:
            raise Error(f"{path} is not a registry")
        if marks[1] != FORMAT:
            raise Error(f"{path} is not of format 1; a newer registry needs a newer wmrs")

    @contextmanager
    def _named_failures(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise Error(f"cannot use the registry {self.path}: {error}") from None
        except (sqlite3.Error, ValueError, LookupError, TypeError) as error:
            raise Error(f"{self.path} is damaged, or is not a registry: {error}") from None

    @contextmanager
    def transaction(self, *, writes: bool = False) -> Iterator[None]:
        """Sees one state of the file. Writers take turns."""
        with self._named_failures(), self.sql:
            self.sql.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield

    def row(self, query: str, *values: Any) -> Any:
        if (row := self.sql.execute(query, values).fetchone()) is None:
            raise Error(f"{self.path} is damaged: a record is missing; run `wmrs registry audit`")
        return row

    def value(self, query: str, *values: Any) -> Any:
        return self.row(query, *values)[0]

    def fact(self, name: str) -> bytes:
        return bytes(self.value("SELECT value FROM facts WHERE name = ?", name))

    def node(self, level: int, index: int) -> bytes:
        place = _merkle.position(level, index)
        return bytes(self.value("SELECT hash FROM nodes WHERE position = ?", place))

    def id(self) -> str:
        """Every head signs it, so none of the registry's fixed parts can be exchanged."""
        return sha256(*map(self.fact, ("public_key", "data_key", "space")))

    def head(self, public: bytes) -> dict[str, Any]:
        """Only the latest is kept, so that no one can go back to an earlier one."""
        head: dict[str, Any] = json.loads(self.fact("head"))
        if not is_signed_head(head, public):
            raise Error(
                f"{self.path} is damaged, or is not this key's: its head is not signed by it"
            )
        return head
