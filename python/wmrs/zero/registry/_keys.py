"""A registry's keys: RSA to unwrap its data key, and Ed25519 to sign its log."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from cryptography.exceptions import InvalidSignature, InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from wmrs import Error, _core

PathLike = str | os.PathLike[str]
OAEP = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None)
_NONCE_BYTES = 12
_MOST_KEY_BYTES = 1 << 16


def canonical(fields: dict[str, Any]) -> bytes:
    """The one spelling that is hashed and signed."""
    return json.dumps(fields, sort_keys=True, separators=(",", ":")).encode()


def sha256(*parts: bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8, "little") + part)
    return digest.hexdigest()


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


def _private_keys(path: PathLike, passphrase: str | None) -> list[Any]:
    def load(block: bytes) -> Any:
        secret = (passphrase or "").encode() if b"ENCRYPTED" in block[:40] else None
        return serialization.load_pem_private_key(block, secret)

    try:
        return [*map(load, _blocks(path))]
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise Error(f"{path} is not a private key, or its passphrase is missing or wrong") from None


def author_key(path: PathLike, passphrase: str | None = None) -> Ed25519PrivateKey:
    match _private_keys(path, passphrase):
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
    raise Error(f"{path} is not a registry's public key")


class PrivateKeys(NamedTuple):
    unwrapping: rsa.RSAPrivateKey
    signing: Ed25519PrivateKey

    @classmethod
    def generate(cls) -> "PrivateKeys":
        return cls(rsa.generate_private_key(65537, 3072), Ed25519PrivateKey.generate())

    @classmethod
    def load(cls, path: PathLike, passphrase: str | None) -> "PrivateKeys":
        match _private_keys(path, passphrase):
            case [rsa.RSAPrivateKey() as unwrapping, Ed25519PrivateKey() as signing]:
                return cls(unwrapping, signing)
        raise Error(f"{path} is not a registry's private key")

    def private_pem(self, passphrase: str | None) -> bytes:
        lock: serialization.KeySerializationEncryption = serialization.NoEncryption()
        if passphrase:
            lock = serialization.BestAvailableEncryption(passphrase.encode())
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock
        return self.unwrapping.private_bytes(*form) + self.signing.private_bytes(*form)

    def public_pem(self) -> bytes:
        form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        return self.signing.public_key().public_bytes(*form)


class Vault:
    """AES-256-GCM under the data key. A record opens only under the name that it was given."""

    def __init__(self, data_key: bytes) -> None:
        self._cipher = AESGCM(data_key)
        self._tag_key = hashlib.sha256(b"wmrs registry tags" + data_key).digest()

    def seal(self, name: bytes, content: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, content, name)

    def open(self, name: bytes, sealed: bytes) -> bytes:
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], name)
        except (InvalidTag, ValueError, TypeError):
            raise Error(f"the registry is damaged: its {name.decode()} does not decrypt") from None

    def tag(self, text_sha256: str) -> bytes:
        """Finds a text's entries, and tells nothing of the text without the key."""
        return hashlib.blake2b(text_sha256.encode(), key=self._tag_key, digest_size=16).digest()
