"""How unrelated texts score under one encoder. No key makes this exact: it is only measured."""

import json
import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from itertools import accumulate, combinations
from pathlib import Path
from typing import Any

from wmrs import Error, _core
from wmrs.zero._fingerprint import DEFAULT_ENCODER, Fingerprint

LEAST_THRESHOLD = 10.0
_FALSE_MATCH_RATE = 1e-4
_FEWEST_PAIRS = 1000
_COPY_SCORE = 20


class Calibration:
    """`counts` says, for "cjk" and for "other" text, how many unrelated pairs had each score."""

    def __init__(self, encoder: str, counts: dict[str, list[tuple[float, int]]]) -> None:
        self.encoder, self.counts = encoder, {name: sorted(it) for name, it in counts.items()}
        self._tails = {
            name: (
                [score for score, _ in it],
                [*accumulate((n for _, n in it[::-1]), initial=0)][::-1],
            )
            for name, it in self.counts.items()
        }
        too_common = [
            score
            for scores, tails in self._tails.values()
            for score, tail in zip(scores, tails, strict=False)
            if tail > _FALSE_MATCH_RATE * tails[0]
        ]
        self.threshold = max(LEAST_THRESHOLD, max(too_common, default=0) + 1 / 8)
        """The lowest score from 10 that at most one unrelated pair in 10,000 reached."""

    @classmethod
    def of(
        cls, encoder: str, texts: Sequence[Fingerprint], sources: Sequence[object] | None = None
    ) -> "Calibration":
        """From all pairs of `texts`, but for those of one source, and for near copies."""
        counts: dict[str, Counter[float]] = {"cjk": Counter(), "other": Counter()}
        sourced = zip(texts, range(len(texts)) if sources is None else sources, strict=True)
        usable = {it.text_sha256: (it, source) for it, source in sourced if len(it) >= 4}
        for (a, of_a), (b, of_b) in combinations(usable.values(), 2):
            if of_a != of_b and a.is_cjk == b.is_cjk:
                score, _, pairs = _core.align(a.sketches, b.sketches, b"", b"")
                # One duplicate in the corpus would otherwise set the threshold out of all reach.
                if score < _COPY_SCORE or 2 * len(pairs) < min(len(a), len(b)):
                    counts["cjk" if a.is_cjk else "other"][score] += 1
        enough = {name: [*it.items()] for name, it in counts.items() if it.total() >= _FEWEST_PAIRS}
        if not enough:
            raise Error("calibration needs about 50 unrelated texts of four sentences or more")
        return cls(encoder, enough)

    def p_value(self, score: float, is_cjk: bool) -> float | None:
        if (measured := self._tails.get("cjk" if is_cjk else "other")) is None:
            return None
        scores, tails = measured
        return (1 + tails[bisect_left(scores, score)]) / (1 + tails[0])

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": "wmrs calibration",
            "format": 1,
            "encoder": self.encoder,
            "counts": self.counts,
        }

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Calibration":
        try:
            saved = json.loads(Path(path).read_bytes())
            if saved["format"] != 1:
                raise Error(f"{path} is not of format 1; a newer calibration needs a newer wmrs")
            counts: Iterable[Any] = saved["counts"].items()
            return cls(
                saved["encoder"], {name: [(float(s), int(n)) for s, n in it] for name, it in counts}
            )
        except (ValueError, LookupError, TypeError, AttributeError, OSError) as error:
            raise Error(f"{path} is not what `wmrs train calibration` writes: {error}") from None


@cache
def built_in() -> Calibration:
    return Calibration.load(str(files("wmrs.zero").joinpath("calibration.json")))


def calibration_for(
    encoder: str, given: "Calibration | str | os.PathLike[str] | None"
) -> Calibration | None:
    if given is None:
        return built_in() if encoder == DEFAULT_ENCODER else None
    calibration = given if isinstance(given, Calibration) else Calibration.load(given)
    if Path(calibration.encoder).name != Path(encoder).name:
        raise Error(f"the calibration is for another encoder, `{calibration.encoder}`")
    return calibration
