"""Checks a whole registry against its signed head, with only the public key."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from typing import Any

from wmrs import Error
from wmrs._files import PathLike
from wmrs._signatures import public_key
from wmrs.zero.registry import _merkle
from wmrs.zero.registry._keys import sha256
from wmrs.zero.registry._receipts import reading
from wmrs.zero.registry._registry import public_key_path
from wmrs.zero.registry._store import Store, head_message, is_signed_head
from wmrs.zero.registry._timestamps import stamped_time

_MOST_FAULTS = 100
_BLOBS = [("entries", "tag"), ("entries", "details"), ("sketches", "sealed"), ("nodes", "hash")]
_ENTRIES = """SELECT number, CAST(leaf AS BLOB), CAST(tag AS BLOB), CAST(sealed AS BLOB),
    CAST(details AS BLOB) FROM entries LEFT JOIN sketches USING (number) ORDER BY number"""


def _entry_fault(number: int, leaf: bytes, record: list[bytes | None]) -> str | None:
    try:
        entry = json.loads(leaf)
        logged, digest = entry["number"], entry["record"]
    except (ValueError, LookupError, TypeError):
        return "is unreadable"
    if logged != number:
        return f"has been moved there from place {logged}"
    return (
        None
        if digest == sha256(*(it or b"" for it in record))
        else "has a changed or missing fingerprint"
    )


def _faults(store: Store, head: dict[str, Any], earlier: list[dict[str, Any]]) -> Iterator[str]:
    if head["registry"] != store.id():
        yield "the registry's keys or settings have been changed"
    tree, expected, are_nodes_right = _merkle.Frontier(), 1, True
    roots = dict.fromkeys((it["size"] for it in earlier), tree.root())
    nodes = store.sql.execute("SELECT position, hash FROM nodes ORDER BY position")
    for number, leaf, *record in store.sql.execute(_ENTRIES):
        if number != expected:
            yield f"entries {expected} to {number - 1} have been removed"
        made, expected = tree.append(leaf), number + 1
        if fault := _entry_fault(number, leaf, record):
            yield f"entry {number} {fault}"
        elif (
            made != (stored := nodes.fetchmany(len(made)))
            and are_nodes_right
            and tree.size == number
        ):
            yield f"entry {number}, or the log's hash of it, has been changed"
        are_nodes_right &= not fault and made == stored
        if tree.size in roots:
            roots[tree.size] = tree.root()
    if are_nodes_right and tree.size == head["size"] and nodes.fetchone():
        yield "the log holds hashes of entries that it does not have"
    for table, column in _BLOBS:
        if store.value(f"SELECT count(*) FROM {table} WHERE typeof({column}) != 'blob'"):
            yield f"the type of some `{column}` in `{table}` has been changed"
    counts = {tree.size, store.value("SELECT count(*) FROM sketches")}
    if counts != {head["size"]} or tree.root().hex() != head["root"]:
        yield f"the log of {tree.size:,} entries is not the signed one, which has {head['size']:,}"
    for it in earlier:
        if it["registry"] != head["registry"] or roots[it["size"]].hex() != it["root"]:
            yield "the log does not go on from that of {size:,} entries at {time}".format(**it)
    if (verdict := store.value("PRAGMA integrity_check(1)")) != b"ok":
        yield f"the file is damaged: {verdict.decode(errors='replace')}"


def audit(
    path: PathLike,
    registry_key: PathLike | None = None,
    *,
    witnesses: Iterable[Mapping[str, Any]] = (),
    authority: PathLike | None = None,
) -> dict[str, Any]:
    """`faults` lists each changed, removed or reordered entry, and is empty if all is well.

    Args:
        registry_key: The public key's file; by default the registry's name with ".pub" added.
        witnesses: Receipts and heads that were given out. Only these can show that the operator
            rewrote the log, or that the whole file is an older copy.
        authority: The certificate under which to check the registry's timestamps.
    """
    public, store = public_key(registry_key or public_key_path(path)), Store(path)
    with reading("receipt or head"):
        given = list(witnesses)
        earlier = [dict(it.get("head", it)) for it in given]
        tokens = {bytes.fromhex(it["timestamp"]["token"]) for it in given if "timestamp" in it}
        if not all(is_signed_head(it, public) for it in earlier):
            raise Error("a receipt or head to check against is not signed by this registry's key")
    with closing(store.sql), store.transaction():
        head, faults = store.head(public), []
        for size, stamped, token in store.sql.execute("SELECT * FROM stamps").fetchall():
            tokens.discard(token)
            earlier.append(json.loads(stamped))
            if earlier[-1]["size"] != size or not is_signed_head(earlier[-1], public):
                faults.append(f"the timestamped head of {size:,} entries has been changed")
            elif authority is not None:
                stamped_time(token, head_message(earlier[-1]), authority)
        faults += ["a timestamp that a receipt holds has been changed or removed"] * bool(tokens)
        faults += islice(_faults(store, head, earlier), _MOST_FAULTS)
    return {
        "entries": head["size"],
        "root": head["root"],
        "earlier_heads": len(earlier),
        "faults": faults,
    }
