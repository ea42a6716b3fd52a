"""Arguments and reading that several commands share."""

import argparse
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from wmrs import Error, _core


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, not {text!r}")
    return int(text)


def read_text(name: str) -> str:
    """The text of a file, or of stdin for "-"."""
    with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as file:
        content = file.read(_core.MAX_DOCUMENT_SIZE + 1)
    try:
        if len(content) > _core.MAX_DOCUMENT_SIZE:
            raise Error(f"it is over the limit of {_core.MAX_DOCUMENT_SIZE >> 20} MiB")
        return _core.decode(content)
    except Error as error:
        raise Error(f"{'stdin' if name == '-' else name}: {error}") from None


def add_detector_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the test")
    threshold = group.add_mutually_exclusive_group()
    threshold.add_argument(
        "--fpr", type=float, help="the largest p-value that is flagged (default: 1e-5)"
    )
    threshold.add_argument("--z-threshold", type=float, help="flag z above this instead")
    group.add_argument(
        "--count",
        choices=["distinct", "peer", "all"],
        help="which tokens count; only distinct, the default, gives a valid p-value",
    )
    group.add_argument(
        "--normalizer",
        help="none, or any of default, unwrap, unicode, homoglyphs and truecase, joined by commas",
    )


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the named options that the user set."""
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def detector_options(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.count not in (None, "distinct"):
        note = f"wmrs: --count {arguments.count} reproduces other tools; its p-values are not valid"
        print(note, file=sys.stderr)
    return given(arguments, "fpr", "z_threshold", "count", "normalizer")
