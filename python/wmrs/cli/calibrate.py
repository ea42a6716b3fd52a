"""Measure a key's false-positive rate on your own unmarked text.

examples:
  wmrs calibrate -k key.toml essays.jsonl --plot rates.html
  wmrs calibrate -k key.toml 'archive/*.parquet' --fpr 1e-4 --store
"""

import argparse
import json
import sys

from wmrs._display import aligned
from wmrs.cli._common import INCOMPLETE, add_corpus_arguments, corpus_options, load_for_scanning


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-k", "--key", required=True, help="the key file")
    add("--fpr", type=float, help="the rate to find a threshold for (default: 1e-5)")
    add("--store", action="store_true", help="record the threshold in the key file")
    add("--plot", metavar="FILE", help="write an HTML page with a plot")
    add("--json", action="store_true", help="print one JSON object")
    add_corpus_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    [key] = load_for_scanning([arguments.key])
    from wmrs._html import page_path
    from wmrs.evaluate import calibrate

    plot = arguments.plot and page_path(arguments.plot)
    result = calibrate(key, arguments.inputs, arguments.fpr, **corpus_options(arguments))
    if arguments.json:
        print(json.dumps(result.to_dict()))
    else:
        print(*aligned(result.table()), sep="\n")
        print(result.conclusion())
    if plot:
        result.plot(plot)
    if arguments.store:
        result.store(arguments.key)
        print(f"Stored the threshold in {arguments.key}.", file=sys.stderr)
    if result.summary.errors:
        print(f"INCOMPLETE: {result.summary.errors:,} records could not be read.", file=sys.stderr)
    return INCOMPLETE if result.summary.errors else 0
