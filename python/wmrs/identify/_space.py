"""The settings that are searched. Every list starts with its most usual value."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

from wmrs import Error, Key, peers
from wmrs._schemes import traits

Fields = dict[str, Any]

# Of widely used tokenizers and models.
KNOWN_SIZES = (
    *(32000, 32064, 32100, 32128, 32768, 49152, 50257, 50265, 50272, 50277, 50280, 50304, 50432),
    *(64000, 65024, 100277, 100352, 125696, 128256, 129280, 131072, 151643, 151646, 151665),
    *(151669, 151936, 152064, 200019, 200064, 201088, 250002, 250112, 250880, 256000, 262144),
)
_GAMMAS = (0.25, 0.5, 0.1, 0.75, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9, 0.05, 0.15, 0.35)
_SHARES = (0.1, 0.5, 0.05, 0.2, 0.3, 0.4, 0.75, 0.9)
_WIDTHS = (1, 2, 4, 3, 5)
_LONG_WIDTHS = (4, 3, 2, 1, 5, 6, 7, 8)
_PRFS = (
    *("additive", "anchored_minhash", "minhash", "skipgram", "anchored_skipgram"),
    *("multiplicative", "minfunc", "position", "simple_skip", "minskipgram", "noncomm"),
)
# At width 1 each of the others is one of these.
_ONE_TOKEN_PRFS = ("additive", "anchored_minhash", "minhash", "anchored_skipgram", "noncomm")
_SMALL_PERMUTATION = 30083


class Seeding(NamedTuple):
    """A scheme, with the settings that leave little or no trace of its mark if they are wrong."""

    fields: Fields
    tunings: Sequence[Fields] = ({},)
    """The settings that only weaken it."""


class Point(NamedTuple):
    """A place in each list."""

    seeding: int
    device: int
    size: int
    tuning: int


def _values(name: str, values: Sequence[Any]) -> list[Fields]:
    return [{name: value} for value in values]


_FROM_QUARTER = _values("gamma", _GAMMAS)
_FROM_HALF = _values("gamma", (0.5, 0.25, *_GAMMAS[2:]))


def _has_size(scheme: str) -> bool:
    return traits(scheme).size_from is not None


def _usual_seedings() -> Iterator[Seeding]:
    yield Seeding({"scheme": "hf_lefthash"}, _FROM_QUARTER)
    for scheme in ("vllm_gumbel", "sglang_gumbel"):
        yield Seeding({"scheme": scheme, "context_width": 4})
    for name in ("selfhash", "minhash", "skipgram"):
        yield Seeding(peers.seeding_scheme_fields(name), _FROM_QUARTER)
    yield Seeding({"scheme": "markllm_unigram"}, _FROM_HALF)
    for width in _WIDTHS:
        yield Seeding({"scheme": "hf_selfhash", "context_width": width}, _FROM_QUARTER)
        for prf, self_salt in [("anchored_minhash", True), ("additive", False)][: 1 + (width > 1)]:
            fields = {"prf": prf, "context_width": width, "self_salt": self_salt}
            yield Seeding({"scheme": "kgw_extended", **fields}, _FROM_QUARTER)
        left = {"context_width": width, "f_scheme": "time", "window_scheme": "left"}
        yield Seeding({"scheme": "markllm_kgw", **left}, _FROM_HALF)
        yield Seeding({"scheme": "greenlist", "context_width": width}, _FROM_QUARTER)
        yield Seeding({"scheme": "dlm_kgw", "context_width": width}, _FROM_QUARTER)
    yield Seeding({"scheme": "bands"}, _values("band_count", (4, 2, 8)))
    yield Seeding({"scheme": "kgw_simple", "select_green_tokens": False}, _FROM_HALF)


def _all_seedings(has_two_secrets: bool) -> Iterator[Seeding]:
    yield from _usual_seedings()
    for width in _LONG_WIDTHS:
        for scheme in ("synthid_hf", "synthid_deepmind"):
            yield Seeding({"scheme": scheme, "ngram_len": width + 1})
        vllm = {"scheme": "vllm_gumbel", "context_width": width}
        yield from (Seeding(vllm), Seeding(vllm | {"alpha": 0.1}, _values("alpha", _SHARES)))
        mixings = _values("mixing", (0.5, 0.1, *_SHARES[2:])) if has_two_secrets else [{}]
        yield Seeding({"scheme": "sglang_gumbel", "context_width": width}, mixings)
    for prf, width, self_salt in product(_PRFS, _WIDTHS, (False, True)):
        is_lefthash = (prf, width, self_salt) == ("additive", 1, False)
        if (width > 1 or prf in _ONE_TOKEN_PRFS) and not is_lefthash:
            fields = {"prf": prf, "context_width": width, "self_salt": self_salt}
            yield Seeding({"scheme": "kgw_extended", **fields}, _FROM_QUARTER)
    for window, f, width in product(("left", "self"), ("time", "additive", "skip", "min"), _WIDTHS):
        if width > 1 or f == "time":
            fields = {"context_width": width, "f_scheme": f, "window_scheme": window}
            yield Seeding({"scheme": "markllm_kgw", **fields}, _FROM_HALF)


def _seedings_for(secret: str, size: int) -> list[Seeding]:
    """Those whose secrets are written like this one."""
    words = len(peers.secret_fields("synthid_hf", secret)["secrets"])
    found: dict[str, Seeding] = {}
    for fields, tunings in _all_seedings(words == 2):
        scheme = fields["scheme"]
        if traits(scheme).has_layers and words < 2:
            continue
        with suppress(Error):
            fields = fields | peers.secret_fields(scheme, secret)
            on_cpu = {"device": "cpu"} if peers.uses_torch_generator(scheme) else {}
            Key.from_dict(fields | on_cpu | {"vocab_size": size})
            found[repr(sorted(fields.items()))] = Seeding(fields, tunings)
    if not found:
        raise Error(
            "no scheme has such a secret; give a whole number, SGLang's one or two hexadecimal "
            "keys, SynthID's list of keys, or the 64 hexadecimal digits of a wmrs key"
        )
    return [*found.values()]


def _devices(gpu_threads: Sequence[int], smallest_size: int) -> list[Fields]:
    usual = (peers.GPU_THREADS["A100"], peers.GPU_THREADS["H100 SXM"])
    counts = dict.fromkeys((*gpu_threads, *usual, *peers.GPU_THREADS.values()))
    gpus = [{"device": "cuda", "gpu_threads": count} for count in counts]
    older = [it | {"torch_version": "2.6"} for it in gpus if smallest_size <= _SMALL_PERMUTATION]
    return [gpus[0], {"device": "cpu"}, *gpus[1:], *older]


def _log10_share(place: int, count: int) -> float:
    """By Zipf's law. The shares of a list add up to 1."""
    return -math.log10((place + 1) * sum(1 / rank for rank in range(1, count + 1)))


class Space:
    """Each point has a share of the false-positive rate, and usual settings have more."""

    def __init__(self, secret: str, sizes: Sequence[int], gpu_threads: Sequence[int]) -> None:
        self._sizes, self._devices = sizes, _devices(gpu_threads, min(sizes))
        self._seedings = _seedings_for(secret, sizes[0])

    def _lengths(self, seeding: int) -> Point:
        fields, tunings = self._seedings[seeding]
        has_device = peers.uses_torch_generator(scheme := fields["scheme"])
        devices, sizes = len(self._devices) * has_device, len(self._sizes) * _has_size(scheme)
        return Point(len(self._seedings), devices or 1, sizes or 1, len(tunings))

    def __len__(self) -> int:
        return sum(math.prod(self._lengths(at)[1:]) for at in range(len(self._seedings)))

    def log10_share(self, point: Point) -> float:
        return sum(map(_log10_share, point, self._lengths(point.seeding)))

    def fields(self, point: Point) -> Fields:
        fields, tunings = self._seedings[point.seeding]
        device = self._devices[point.device] if peers.uses_torch_generator(fields["scheme"]) else {}
        size = {"vocab_size": self._sizes[point.size]} if _has_size(fields["scheme"]) else {}
        return fields | tunings[point.tuning] | size | device

    def line(self, point: Point, axis: str) -> list[Point]:
        """The points that differ from `point` on one axis, and where that forces, on others."""
        length = getattr(self._lengths(point.seeding), axis)
        moved = (point._replace(**{axis: place}) for place in range(length))
        return [
            Point(
                *(at * (at < most) for at, most in zip(it, self._lengths(it.seeding), strict=True))
            )
            for it in moved
        ]

    def _look(self, point: Point) -> object:
        """Equal for points whose marks are much the same."""
        fields = self.fields(point)
        if fields.get("device") != "cuda":
            return point
        scheme, size = fields["scheme"], self._sizes[point.size]
        longest = {"hf_selfhash": math.inf, "synthid_hf": 65536}.get(scheme, size)
        # CUDA sorts by random keys. Only their length, in torch's formula, depends on the size.
        size = size if scheme == "markllm_kgw" else math.ceil(math.log2(4.7456 * size**2))
        return point.seeding, min(fields["gpu_threads"], longest), size, "torch_version" in fields

    def landmarks(self) -> list[Point]:
        """One point near every mark, the most usual first."""
        seedings = range(len(self._seedings))
        points = (
            Point(seeding, device, size, 0)
            for seeding in seedings
            for device, size in product(*map(range, self._lengths(seeding)[1:3]))
        )
        first: dict[object, Point] = {}
        for point in sorted(points, key=self.log10_share, reverse=True):
            first.setdefault(self._look(point), point)
        return [*first.values()]
