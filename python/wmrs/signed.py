"""A verifier's signed results, which anyone can check offline. Needs the `service` extra."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from wmrs import Error, __version__, _core, _files
from wmrs._extras import extra
from wmrs._files import PathLike

with extra("service"):
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    from wmrs import _signatures

_KIND = "wmrs result"
Document = str | Sequence[int]


def content_sha256(document: Document) -> str:
    """Of a text's UTF-8, or of ids in decimal with commas between them."""
    text = document if isinstance(document, str) else ",".join(map(str, document))
    return hashlib.sha256(text.encode()).hexdigest()


def _pool_sha256(documents: Sequence[Document]) -> str:
    return content_sha256("".join(f"{content_sha256(it)}\n" for it in documents))


def _message(result: Mapping[str, Any]) -> bytes:
    fields = {name: value for name, value in result.items() if name != "signature"}
    return f"{_KIND} 1\n".encode() + _files.canonical(fields)


class Signer:
    """Signs with the Ed25519 key in a PEM file. A missing one is made, and its ".pub" too."""

    def __init__(self, path: PathLike) -> None:
        path = Path(path)
        if not path.exists():
            if Path(f"{path}.pub").exists():
                raise Error(f"{path} is missing, and its public key is not; restore or move it")
            key = Ed25519PrivateKey.generate()
            with _files.writing(path):
                _files.create(path, _signatures.private_pem(key), 0o600)
                Path(f"{path}.pub").write_bytes(_signatures.public_pem(key))
        self._key = _signatures.signing_key(path)
        self.public_pem = _signatures.public_pem(self._key).decode()

    def sign(
        self,
        verdict: Mapping[str, Any],
        documents: Sequence[Document],
        prompt: Document | None = None,
        is_pooled: bool = False,
    ) -> dict[str, Any]:
        result = {
            "kind": _KIND,
            "format": 1,
            "content": "text" if isinstance(documents[0], str) else "ids",
            "content_sha256": _pool_sha256(documents)
            if is_pooled
            else content_sha256(documents[0]),
            "pooled": len(documents) if is_pooled else None,
            "prompt_sha256": None if prompt is None else content_sha256(prompt),
            **verdict,
            "detector": f"wmrs {__version__}",
            "time": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "signer": self._key.public_key().public_bytes_raw().hex(),
        }
        return result | {"signature": self._key.sign(_message(result)).hex()}


def _as_saved(text: str) -> Iterator[str]:
    """What a text may have been before an editor saved it."""
    plain = text.replace("\r\n", "\n")
    for lines in (plain, plain.removesuffix("\n"), f"{plain}\n"):
        for body in (lines, lines.replace("\n", "\r\n")):
            yield from (body, f"\ufeff{body}")


def _likeness(result: Mapping[str, Any], documents: Sequence[Document]) -> str:
    wanted = result["content_sha256"]
    if len(documents) != (result["pooled"] or 1):
        raise Error(f"the result is for {result['pooled'] or 1} texts, not {len(documents)}")
    if wanted == (_pool_sha256(documents) if result["pooled"] else content_sha256(documents[0])):
        return "identical"
    is_one_text = isinstance(documents[0], str) and not result["pooled"]
    if is_one_text and wanted in map(content_sha256, _as_saved(str(documents[0]))):
        return "identical but for line ends or a byte-order mark"
    raise Error("this is not the text that the result is for")


def verify(
    result: Mapping[str, Any], public_key: PathLike, *documents: Document | bytes
) -> dict[str, Any]:
    """What `result` states, or an `Error` that says why it proves nothing.

    Args:
        result: A signed result, or the whole answer that holds it.
        public_key: The file of the verifier's public key, from a source that you trust.
        documents: The text or ids that must be the tested ones; for a pooled test, all in order.
    """
    public = _signatures.public_key(public_key)
    if isinstance(result, Mapping):
        result = result.get("signed", result)
    if not isinstance(result, Mapping) or result.get("kind") != _KIND:
        raise Error('this is not a signed result; ask the verifier with "sign": true')
    if result.get("format") != 1:
        raise Error("the result is not of format 1; a newer one needs a newer wmrs")
    if result.get("signer") != public.hex():
        raise Error("the result is not signed with this key")
    if not _signatures.is_signed(public, str(result.get("signature")), _message(result)):
        raise Error("the result has been changed since it was signed")
    given = [_core.decode(it) if isinstance(it, bytes) else it for it in documents]
    if result["content"] == "ids":
        given = [_core.parse_ids(it) if isinstance(it, str) else it for it in given]
    facts = {name: result[name] for name in result if name not in ("kind", "format", "signature")}
    return facts | {"text_checked": _likeness(result, given) if given else None}
