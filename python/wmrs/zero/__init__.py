"""The zero-watermark: shows that one text derives from another, with no key and no change to it.

Encoding needs the `torch` extra, and `wmrs.zero.registry` the `registry` extra.
"""

from wmrs.zero._calibration import Calibration
from wmrs.zero._compare import compare
from wmrs.zero._comparison import Comparison
from wmrs.zero._fingerprint import DEFAULT_ENCODER, Fingerprint, Fingerprinter
from wmrs.zero._report import report

__all__ = [
    "DEFAULT_ENCODER",
    "Calibration",
    "Comparison",
    "Fingerprint",
    "Fingerprinter",
    "compare",
    "report",
]
