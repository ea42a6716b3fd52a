"""Compares two texts by either method."""

import os
from functools import lru_cache

from wmrs import Error
from wmrs.zero._calibration import Calibration, calibration_for
from wmrs.zero._comparison import Comparison, aligned
from wmrs.zero._fingerprint import DEFAULT_ENCODER, Fingerprint, Fingerprinter
from wmrs.zero._paper import paper

Text = str | bytes | Fingerprint
_loaded = lru_cache(1)(Fingerprinter)


def compare(
    a: Text,
    b: Text,
    *,
    method: str = "aligned",
    encoder: str | os.PathLike[str] | Fingerprinter = DEFAULT_ENCODER,
    calibration: Calibration | str | os.PathLike[str] | None = None,
    threshold: float | None = None,
) -> Comparison:
    """Whether one text, or its fingerprint, derives from the other.

    Args:
        method: "aligned", or "paper" for the method as published, which matches a quarter of
            unrelated short texts and misses a copy that lacks its first paragraph.
        encoder: The latest one that is given by name stays loaded.
        calibration: For another encoder than the default, which otherwise gives no p-value.
        threshold: The paper's method matches above this r; by default 0.7.
    """
    if method not in ("aligned", "paper") or (threshold is not None and method != "paper"):
        raise Error('the method is "aligned" or "paper", and only the paper\'s takes a threshold')
    if method == "aligned" and isinstance(a, Fingerprint) and isinstance(b, Fingerprint):
        return aligned(a, b, calibration_for(a.encoder, calibration))
    fingerprinter = encoder if isinstance(encoder, Fingerprinter) else _loaded(os.fspath(encoder))
    if method == "aligned":
        a, b = (it if isinstance(it, Fingerprint) else fingerprinter(it) for it in (a, b))
        return compare(a, b, calibration=calibration)
    if isinstance(a, Fingerprint) or isinstance(b, Fingerprint):
        raise Error("the paper's method needs the texts themselves")
    return paper(a, b, fingerprinter.encoder, 0.7 if threshold is None else threshold)
