"""Makes a key from groups of words, and from the frequencies in a corpus."""

import os
import secrets
from collections.abc import Iterable, Sequence
from typing import Any

from wmrs import Error, Key
from wmrs._key import key_from_parts
from wmrs.lexical._evidence import Texts, baseline


def generate_key(
    lexicon: str | os.PathLike[str] | Iterable[Sequence[str]] | None = None,
    *,
    corpus: Texts | None = None,
    **fields: Any,
) -> Key:
    """A `lexical` key with a fresh secret, and with the other `fields` of a key file.

    Args:
        lexicon: A file, or groups of words. By default the built-in English one.
        corpus: Unmarked texts like those to be marked, whose word counts the key then pins.
    """
    fields = {"scheme": "lexical", "secret": secrets.token_hex(32), **fields}
    if lexicon is None or isinstance(lexicon, str | os.PathLike):
        key = Key.from_dict(fields | {"lexicon": lexicon})
    else:
        groups = list(lexicon)
        if any(isinstance(it, str) or not all(isinstance(w, str) for w in it) for it in groups):
            raise Error("expected groups of words, such as [['huge', 'enormous']]")
        lines = ["# wmrs lexicon, format 1", *map("\t".join, groups)]
        key = key_from_parts(
            fields | {"lexicon": "groups"}, "\n".join(lines).encode(errors="replace")
        )
    if corpus is None:
        return key
    counted = key._native.lexicon_with_counts(baseline(key, corpus).counts)
    unpinned = {"lexicon": "counted groups", "lexicon_sha256": None}
    return key_from_parts(key.to_dict(secret=True) | unpinned, counted.encode())
