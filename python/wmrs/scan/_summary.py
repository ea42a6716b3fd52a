"""What a scan found, set against what chance would have found."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wmrs import Error, Key, _core
from wmrs._display import format_count, printable
from wmrs.scan import _pools, _tallies
from wmrs.scan._distinct import Hashes
from wmrs.scan._scorer import TOO_SHORT, WATERMARKED
from wmrs.scan._totals import Totals

_FEWEST_EXPECTED_HITS = 10


@dataclass(frozen=True)
class Summary:
    """The totals of a scan. Those that say "distinct" count identical documents once."""

    documents: int
    """Every record, whether or not it could be read."""
    errors: int
    damaged_files: int
    """Files that could not be read to their end. Each has one of the error rows."""
    skipped_files: int
    """Files in the input folders whose names show no known format."""
    flagged: int
    flagged_by_key: dict[str, int]
    distinct: int
    distinct_tested: int
    """Those that were not too short."""
    distinct_flagged: int
    fpr: float
    expected_by_chance: float
    """How many distinct documents would be flagged if none were marked, at most, over keys."""
    decoys: dict[str, Any] | None
    """The same figure as measured with keys that marked nothing, on a sample."""
    pooled: dict[str, Any] | None
    """With `pool`: the `Verdict` or lexical `Evidence` of the whole corpus, and its `key`."""
    files: list[dict[str, Any]]
    """The files with the most flagged documents."""
    strongest: list[dict[str, Any]]
    first_errors: list[dict[str, Any]]
    p_values: list[list[int]]
    """For distinct tested documents: a length class, a p-value bin, and how many are in both."""

    @property
    def is_complete(self) -> bool:
        return not (self.errors or self.damaged_files)

    def histogram(self) -> NDArray[np.int64]:
        """(length class, bin), where bin b is the last with p <= 10^(-b/100)."""
        counts = np.zeros(_tallies.DOCUMENT_SHAPE[1:], np.int64)
        for length, bin, count in self.p_values:
            counts[length, bin] = count
        return counts

    def fdr_cutoff(self, fdr: float) -> tuple[float | None, int]:
        """Benjamini and Hochberg's p-value cut-off, and the distinct documents at or below it."""
        check_fdr(fdr)
        levels, passing = levels_and_counts(self.histogram().sum(axis=0))
        bounds = fdr * passing / max(self.distinct_tested, 1)
        if not (holds := np.flatnonzero((levels <= bounds) & (passing > 0))).size:
            return None, 0
        return float(levels[holds[0]]), int(passing[holds[0]])

    def to_dict(self, fdr: float = 0.01) -> dict[str, Any]:
        cutoff, discoveries = self.fdr_cutoff(fdr)
        control = {"fdr": fdr, "fdr_cutoff": cutoff, "fdr_discoveries": discoveries}
        return {"format": 1, **asdict(self), **control}

    def findings(self, fdr: float = 0.01, *, with_table: bool = True) -> list[str]:
        """The summary in sentences, and the lines of a lexical pool's table."""
        lines = [
            f"{self.documents:,} documents, {self.distinct:,} distinct, "
            f"{self.distinct - self.distinct_tested:,} of those too short to test.",
            f"{self.flagged:,} flagged, {self.distinct_flagged:,} distinct. Chance alone would "
            f"flag up to {format_count(self.expected_by_chance)}, at a rate of {self.fpr:.2g}.",
        ]
        if len(self.flagged_by_key) > 1:
            lines.append(
                "By key: " + ", ".join(f"{k} {n:,}" for k, n in self.flagged_by_key.items()) + "."
            )
        cutoff, discoveries = self.fdr_cutoff(fdr)
        promise = f"a false discovery rate of {100 * fdr:g}%"
        if cutoff is None and self.distinct_tested:
            lines.append(f"No document is strong enough for {promise}.")
        elif cutoff is None and self.distinct and not self.pooled:
            lines.append("--pool tests short documents together, as a lexical key needs.")
        elif cutoff is not None:
            lines.append(
                f"For {promise}, take p <= {cutoff:.2g}: {discoveries:,} distinct documents."
            )
        if self.decoys:
            lines += _decoy_findings(self.decoys)
        if self.pooled:
            lines += _pools.findings(self.pooled, with_table)
        if self.skipped_files:
            lines.append(
                f"{self.skipped_files:,} files were skipped: their names show no known format."
            )
        if not self.is_complete:
            damage = f", and {self.damaged_files:,} files end early" * bool(self.damaged_files)
            lines.append(f"INCOMPLETE: {self.errors:,} records could not be read{damage}.")
            lines += ["  {file}, row {row}: {error}".format(**row) for row in self.first_errors[:3]]
        return [printable(line) for line in lines]


def check_fdr(fdr: float) -> None:
    if not 0 < fdr < 1:
        raise Error("the false discovery rate must be between 0 and 1")


def levels_and_counts(bins: NDArray[np.int64]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Falling levels of p, and how many documents are at or below each."""
    return 10.0 ** (-np.arange(len(bins)) / _tallies.BINS_PER_DECADE), bins[::-1].cumsum()[::-1]


def _decoy_findings(decoys: dict[str, Any]) -> list[str]:
    trials = decoys["keys"] * decoys["documents"]
    lines = [
        f"{decoys['keys']} decoy keys on a sample of {decoys['documents']:,} flag "
        f"{decoys['flagged']:,}. At p <= {decoys['level']:g} they would flag {decoys['hits']:,}, "
        f"against a nominal {format_count(trials * decoys['level'])}."
    ]
    if decoys["drifts"]:
        lines.append(
            f"One decoy flags {decoys['worst_ratio']:.1f} times its share, so this corpus repeats "
            "itself enough to mislead a fixed key: run `wmrs calibrate` on unmarked text like it."
        )
    return lines


def _decoy_check(counts: NDArray[np.int64]) -> dict[str, Any] | None:
    sampled, hits = int(counts[-1].sum()), counts[:-1]
    if not sampled:
        return None
    # The strictest level at which each decoy should still have enough hits to judge it by.
    decade = int(np.clip(math.log10(sampled / _FEWEST_EXPECTED_HITS), 2, _tallies.DECADES - 1))
    level, by_decoy = 10.0**-decade, hits[:, :, decade:].sum(axis=(1, 2))
    worst = int(by_decoy.max())
    is_surprising = len(hits) * 10 ** _core.binomial_log10_tail(worst, sampled, level) < 1e-3
    return {
        "keys": len(hits),
        "documents": sampled,
        "flagged": int(hits[:, 1].sum()),
        "level": level,
        "hits": int(by_decoy.sum()),
        "mean_ratio": float(by_decoy.mean() / (level * sampled)),
        "worst_ratio": worst / (level * sampled),
        "drifts": bool(is_surprising and worst > 2 * level * sampled),
    }


def summarize(
    settings: dict[str, Any],
    totals: Totals,
    hashes: Callable[[str], Iterable[Hashes]],
    keys: Sequence[Key],
) -> Summary:
    """`hashes` gives the blocks of one of the scan's sets, by name."""
    counts = _tallies.histogram(hashes("documents"), _tallies.DOCUMENT_SHAPE)
    tested = counts[:TOO_SHORT].sum(axis=0)
    entries, least_z = settings["keys"], settings["z_threshold"]
    fpr = sum(key["fpr"] for key in entries) / len(entries)
    if least_z is not None:
        fpr = min(len(entries) * math.erfc(least_z / math.sqrt(2)) / 2, 1)
    names = ("flagged", "errors", "documents")
    return Summary(
        documents=totals.documents,
        errors=totals.errors,
        damaged_files=totals.damaged_files,
        skipped_files=settings["skipped_files"],
        flagged=totals.flagged,
        flagged_by_key={key["id"]: totals.flagged_by_key.get(key["id"], 0) for key in entries},
        distinct=int(counts.sum()),
        distinct_tested=int(tested.sum()),
        distinct_flagged=int(counts[WATERMARKED].sum()),
        fpr=fpr,
        expected_by_chance=fpr * int(tested.sum()),
        decoys=_decoy_check(_tallies.histogram(hashes("decoys"), _tallies.DECOY_SHAPE)),
        pooled=_pools.pooled(settings, keys, hashes) if settings["pool"] else None,
        files=[
            {"file": name, **dict(zip(names, it, strict=True))} for name, it in totals.top_files()
        ],
        strongest=totals.strongest,
        first_errors=totals.first_errors,
        p_values=[[*cell, int(tested[tuple(cell)])] for cell in np.argwhere(tested).tolist()],
    )
