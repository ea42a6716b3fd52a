"""A public promise of a key, which shows in a dispute that it was not chosen to fit the text."""

import hashlib
import hmac
from collections.abc import Mapping
from typing import Any

from wmrs import Error, Key
from wmrs._files import canonical
from wmrs._key import native_key
from wmrs._results import Baseline
from wmrs._schemes import traits

_KIND = "wmrs commitment"
# Names, and settings that no p-value depends on, may change afterwards.
_FREE_FIELDS = ("id", "tokenizer", "lexicon", "bands", "delta", "fpr", "p_threshold")


def _digest(key: Key, settings: dict[str, Any]) -> str:
    secret = bytes.fromhex(key.to_dict(secret=True)["secret"])
    # A plain hash: unlike an HMAC under the secret, no other secret can be made to open it.
    return hashlib.sha256(f"{_KIND} 1\n{secret.hex()}\n".encode() + canonical(settings)).hexdigest()


def _settings(key: Key, baseline: Baseline | None) -> dict[str, Any]:
    native_key(key)
    if not traits(key.scheme).is_own:
        raise Error(f"a {key.scheme} secret is short enough to be found from a commitment")
    settings = {name: value for name, value in key.to_dict().items() if name not in _FREE_FIELDS}
    return settings | ({"baseline_sha256": baseline.sha256} if baseline else {})


def commit(key: Key, baseline: Baseline | None = None) -> dict[str, Any]:
    """What to publish, with a date that others can check. It reveals nothing of the secret."""
    settings = _settings(key, baseline)
    return {"kind": _KIND, "format": 1, "settings": settings, "sha256": _digest(key, settings)}


def verify(key: Key, commitment: Mapping[str, Any], baseline: Baseline | None = None) -> None:
    """Raises `Error` unless `commitment` is of this secret, lexicon, settings and baseline."""
    is_whole = isinstance(commitment, Mapping) and isinstance(commitment.get("settings"), dict)
    if not is_whole or commitment.get("kind") != _KIND:
        raise Error("this is not a commitment; `wmrs commit` makes one")
    if commitment.get("format") != 1:
        raise Error("the commitment is not of format 1; a newer one needs a newer wmrs")
    ours, theirs = _settings(key, baseline), commitment["settings"]
    if changed := sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name)):
        raise Error(f"the key does not open the commitment: it differs in {', '.join(changed)}")
    if not hmac.compare_digest(_digest(key, ours).encode(), str(commitment.get("sha256")).encode()):
        raise Error("the key does not open the commitment: its secret is another")
