"""A registry's keys: RSA to unwrap its data key, and Ed25519 to sign its log."""

import hashlib
import os
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from wmrs import Error
from wmrs._files import PathLike
from wmrs._signatures import private_keys, private_pem

OAEP = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None)
_NONCE_BYTES = 12


def sha256(*parts: bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8, "little") + part)
    return digest.hexdigest()


class PrivateKeys(NamedTuple):
    unwrapping: rsa.RSAPrivateKey
    signing: Ed25519PrivateKey

    @classmethod
    def generate(cls) -> "PrivateKeys":
        return cls(rsa.generate_private_key(65537, 3072), Ed25519PrivateKey.generate())

    @classmethod
    def load(cls, path: PathLike, passphrase: str | None) -> "PrivateKeys":
        match private_keys(path, passphrase):
            case [rsa.RSAPrivateKey() as unwrapping, Ed25519PrivateKey() as signing]:
                return cls(unwrapping, signing)
        raise Error(f"{path} is not a registry's private key")

    def private_pem(self, passphrase: str | None) -> bytes:
        return b"".join(private_pem(key, passphrase) for key in self)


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
