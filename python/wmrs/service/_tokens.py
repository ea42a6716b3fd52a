"""Who may call. A file holds each access token's hash, and never the token."""

import hashlib
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from filelock import FileLock

from wmrs import Error, _core, _files
from wmrs._files import PathLike

Quota = Annotated[int, msgspec.Meta(ge=1)] | Literal["unlimited"] | None


class Caller(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    """Appears in the log. Callers with the same name share a quota."""
    role: Literal["ordinary", "expert"] = "ordinary"
    quota: Quota = None
    """Verdicts an hour; by default the service's."""

    def __post_init__(self) -> None:
        if isinstance(self.quota, int) and self.quota < 1:
            raise Error("a quota is at least 1; to shut a caller out, do not let them in")
        if self.quota == "unlimited" and self.role != "expert":
            raise Error("only an expert can go without a quota: enough verdicts reveal the key")


class _TokenFile(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1]
    tokens: dict[str, Caller]
    """By SHA-256. A token has 256 random bits, so its hash need not be slow."""


def token_sha256(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()


def read_tokens(path: PathLike) -> dict[str, Caller]:
    try:
        return msgspec.json.decode(_core.decode(Path(path).read_bytes()), type=_TokenFile).tokens
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}; `wmrs token add` makes one") from None
    except (msgspec.DecodeError, Error):
        raise Error(f"{path} is not a token file of format 1; `wmrs token add` makes one") from None


@contextmanager
def _editing(path: Path) -> Iterator[dict[str, Caller]]:
    with _files.writing(path), FileLock(path.with_name(f".{path.name}.lock")):
        tokens = read_tokens(path) if path.exists() else {}
        yield tokens
        with _files.replacing(path, path.stat().st_mode if path.exists() else 0o600) as file:
            file.write(msgspec.json.format(msgspec.json.encode(_TokenFile(1, tokens))) + b"\n")


def add_token(path: PathLike, caller: Caller) -> str:
    """A new token for `caller`, which cannot be shown again. The file is made if it is missing."""
    try:
        msgspec.convert(msgspec.to_builtins(caller), Caller)
    except msgspec.ValidationError as error:
        raise Error(f"bad caller: {error}") from None
    if not re.fullmatch(r"[\w.@-]{1,64}", caller.name):
        raise Error("a name has up to 64 letters, digits and the signs . @ - _")
    token = f"wmrs_{secrets.token_urlsafe(32)}"
    with _editing(Path(path).resolve()) as tokens:
        if any(it.name == caller.name for it in tokens.values()):
            raise Error(f"`{caller.name}` has a token; revoke it first, or choose another name")
        tokens[token_sha256(token.encode())] = caller
    return token


def revoke_token(path: PathLike, name: str) -> None:
    with _editing(Path(path).resolve()) as tokens:
        if not (hashes := [hash for hash, caller in tokens.items() if caller.name == name]):
            raise Error(f"`{name}` has no token in {path}")
        for hash in hashes:
            del tokens[hash]


def list_tokens(path: PathLike) -> list[Caller]:
    return [*read_tokens(path).values()]
