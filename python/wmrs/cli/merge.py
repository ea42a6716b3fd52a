"""Sum up the shards of a scan, with copies and pooled units counted once across them.

examples:
  wmrs merge results/
  wmrs merge shard-0.jsonl shard-1.jsonl --report report.html
"""

import argparse

from wmrs.cli._common import add_summary_arguments, print_summary, summary_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("outputs", nargs="+", metavar="OUT", help="what each shard had as its -o")
    add_summary_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from wmrs.scan import merge

    return print_summary(merge(arguments.outputs, **summary_options(arguments)), arguments, True)
