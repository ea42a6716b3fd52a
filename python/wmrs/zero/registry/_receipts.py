"""Receipts, which show with no registry at hand that a text was registered, and when."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from wmrs import Error
from wmrs._files import PathLike, canonical
from wmrs._signatures import is_signed, public_key
from wmrs.zero._fingerprint import split, text_sha256
from wmrs.zero.registry import _merkle
from wmrs.zero.registry._keys import sha256
from wmrs.zero.registry._store import Store, head_message, is_signed_head
from wmrs.zero.registry._timestamps import stamped_time

KIND = "wmrs receipt"
OPENING = ("salt", "label", "text_sha256", "sketches_sha256")


def commitment(opening: Mapping[str, Any]) -> str:
    """All that the log shows of a work."""
    return sha256(b"wmrs registry entry 1", canonical({name: opening[name] for name in OPENING}))


def author_message(committed: str) -> bytes:
    return f"wmrs registry author 1\n{committed}".encode()


def proof_of(store: Store, number: int, head: dict[str, Any]) -> dict[str, Any]:
    proof = _merkle.inclusion_proof(store.node, number - 1, head["size"])
    return {"head": head, "proof": [it.hex() for it in proof]}


def is_proved(entry: dict[str, Any], proved: Mapping[str, Any], public: bytes) -> bool:
    head, proof = proved["head"], [*map(bytes.fromhex, proved["proof"])]
    place = entry["number"] - 1, head["size"], proof, bytes.fromhex(head["root"])
    return is_signed_head(head, public) and _merkle.is_included(canonical(entry), *place)


def receipt_of(
    store: Store, number: int, opening: Mapping[str, Any], head: dict[str, Any]
) -> dict[str, Any]:
    entry = json.loads(store.value("SELECT leaf FROM entries WHERE number = ?", number))
    receipt = {
        "kind": KIND,
        "format": 1,
        "entry": entry,
        "opening": {it: opening[it] for it in OPENING},
    }
    query = "SELECT head, token FROM stamps WHERE size >= ? ORDER BY size LIMIT 1"
    for stamped, token in store.sql.execute(query, (number,)).fetchall():
        receipt["timestamp"] = proof_of(store, number, json.loads(stamped)) | {"token": token.hex()}
    return receipt | proof_of(store, number, head)


@contextmanager
def reading(what: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError):
        raise Error(f"this is not a whole {what}") from None


def verify(
    receipt: Mapping[str, Any],
    registry_key: PathLike,
    *,
    text: str | bytes | None = None,
    authority: PathLike | None = None,
    later_head: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """What `receipt` proves, or an `Error` that says why it proves nothing.

    Args:
        registry_key: The file of the registry's public key, from a source that you trust.
        text: Must be the registered text, but for white space.
        authority: The certificate of the authority whose timestamp the receipt must hold.
        later_head: From `Registry.head(since=...)`; its log must go on from the receipt's.
    """
    public = public_key(registry_key)
    with reading("receipt"):
        if receipt["kind"] != KIND or receipt["format"] != 1:
            raise Error("this is not a receipt of format 1; a newer one needs a newer wmrs")
        entry, opening, head = receipt["entry"], receipt["opening"], receipt["head"]
        if not is_signed_head(head, public):
            raise Error("the receipt is not signed by this registry's key")
        if not is_proved(entry, receipt, public) or commitment(opening) != entry["commitment"]:
            raise Error("the receipt has been changed: its entry is not the one in the signed log")
        if text is not None and text_sha256(split(text)[0]) != opening["text_sha256"]:
            raise Error("this is not the text that the receipt is for")
        author = entry.get("author_key")
        message = author_message(entry["commitment"])
        if author and not is_signed(bytes.fromhex(author), entry["author_signature"], message):
            raise Error("the registrant's signature is not valid")
        facts = {
            "number": entry["number"],
            "label": opening["label"],
            "registered_at": entry["time"],
        }
        facts |= {"author_key": author, "is_text_checked": text is not None, "timestamped_at": None}
        if authority is not None:
            if "timestamp" not in receipt or not is_proved(
                entry, stamp := receipt["timestamp"], public
            ):
                raise Error(
                    "the receipt has no timestamp of this entry; ask the registry for a new one"
                )
            token = bytes.fromhex(stamp["token"])
            facts["timestamped_at"] = stamped_time(token, head_message(stamp["head"]), authority)
    if later_head is not None:
        _check_growth(head, later_head, public)
    return facts


def _check_growth(old: dict[str, Any], later: Mapping[str, Any], public: bytes) -> None:
    with reading("head with a proof since the receipt's size"):
        proof, roots = (
            [*map(bytes.fromhex, later["proof"])],
            [bytes.fromhex(it["root"]) for it in (old, later)],
        )
        grows = _merkle.is_consistent(old["size"], roots[0], later["size"], proof, roots[1])
        if not (grows and is_signed_head(dict(later), public)):
            raise Error("the later head does not go on from the receipt's log")
