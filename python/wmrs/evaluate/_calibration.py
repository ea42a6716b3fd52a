"""One key's real false-positive rate. A p-value holds over keys, and a fixed key can drift."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wmrs import Detector, Error, Key, _core, _html, _plots
from wmrs._files import PathLike, replacing
from wmrs.evaluate._intervals import RISK, at_least, interval
from wmrs.scan import Summary, scan
from wmrs.scan._summary import levels_and_counts
from wmrs.scan._tallies import BINS_PER_DECADE, LENGTH_EDGES

_FEWEST_DOCUMENTS = 300
# A p-value this small, even for the best of all documents, is a mark and not drift.
_LOG10_MARKED = -9
# Where the wanted rate is too rare to see, the threshold is extended from the rate at which
# this many documents would be flagged.
_ANCHOR_HITS = 10


@dataclass(frozen=True)
class Rate:
    lengths: str
    """In scored tokens."""
    level: float
    documents: int
    flagged: int
    low: float
    high: float
    """`low` and `high` bound the rate with 95% confidence, by Clopper and Pearson."""


@dataclass(frozen=True)
class Calibration:
    key: str
    fpr: float
    p_threshold: float
    """Flagging p-values at or below this gives at most `fpr` on text like the corpus."""
    is_extrapolated: bool
    """Whether the corpus was too small to show that with 95% confidence."""
    rates: list[Rate]
    summary: Summary

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in asdict(self).items() if name != "summary"}
        return {
            "format": 1,
            **fields,
            "documents": self.summary.distinct_tested,
            "errors": self.summary.errors,
        }

    def table(self) -> Sequence[tuple[str, ...]]:
        header = ("Scored tokens", "Documents", "Nominal", "Flagged", "Rate", "95% interval")
        return [header] + [
            (
                rate.lengths,
                f"{rate.documents:,}",
                f"{rate.level:g}",
                f"{rate.flagged:,}",
                f"{rate.flagged / rate.documents:.2g}",
                f"{rate.low:.2g} to {rate.high:.2g}",
            )
            for rate in self.rates
        ]

    def conclusion(self) -> str:
        advice = f"For a false-positive rate of {self.fpr:g}, flag p <= {self.p_threshold:.2g}."
        if not self.is_extrapolated:
            return f"{advice} This corpus shows that with 95% confidence."
        needed = math.ceil(math.log(RISK) / math.log1p(-self.fpr))
        return f"{advice} That is extrapolated: showing it takes {needed:,} distinct documents."

    def plot(self, path: PathLike) -> None:
        """Writes an HTML page with the rates by length against the nominal ones."""
        curves = []
        for name, bins in _by_length(self.summary).items():
            levels, counts = levels_and_counts(bins)
            curves.append(_plots.Curve(name, levels.tolist(), (counts / counts[0]).tolist()))
        header, *rows = self.table()
        sections = [
            _html.paragraph(self.conclusion()),
            _html.paragraph("Each curve is a length in scored tokens. The dashed line is nominal."),
            _plots.rate_plot(curves, self.summary.distinct_tested),
            _html.table(header, rows),
        ]
        _html.write_page(path, _html.page(f"False positives of key {self.key}", sections))

    def store(self, key_file: PathLike) -> None:
        """Records the threshold in the key's file, whose other lines stay as they are."""
        path = Path(key_file).resolve()
        if Key.load(path).id != self.key:
            raise Error(f"{key_file} is not the key that was calibrated")
        text = _core.decode(path.read_bytes())
        text = re.sub(r"(?m)^\s*[\"']?(fpr|p_threshold)[\"']?\s*=.*\n?", "", text).rstrip()
        with replacing(path, mode=0o600) as file:
            file.write(f"{text}\nfpr = {self.fpr!r}\np_threshold = {self.p_threshold!r}\n".encode())


def _by_length(summary: Summary) -> dict[str, NDArray[np.int64]]:
    histogram, starts = summary.histogram(), (1, *LENGTH_EDGES)
    names = [f"{a} to {b - 1}" for a, b in zip(starts, LENGTH_EDGES, strict=False)] + [
        f"{starts[-1]} or more"
    ]
    classes = {name: bins for name, bins in zip(names, histogram, strict=True) if bins.any()}
    return {"all": histogram.sum(axis=0), **(classes if len(classes) > 1 else {})}


def _shown_threshold(bins: NDArray[np.int64], fpr: float) -> float | None:
    """The largest level, up to `fpr`, that so few documents reach as to show a rate below `fpr`."""
    levels, counts = levels_and_counts(bins)
    for level, hits in zip(levels.tolist(), counts.tolist(), strict=True):
        if level <= fpr * (1 + 1e-9) and at_least(hits + 1, int(counts[0]), fpr) >= 1 - RISK:
            return min(level, fpr)
    return None


def threshold(bins: NDArray[np.int64], fpr: float) -> tuple[float, bool]:
    """The p-value cut-off for `fpr`, and whether it is extrapolated."""
    documents = int(bins.sum())
    is_too_rare = (1 - fpr) ** documents > RISK
    anchor = max(_ANCHOR_HITS / documents, fpr) if is_too_rare else fpr
    if (level := _shown_threshold(bins, anchor)) is None:
        raise Error(
            "the corpus seems to hold marked text; calibrate on text written without the key"
        )
    # Drift widens the spread of z, which multiplies log p by about the same factor at every level.
    return min(fpr, fpr ** (math.log(level) / math.log(anchor))), is_too_rare


def calibrate(
    key: Key, inputs: PathLike | Iterable[PathLike], fpr: float | None = None, **options: Any
) -> Calibration:
    """Measures `key` on unmarked text. `options` are those of `wmrs.scan.scan` for reading."""
    fpr = Detector(key, cache_bytes=0).fpr if fpr is None else fpr
    summary = scan(key, inputs, fpr=fpr, **options)
    if summary.distinct_tested < _FEWEST_DOCUMENTS:
        raise Error(
            f"calibration needs {_FEWEST_DOCUMENTS} distinct documents that are long enough, and "
            f"the corpus has {summary.distinct_tested}, with {summary.errors} unreadable records"
        )
    strongest = summary.strongest[0] if summary.strongest else {"log10_p": 0}
    if strongest["log10_p"] + math.log10(summary.distinct_tested) < _LOG10_MARKED:
        raise Error(
            "the corpus seems to hold marked text, as in {file}, row {row}; "
            "calibrate on text written without the key".format(**strongest)
        )
    classes, rates = _by_length(summary), []
    for name, bins in classes.items():
        for level in sorted({1e-2, 1e-3, fpr}, reverse=True):
            documents, flagged = (
                int(bins.sum()),
                int(bins[round(-BINS_PER_DECADE * math.log10(level)) :].sum()),
            )
            rates.append(Rate(name, level, documents, flagged, *interval(flagged, documents)))
    return Calibration(key.id, fpr, *threshold(classes["all"], fpr), rates, summary)
