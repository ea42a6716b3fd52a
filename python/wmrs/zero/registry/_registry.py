"""Registers texts, and checks others against them."""

import json
import os
import secrets
import sqlite3
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import groupby, islice, tee
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from wmrs import Error, _files, _signatures
from wmrs._files import PathLike, canonical
from wmrs.zero._calibration import Calibration, calibration_for
from wmrs.zero._comparison import FEWEST_UNITS, Comparison, aligned, threshold_of
from wmrs.zero._fingerprint import DEFAULT_ENCODER, Fingerprint, Fingerprinter
from wmrs.zero._space import Encodes, Space
from wmrs.zero.registry import _merkle, _receipts, _search, _store, _timestamps
from wmrs.zero.registry._keys import OAEP, PrivateKeys, Vault, sha256
from wmrs.zero.registry._search import Check, Match, sketches_name

Text = str | bytes | Fingerprint
Receipt = dict[str, Any]
_WORKS_A_COMMIT = 64
_LONGEST_LABEL = 1000


def private_key_path(path: PathLike) -> Path:
    return Path(f"{os.fspath(path)}.key")


def public_key_path(path: PathLike) -> Path:
    return Path(f"{os.fspath(path)}.pub")


def details_name(number: int) -> bytes:
    return b"record %d" % number


def _signed_head(keys: PrivateKeys, id: str, tree: _merkle.Frontier, time: str) -> dict[str, Any]:
    head = {"registry": id, "size": tree.size, "root": tree.root().hex(), "time": time}
    return head | {"signature": keys.signing.sign(_store.head_message(head)).hex()}


def _check_work(label: str, text: Fingerprint, warns: bool) -> None:
    if not isinstance(label, str) or len(label) > _LONGEST_LABEL:
        raise Error(f"a label is text of at most {_LONGEST_LABEL} characters")
    if text.is_empty:
        raise Error(f"`{label or 'the text'}` is empty, so there is nothing to register")
    if warns and len(text) < FEWEST_UNITS:
        lack = f"has under {FEWEST_UNITS} sentences of its own, so only the same text will match it"
        warnings.warn(f"`{label or 'the text'}` {lack}", stacklevel=2)


class Registry:
    """One SQLite file of encrypted fingerprints under a signed log. It holds no text.

    Threads can share it, and processes can share its file.

    Args:
        key: The private key's file; by default the registry's name with ".key" added.
        encoder: Where the registry's encoder is now, if it has moved. It is loaded with `options`.
    """

    def __init__(
        self,
        path: PathLike,
        key: PathLike | None = None,
        *,
        passphrase: str | None = None,
        encoder: PathLike | Encodes | None = None,
        calibration: Calibration | PathLike | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> None:
        self._store, self._lock, self._index = (
            _store.Store(path),
            threading.RLock(),
            _search.Index(),
        )
        self._keys = PrivateKeys.load(key or private_key_path(path), passphrase)
        self._public = self._keys.signing.public_key().public_bytes_raw()
        with self._store.transaction():
            if self._store.fact("public_key") != self._public:
                raise Error(f"{key or private_key_path(path)} is not the private key of {path}")
            if self._store.head(self._public)["registry"] != self._store.id():
                raise Error(f"{path} is damaged: its keys or settings have been changed")
            self._vault = Vault(self._keys.unwrapping.decrypt(self._store.fact("data_key"), OAEP))
            self.space = Space.from_bytes(self._vault.open(b"settings", self._store.fact("space")))
        self._encoder, self._options, self._threads = (
            encoder or self.space.encoder,
            options,
            threads,
        )
        self._calibration = calibration_for(self.space.encoder, calibration)

    @classmethod
    def create(
        cls,
        path: PathLike,
        key: PathLike | None = None,
        *,
        passphrase: str | None = None,
        encoder: PathLike | Encodes = DEFAULT_ENCODER,
        **options: Any,
    ) -> "Registry":
        """Writes the registry, its private key, and its public key under its name and ".pub"."""
        private, public = Path(key or private_key_path(path)), public_key_path(path)
        for taken in filter(Path.exists, (Path(path), private, public)):
            raise Error(f"{taken} exists, and a registry and its keys are never overwritten")
        if isinstance(encoder, str | os.PathLike) and Path(encoder).exists():
            encoder = Path(encoder).resolve()
        model = Fingerprinter(encoder, **options).encoder
        keys, data_key = PrivateKeys.generate(), secrets.token_bytes(32)
        facts = {
            "public_key": keys.signing.public_key().public_bytes_raw(),
            "data_key": keys.unwrapping.public_key().encrypt(data_key, OAEP),
            "space": Vault(data_key).seal(
                b"settings", Space.of(model, secrets.token_bytes(32)).to_bytes()
            ),
        }
        head = _signed_head(keys, sha256(*facts.values()), _merkle.Frontier(), _store.now())
        try:
            _files.create(Path(path), b"", 0o600)
            _files.create(private, keys.private_pem(passphrase), 0o600)
            _files.create(public, _signatures.public_pem(keys.signing), 0o644)
            with closing(sqlite3.connect(path)) as sql, sql:
                sql.executescript(_store.SCHEMA)
                sql.executemany(
                    "INSERT INTO facts VALUES (?, ?)", [*facts.items(), ("head", canonical(head))]
                )
        except (OSError, sqlite3.Error) as error:
            raise Error(f"cannot make the registry: {error}") from None
        return cls(path, private, passphrase=passphrase, encoder=model)

    @cached_property
    def fingerprinter(self) -> Fingerprinter:
        """Makes this registry's fingerprints, which `add` and `check` take in place of texts."""
        is_own = self._encoder == self.space.encoder
        pinned: dict[str, Any] = {"revision": self.space.revision} if is_own else {}
        return Fingerprinter(self._encoder, _space=self.space, **pinned | self._options)

    @contextmanager
    def _at_head(self, *, writes: bool = False) -> Iterator[dict[str, Any]]:
        with self._lock, self._store.transaction(writes=writes):
            yield self._store.head(self._public)

    def _fingerprints(self, texts: Iterable[Text]) -> Iterator[Fingerprint]:
        for is_made, run in groupby(texts, lambda it: isinstance(it, Fingerprint)):
            alike: Iterator[Any] = run
            for text in alike if is_made else self.fingerprinter.all(alike):
                if text.space != self.space.id:
                    raise Error("this fingerprint was not made by this registry's `fingerprinter`")
                yield text

    def add(
        self, text: Text, label: str = "", *, author: PathLike | None = None, warn: bool = True
    ) -> Receipt:
        """Registers a text, and returns its receipt once that is on the disk.

        The same text and label again get the first entry's receipt. `author` is the file of an
        Ed25519 key with which the registrant signs the entry. `warn` tells of a text that is too
        short for a reworded copy to be found.
        """
        return next(self.add_all([(label, text)], author=author, warn=warn))

    def add_all(
        self,
        works: Iterable[tuple[str, Text]],
        *,
        author: PathLike | None = None,
        warn: bool = True,
    ) -> Iterator[Receipt]:
        """As `add` for each label and text. It registers as its receipts are taken."""
        signer = None if author is None else _signatures.signing_key(author)
        labels, texts = tee(works)
        pairs = zip(
            (it[0] for it in labels), self._fingerprints(it[1] for it in texts), strict=True
        )
        while batch := [*islice(pairs, _WORKS_A_COMMIT)]:
            for label, text in batch:
                _check_work(label, text, warn)
            yield from map(self.receipt, self._append(batch, signer))

    def _details(self, number: int) -> tuple[dict[str, Any], bytes]:
        sealed = self._store.value("SELECT details FROM entries WHERE number = ?", number)
        fields, _, matrix = self._vault.open(details_name(number), sealed).partition(b"\n")
        return json.loads(fields), matrix

    def _entries_of(self, text: Fingerprint) -> list[int]:
        query = "SELECT number FROM entries WHERE tag = ? ORDER BY number"
        rows = self._store.sql.execute(query, (self._vault.tag(text.text_sha256),)).fetchall()
        return [it for (it,) in rows if self._details(it)[0]["text_sha256"] == text.text_sha256]

    def _append(
        self, works: Sequence[tuple[str, Fingerprint]], signer: Ed25519PrivateKey | None
    ) -> list[int]:
        author, numbers = signer and signer.public_key().public_bytes_raw().hex(), []
        with self._at_head(writes=True) as head:
            tree, time = (
                _merkle.Frontier(head["size"], self._store.node),
                _store.now(),
            )
            # Signing on top of a changed tree would make the change the truth.
            if tree.root().hex() != head["root"]:
                raise Error(f"{self._store.path} is damaged: its log is not the signed one")
            for label, text in works:
                known = ((it, self._details(it)[0]) for it in self._entries_of(text))
                same = [
                    it for it, was in known if (was["label"], was["author_key"]) == (label, author)
                ]
                fields = {"label": label, "author_key": author}
                numbers.append(same[0] if same else self._insert(tree, time, text, fields, signer))
            if tree.size > head["size"]:
                signed = canonical(_signed_head(self._keys, head["registry"], tree, time))
                self._store.sql.execute("UPDATE facts SET value = ? WHERE name = 'head'", (signed,))
        return numbers

    def _insert(
        self,
        tree: _merkle.Frontier,
        time: str,
        text: Fingerprint,
        fields: dict[str, Any],
        signer: Ed25519PrivateKey | None,
    ) -> int:
        number, tag, sql = tree.size + 1, self._vault.tag(text.text_sha256), self._store.sql
        fields |= {"salt": secrets.token_hex(16), "text_sha256": text.text_sha256}
        fields |= {"sketches_sha256": sha256(text.sketches), "is_cjk": text.is_cjk}
        sketches = self._vault.seal(sketches_name(number), text.sketches)
        details = self._vault.seal(details_name(number), canonical(fields) + b"\n" + text.matrix)
        committed = _receipts.commitment(fields)
        entry = {
            "number": number,
            "time": time,
            "commitment": committed,
            "record": sha256(tag, sketches, details),
        }
        if signer:
            signature = signer.sign(_receipts.author_message(committed)).hex()
            entry |= {"author_key": fields["author_key"], "author_signature": signature}
        leaf = canonical(entry)
        sql.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", (number, leaf, tag, details))
        sql.execute("INSERT INTO sketches VALUES (?, ?)", (number, sketches))
        sql.executemany("INSERT INTO nodes VALUES (?, ?)", tree.append(leaf))
        return number

    def _receipt(self, number: int, head: dict[str, Any]) -> Receipt:
        receipt = _receipts.receipt_of(self._store, number, self._details(number)[0], head)
        query = (
            "SELECT tag, sealed, details FROM entries JOIN sketches USING (number) WHERE number = ?"
        )
        entry, record = receipt["entry"], sha256(*self._store.row(query, number))
        is_own = (entry["number"], entry["record"]) == (number, record)
        if not (is_own and _receipts.is_proved(entry, receipt, self._public)):
            raise Error(f"{self._store.path} is damaged: entry {number} is not the signed one")
        return receipt

    def receipt(self, number: int) -> Receipt:
        """An entry's receipt under the latest head, with the first timestamp that covers it."""
        with self._at_head() as head:
            if not 1 <= number <= head["size"]:
                raise Error(f"there is no entry {number}: the registry has {head['size']:,}")
            return self._receipt(number, head)

    def head(self, since: int | None = None) -> dict[str, Any]:
        """The signed head to publish, with a proof that it goes on from the log of size `since`."""
        with self._at_head() as head:
            if since is None:
                return head
            if not 1 <= since <= head["size"]:
                raise Error(f"the log never had size {since}: it has {head['size']:,} entries")
            proof = _merkle.consistency_proof(self._store.node, since, head["size"])
            return head | {"since": since, "proof": [it.hex() for it in proof]}

    def timestamp(self, url: str, authority: PathLike) -> dict[str, Any]:
        """Has the head stamped by the RFC 3161 authority at `url`, whose certificate is given."""
        head = self.head()
        token = _timestamps.request_stamp(message := _store.head_message(head), url, authority)
        with self._at_head(writes=True):
            row = head["size"], canonical(head), token
            self._store.sql.execute("INSERT OR IGNORE INTO stamps VALUES (?, ?, ?)", row)
        return head | {"timestamped_at": _timestamps.stamped_time(token, message, authority)}

    def compare(self, a: Text, b: Text) -> Comparison:
        """As `wmrs.zero.compare`, with this registry's encoder and calibration."""
        first, second = self._fingerprints([a, b])
        return aligned(first, second, self._calibration)

    def check(self, text: Text, *, once: bool = False) -> Check:
        """The registered works that a text matches.

        The first check decrypts all sketches, and keeps them in memory for later ones. With `once`
        it keeps none.
        """
        return self._check(next(self._fingerprints([text])), once)

    def check_all(self, texts: Iterable[Text]) -> Iterator[Check]:
        return map(self._check, self._fingerprints(texts))

    def _check(self, text: Fingerprint, once: bool = False) -> Check:
        with self._at_head() as head:
            index = self._index
            if once:
                index = _search.Index(_search.Only(text, self._entries_of(text), self._threads))
            index.catch_up(self._store, self._vault, head["size"])
        # Other processes may write meanwhile, since a search reads only what is in memory.
        with self._lock:
            works, near = len(index), index.near(text, self._threads)
        least, pared = threshold_of(self._calibration), _search.without(text, near.common)
        found = dict.fromkeys(index.scoring(pared.sketches, near.others, least), pared)
        found |= dict.fromkeys(index.scoring(text.sketches, near.wholes, least), text)
        with self._at_head() as head:
            own = [it for it in self._entries_of(text) if it <= works]
            found |= dict.fromkeys(own, text)
            compared = (
                self._match(found[it], it, index.sketches(it), own, head) for it in sorted(found)
            )
            matches = [it for it in compared if it]
        is_short = len(pared) < FEWEST_UNITS
        return Check(
            "match" if matches else "too_short" if is_short else "no_match",
            matches,
            works,
            len(near.common) + text.boilerplate,
        )

    def _match(
        self, text: Fingerprint, number: int, sketches: bytes, own: list[int], head: dict[str, Any]
    ) -> Match | None:
        fields, matrix = self._details(number)
        stored = {name: fields[name] for name in ("text_sha256", "is_cjk")}
        work = Fingerprint(text.encoder, text.space, sketches, matrix, **stored)
        found = aligned(text, work, self._calibration)
        if found.status != "match" and number not in own:
            return None
        return Match(
            number=number,
            label=fields["label"],
            registered_at=self._receipt(number, head)["entry"]["time"],
            is_identical=number in own,
            is_earlier=number < own[0] if own else None,
            score=found.score,
            coverage=found.coverage_a,
            coverage_of_work=found.coverage_b,
            pearson=found.pearson,
            p_value=found.p_value,
            expected_by_chance=found.p_value and found.p_value * head["size"],
        )

    def __len__(self) -> int:
        return int(self.head()["size"])

    def close(self) -> None:
        self._store.sql.close()

    def __enter__(self) -> "Registry":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
