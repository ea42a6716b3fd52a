"""The loaded keys, and the tests that can be made with them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wmrs import Detector, Error, Key, _core, lexical
from wmrs._files import PathLike
from wmrs._key import files_of
from wmrs._schemes import traits
from wmrs.service._limits import Refusal
from wmrs.service._watched import Watched

KeySource = Key | PathLike
_CACHE_BYTES = 256 << 20


class Test(NamedTuple):
    scanner: _core.Scanner
    keys: Sequence[Key]
    detectors: Sequence[_core.Detector]
    fpr: float
    effort: int


def _reads(key: Key, is_text: bool) -> bool:
    return is_text if key.scheme == "lexical" else not is_text or hasattr(key, "tokenizer")


class Keyring:
    def __init__(self, detectors: Sequence[Detector]) -> None:
        self.detectors = {it.key.id: it for it in detectors}
        if not detectors or len(self.detectors) < len(detectors):
            raise Error("the verifier needs at least one key, and each key once")
        keys = (it.key for it in detectors if it.key.scheme == "lexical")
        self._markers = {key.id: lexical.Marker(key) for key in keys}
        self._tests: dict[tuple[str | None, bool], Test] = {}

    def test(self, key_id: str | None, is_text: bool, fpr: float | None) -> Test:
        """Under one key, or under all that can read the input."""
        if fpr is None and (known := self._tests.get((key_id, is_text))):
            return known
        if key_id is not None and key_id not in self.detectors:
            raise Refusal(404, "no key with this id is loaded; /v1/info lists them")
        named = (it for id, it in self.detectors.items() if key_id in (None, id))
        if not (chosen := [it for it in named if _reads(it.key, is_text)]):
            wanted, other = ("text", "token ids") if is_text else ("token ids", "text")
            raise Refusal(422, f"the key does not read {wanted}; send {other}")
        natives = [it._native if fpr is None else it._native.with_fpr(fpr) for it in chosen]
        keys = [it.key for it in chosen]
        effort = sum(traits(key.scheme).effort for key in keys)
        rate = max(it.fpr() for it in natives)
        test = Test(_core.Scanner(natives, False, False), keys, natives, rate, effort)
        return self._tests.setdefault((key_id, is_text), test) if fpr is None else test

    def marker(self, key_id: str | None) -> tuple[str, lexical.Marker]:
        if key_id is None and len(self._markers) == 1:
            [key_id] = self._markers
        if key_id is None or key_id not in self._markers:
            raise Refusal(404, "marking needs one lexical key; name it as `key`")
        return key_id, self._markers[key_id]


def watched_keyring(
    sources: KeySource | Iterable[KeySource], fpr: float | None, threads: int | None
) -> Watched[Keyring]:
    given = (
        [*sources] if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]
    )
    try:
        paths = [Path(it).absolute() for it in given if not isinstance(it, Key)]
    except TypeError:
        raise Error("the keys are wmrs.Key objects, key files or folders of them") from None
    known: dict[str, Detector] = {}

    def key_files() -> Iterator[Path]:
        for path in paths:
            yield from sorted(path.glob("[!.]*.toml")) if path.is_dir() else [path]

    def with_their_copies() -> list[Path]:
        """A key may arrive before its tokenizer does."""
        return [it for key in key_files() for it in files_of(key) if it == key or it.exists()]

    def detector_of(key: Key) -> Detector:
        """A key that has not changed keeps its parsed tokenizer and its cache."""
        old = known.get(key.id)
        if old and old.key.to_dict(secret=True) == key.to_dict(secret=True):
            return old
        detector = Detector(key, fpr, threads=threads, cache_bytes=_CACHE_BYTES)
        detector.detect("Ready." if _reads(key, True) else [])
        return detector

    def load() -> Keyring:
        keys = [*(it for it in given if isinstance(it, Key)), *map(Key.load, key_files())]
        keyring = Keyring([*map(detector_of, keys)])
        # The first request should not have to build the usual test.
        with suppress(Refusal):
            keyring.test(None, True, None).scanner.detect("The keys are ready for use.", None)
        known.clear()
        known.update(keyring.detectors)
        return keyring

    return Watched("keys", with_their_copies, load)
