"""Sum up the shards of a scan, with copies and pooled units counted once across them.

examples:
  wmrs merge results/
  wmrs merge shard-0.jsonl shard-1.jsonl --report report.html
"""

import argparse

from wmrs import Key
from wmrs.cli._common import add_summary_arguments, print_summary, summary_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("outputs", nargs="+", metavar="OUT", help="what each shard had as its -o")
    keys = "only for a pool under lexical, SynthID or Gumbel keys: each key file of the scan"
    parser.add_argument("-k", "--key", action="append", default=[], help=keys)
    add_summary_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from wmrs.scan import merge

    keys = [Key.load(path) for path in arguments.key]
    summary = merge(arguments.outputs, keys=keys, **summary_options(arguments))
    return print_summary(summary, arguments, True)
