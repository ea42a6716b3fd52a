"""Marks language-model text and proves the mark later. Importing it loads no torch."""

from wmrs._core import Error, __version__
from wmrs._detector import Detector
from wmrs._key import Key
from wmrs._results import Explanation, Results, Span, Token, Verdict

__all__ = [
    "Detector",
    "Error",
    "Explanation",
    "Key",
    "Results",
    "Span",
    "Token",
    "Verdict",
    "__version__",
]
