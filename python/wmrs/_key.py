from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wmrs import _core, _model_files, peers
from wmrs._core import Error
from wmrs._model_files import Source

COPIES = {"tokenizer": "tokenizer.json", "bands": "bands.safetensors", "lexicon": "lexicon.tsv"}
"""For each field that names a file, how `save` ends the name of its copy beside the key."""
SECRET_FIELDS = ("secret", "secret_b", "secrets")
# These may need all 64 bits, which the integers of a key file lack.
_WIDE_FIELDS = (*SECRET_FIELDS, "table_seed")


def _plain(value: Any) -> Any:
    """What JSON should hold for a path or a numpy value."""
    return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist()


def _quoted(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [*map(_quoted, value)]
    return str(value) if type(value) is int else value


def _as_json(fields: Mapping[str, Any]) -> str:
    try:
        given = {name: value for name, value in fields.items() if value is not None}
        given |= {name: _quoted(given[name]) for name in _WIDE_FIELDS if name in given}
        return json.dumps(given, default=_plain)
    except (AttributeError, TypeError):
        raise Error("bad key: expected a mapping of names to text, numbers and lists") from None


def _path(path: Source) -> Source:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"expected the path of a key file, not {type(path).__name__}")
    return path


class Key:
    """The secret, and every setting that marking and detection must agree on.

    Make one with `generate`, `load` or `from_dict`. Each field but the secret is an attribute.
    A pickled key holds its secret, its tokenizer and any band table or lexicon.
    """

    def __init__(self, native: _core.Key) -> None:
        if not isinstance(native, _core.Key):
            raise Error("make a key with Key.generate, Key.load or Key.from_dict")
        self._native = native
        self._fields: dict[str, Any] = json.loads(native.fields(False))
        # Every verdict of the service reads these, and `__getattr__` is slow to be reached.
        self.id: str = self._fields["id"]
        self.scheme: str = self._fields["scheme"]

    @classmethod
    def generate(
        cls, tokenizer: Source | None = None, *, scheme: str = "greenlist", **fields: Any
    ) -> Key:
        """A key with a fresh secret.

        `tokenizer` is a hub name, a model's folder or a tokenizer.json; without one the key reads
        only ids. A peer scheme takes `vocab_size` from where that peer does, unless it is given.
        """
        fields = peers.complete({"scheme": scheme, "tokenizer": tokenizer, **fields})
        return cls._with_named_tokenizer(_core.Key.generate(_as_json(fields)))

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Key:
        """The key with these fields, which are those of a key file."""
        return cls._with_named_tokenizer(_core.Key.from_fields(_as_json(fields)))

    @classmethod
    def load(cls, path: Source) -> Key:
        """Reads a key file. Without the tokenizer's file beside it, the key reads only ids."""
        native = _core.Key.load(_path(path))
        name = native.unresolved_tokenizer()
        if name is not None and _model_files.is_hub_name(name):
            return cls._with_named_tokenizer(native)
        return cls(native)

    @classmethod
    def _with_named_tokenizer(cls, native: _core.Key) -> Key:
        name = native.unresolved_tokenizer()
        if name is not None:
            native = native.with_tokenizer(_model_files.tokenizer_file(name))
        return cls(native)

    def save(self, path: Source) -> None:
        """Writes the key with mode 0600, and its pinned files beside it. Never replaces a key."""
        self._native.save(_path(path))

    def to_dict(self, *, secret: bool = False) -> dict[str, Any]:
        """The key's fields. The secret is left out unless asked for."""
        fields: dict[str, Any] = json.loads(self._native.fields(secret))
        return fields

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["_fields"][name]
        except KeyError:
            raise AttributeError(f"this key has no public field {name!r}") from None

    def __repr__(self) -> str:
        return f"Key(scheme={self.scheme!r}, id={self.id!r})"

    def __deepcopy__(self, memo: object) -> Key:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        native = self._native
        return _unpickle, (native.fields(True), native.attachment(), native.tokenizer_json())


def _unpickle(fields: str, attachment: bytes, tokenizer_json: str | None) -> Key:
    native = _core.Key.from_parts(fields, attachment)
    if tokenizer_json is not None:
        native = native.with_tokenizer(_core.TokenizerFile(tokenizer_json))
    return Key(native)


def files_of(key_file: Source) -> list[Path]:
    """A key file, and the copies that `save` may have put beside it."""
    path = Path(key_file)
    return [path, *(path.with_name(f"{path.stem}.{end}") for end in COPIES.values())]


def key_from_parts(fields: Mapping[str, Any], attachment: bytes) -> Key:
    """The key with these fields, and this content for the file that they name."""
    return Key(_core.Key.from_parts(_as_json(fields), attachment))


def native_key(key: Key) -> _core.Key:
    if not isinstance(key, Key):
        raise Error(f"expected a wmrs.Key, not {type(key).__name__}; Key.load reads a key file")
    return key._native
