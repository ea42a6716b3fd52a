"""Show whether one text derives from another, even reworded. It needs no key.

examples:
  wmrs compare original.txt suspect.txt
  wmrs compare original.txt suspect.txt --report matches.html
  wmrs compare original.txt suspect.txt --method paper --json
"""

import argparse
import json

from wmrs import Error
from wmrs.cli._common import add_encoder_arguments, given, hide_model_progress
from wmrs.cli._files import read_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("a", metavar="A", help="a text file; - is stdin")
    add("b", metavar="B", help="the text to compare it with")
    add("--json", action="store_true", help="print one JSON object, with the matched sentences")
    add("--report", metavar="FILE", help="write an HTML page of the passages and heat maps")
    add("--ignore", metavar="FILE", action="append", default=[], help="your own boilerplate")
    add("--method", choices=["aligned", "paper"], help="default: aligned")
    add(
        "--threshold", type=float, help="the r above which the paper's method matches; default: 0.7"
    )
    add_encoder_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.a == arguments.b == "-":
        raise Error("stdin can only be one of the two texts")
    a, b, *ignored = map(read_text, (arguments.a, arguments.b, *arguments.ignore))
    from wmrs import _html, zero
    from wmrs.zero._report import findings

    page = arguments.report and _html.page_path(arguments.report)
    hide_model_progress()
    encoder = zero.Fingerprinter(ignore=ignored, **given(arguments, "encoder", "device", "dtype"))
    found = zero.compare(
        a, b, encoder=encoder, **given(arguments, "method", "calibration", "threshold")
    )
    if page:
        _html.write_page(page, zero.report(found, (arguments.a, arguments.b)))
    print(json.dumps(found.to_dict()) if arguments.json else "\n".join(findings(found)))
