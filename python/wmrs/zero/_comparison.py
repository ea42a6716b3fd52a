"""The verdict on two fingerprints."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from wmrs import Error, _core
from wmrs.zero._calibration import LEAST_THRESHOLD, Calibration
from wmrs.zero._fingerprint import Fingerprint

FEWEST_UNITS = 4
Status = Literal["match", "no_match", "too_short"]


# Not frozen, which would take longer than the comparison.
@dataclass(slots=True)
class Comparison:
    """Whether two texts share wording or meaning, sentence by sentence. It says nothing of who
    wrote either."""

    status: Status
    method: Literal["aligned", "paper"]
    pearson: float | None
    """Between the two matrices. Alignment inflates it, so under "aligned" it decides nothing."""
    coverage: float
    """The matched share of the shorter text's units."""
    coverage_a: float
    coverage_b: float
    score: float | None
    """A copied sentence adds 4."""
    p_value: float | None
    """The share of unrelated pairs that scored as high, if the encoder has been calibrated."""
    units: tuple[int, int]
    boilerplate: tuple[int, int]
    """The further units that were left out as stock wording."""
    pairs: Sequence[tuple[int, int, int | None]] = field(repr=False)
    """A unit of each text, and the distance of their sketches."""
    sentences: tuple[Sequence[str], Sequence[str]] = field(repr=False)
    matrices: tuple[Any, Any] = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """With the pairs' sentences where they are known, and without the matrices."""
        names = [name for name in self.__slots__ if name not in ("pairs", "sentences", "matrices")]
        a, b = self.sentences
        pairs = [
            {"a": i, "b": j, "distance": distance}
            | ({"a_text": a[i]} if a else {})
            | ({"b_text": b[j]} if b else {})
            for i, j, distance in self.pairs
        ]
        return {name: getattr(self, name) for name in names} | {"pairs": pairs}


def threshold_of(calibration: Calibration | None) -> float:
    return calibration.threshold if calibration else LEAST_THRESHOLD


def aligned(a: Fingerprint, b: Fingerprint, calibration: Calibration | None) -> Comparison:
    if a.space != b.space:
        raise Error("these fingerprints come from different encoders or registries")
    score, pearson, pairs = _core.align(a.sketches, b.sketches, a.matrix, b.matrix)
    units = len(a), len(b)
    of_a, of_b = len(pairs) / (units[0] or 1), len(pairs) / (units[1] or 1)
    status: Status = "match" if score >= threshold_of(calibration) else "no_match"
    if min(units) < FEWEST_UNITS:
        status = "too_short"
    if a.text_sha256 == b.text_sha256 and units[0]:
        status = "match"
    p_value = calibration.p_value(score, a.is_cjk and b.is_cjk) if calibration else None
    coverage = max(of_a, of_b)
    return Comparison(
        status,
        "aligned",
        pearson,
        coverage,
        of_a,
        of_b,
        score,
        p_value,
        units,
        (a.boilerplate, b.boilerplate),
        pairs,
        (a.sentences, b.sentences),
        (a.matrix, b.matrix),
    )
