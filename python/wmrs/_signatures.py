"""Ed25519 signatures, and keys in PEM files. Needs `cryptography`."""

import re
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from wmrs import Error, _core
from wmrs._files import PathLike

_MOST_KEY_BYTES = 1 << 16


def is_signed(public: bytes, signature: str, message: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(public).verify(bytes.fromhex(signature), message)
    except (InvalidSignature, ValueError):
        return False
    return True


def _blocks(path: PathLike) -> list[bytes]:
    try:
        with Path(path).open("rb") as file:
            text = _core.decode(file.read(_MOST_KEY_BYTES))
    except (OSError, Error) as error:
        raise Error(f"cannot read the key {path}: {error}") from None
    return re.findall(rb"-----BEGIN .+?-----END [A-Z ]+-----", text.encode(), re.DOTALL)


def private_keys(path: PathLike, passphrase: str | None) -> list[Any]:
    def load(block: bytes) -> Any:
        secret = (passphrase or "").encode() if b"ENCRYPTED" in block[:40] else None
        return serialization.load_pem_private_key(block, secret)

    try:
        return [*map(load, _blocks(path))]
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise Error(f"{path} is not a private key, or its passphrase is missing or wrong") from None


def signing_key(path: PathLike, passphrase: str | None = None) -> Ed25519PrivateKey:
    match private_keys(path, passphrase):
        case [Ed25519PrivateKey() as key]:
            return key
    raise Error(f"{path} is not an Ed25519 key; `openssl genpkey -algorithm ed25519` makes one")


def public_key(path: PathLike) -> bytes:
    try:
        match [*map(serialization.load_pem_public_key, _blocks(path))]:
            case [Ed25519PublicKey() as key]:
                return key.public_bytes_raw()
    except (ValueError, UnsupportedAlgorithm):
        pass
    raise Error(f"{path} is not an Ed25519 public key")


def private_pem(key: Any, passphrase: str | None = None) -> bytes:
    lock: serialization.KeySerializationEncryption = serialization.NoEncryption()
    if passphrase:
        lock = serialization.BestAvailableEncryption(passphrase.encode())
    pem: bytes = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock
    )
    return pem


def public_pem(key: Ed25519PrivateKey) -> bytes:
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(*form)
