"""The figures of one set of replies. Nothing here knows which kind of model wrote them."""

import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from wmrs import Detector
from wmrs.evaluate._attacks import ATTACKS, words_of
from wmrs.evaluate._intervals import interval

_LENGTHS = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 2048, 4096)
_STEP = 4


@dataclass(frozen=True)
class Share:
    """How many of some texts are flagged. `low` and `high` bound the rate with 95% confidence."""

    flagged: int
    texts: int
    rate: float
    low: float
    high: float

    @classmethod
    def of(cls, statuses: Sequence[str]) -> "Share":
        flagged, texts = sum(it == "watermarked" for it in statuses), len(statuses)
        return cls(flagged, texts, flagged / texts, *interval(flagged, texts))

    def __str__(self) -> str:
        return f"{self.rate:.0%} ({self.low:.0%}–{self.high:.0%})"


@dataclass(frozen=True)
class Quality:
    perplexity: float | None
    """The geometric mean over replies."""
    perplexity_interval: tuple[float, float] | None
    repetition: float
    """The share of runs of four words that occurred earlier in their reply."""
    words: float
    """The mean length."""

    @classmethod
    def of(cls, replies: Sequence[str], losses: Sequence[float]) -> "Quality":
        rows = [[word.strip() for word in words_of(reply)] for reply in replies]
        runs = [[*zip(it, it[1:], it[2:], it[3:], strict=False)] for it in rows]
        repeats = sum(len(it) - len(set(it)) for it in runs) / max(sum(map(len, runs)), 1)
        mean = statistics.fmean(losses) if losses else math.nan
        margin = 1.96 * statistics.stdev(losses) / len(losses) ** 0.5 if losses[1:] else math.nan
        return cls(
            math.exp(mean) if losses else None,
            (math.exp(mean - margin), math.exp(mean + margin)) if losses[1:] else None,
            repeats,
            statistics.fmean(map(len, rows)),
        )


@dataclass(frozen=True)
class Power:
    found: Share
    false_positives: Share
    """Among the unmarked replies."""
    by_length: dict[int, Share]
    """The first so many tokens, of the replies that have them."""
    tokens_needed: int | None
    """The length from which half of such replies are found."""
    survival: dict[str, dict[float, Share]]
    """For each attack, by the share that it cuts, edits, or adds."""

    @classmethod
    def of(
        cls,
        detector: Detector,
        replies: Sequence[str],
        unmarked: Sequence[str],
        other_words: Sequence[str],
        seed: int,
    ) -> "Power":
        def share(documents: object) -> Share:
            return Share.of(detector.detect_batch(documents).status.tolist())

        def starts(length: int) -> list[list[int]]:
            return [it[:length] for it in rows if len(it) >= length]

        rows, words = [*map(detector.tokenize, replies)], [*map(words_of, replies)]
        # The few longest replies are no fair sample.
        longest = sorted(map(len, rows))[len(rows) * 3 // 4]
        halves = (
            length
            for length in range(_STEP, longest + 1, _STEP)
            if (detector.detect_batch(starts(length)).status == "watermarked").mean() >= 0.5
        )
        survival = {}
        for name, (attack, levels) in ATTACKS.items():
            rng, shares = random.Random(seed), {}
            for lost in levels:
                texts = [attack(it, lost, other_words, rng) for it in words]
                statuses = (detector.detect(it, spans=True).status for it in texts)
                shares[lost] = Share.of([*statuses]) if name == "mixing" else share(texts)
            survival[name] = shares
        by_length = {length: share(starts(length)) for length in _LENGTHS if length <= longest}
        return cls(share(replies), share(unmarked), by_length, next(halves, None), survival)
