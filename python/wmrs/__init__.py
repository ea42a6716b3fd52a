"""Marks language-model text and proves the mark later. Importing it loads no torch."""

from importlib import import_module
from types import ModuleType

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

_ON_FIRST_USE = (
    "commitment",
    "diffusion",
    "embed",
    "evaluate",
    "generate",
    "identify",
    "lexical",
    "scan",
    "service",
    "signed",
    "zero",
)


def __getattr__(name: str) -> ModuleType:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'wmrs' has no attribute {name!r}")
    return import_module(f"wmrs.{name}")
