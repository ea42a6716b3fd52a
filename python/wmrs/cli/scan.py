"""Test every document of a corpus. The same command resumes a scan that was stopped.

examples:
  wmrs scan -k key.toml corpus.jsonl -o results.jsonl
  wmrs scan -k old.toml -k new.toml 'crawl/*.wet.gz' --spans --only-flagged -o found.csv
  wmrs scan -k key.toml data/ --keep clean/ --drop marked/ --report report.html
  wmrs scan -k key.toml --pool outputs.jsonl

The exit status is 3 if any record could not be read.
"""

import argparse
import re

from wmrs import Error
from wmrs.cli import _common
from wmrs.cli._files import refuse_own_files


def _shard(text: str) -> tuple[int, int]:
    if not (parts := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise argparse.ArgumentTypeError("expected i/N, such as 0/8")
    return int(parts[1]), int(parts[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-k", "--key", required=True, action="append", help="a key file; repeat it for several")
    add("--spans", action="store_true", help="also find marked passages inside documents")
    add("--pool", action="store_true", help="also test the whole corpus as one text")
    _common.add_corpus_arguments(parser)

    add = parser.add_argument_group("writing").add_argument
    add("-o", "--output", metavar="OUT", help=".jsonl, .csv, .parquet or a folder; - is stdout")
    add("--output-format", choices=["jsonl", "csv", "parquet"], help="for a folder or stdout")
    add("--id-field", metavar="NAME", help="default: id")
    add("--columns", action="append", default=[], metavar="A,B", help="fields to pass through")
    add("--only-flagged", action="store_true", help="write only flagged rows and errors")
    add("--keep", metavar="PATH", help="a file or folder for the records that are not flagged")
    add("--drop", metavar="PATH", help="a file or folder for the flagged records")
    add("--unreadable", metavar="PATH", help="for the other records (default: beside those)")
    add("--overwrite", action="store_true", help="replace the outputs of another scan")

    add = parser.add_argument_group("more machines").add_argument
    add("--shard", type=_shard, metavar="I/N", help="do one of N parts; see `wmrs merge`")
    add("--engine", choices=["local", "ray"], help="default: local")
    add("--address", help="the Ray cluster to join (default: start a local one)")
    _common.add_detector_arguments(parser)
    _common.add_summary_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    keys = _common.load_for_scanning(arguments.key)
    from wmrs.scan import scan

    if arguments.json and "-" in (arguments.output, arguments.keep, arguments.drop):
        raise Error("stdout cannot take both the rows and the --json summary")
    outputs = _common.given(arguments, "output", "keep", "drop", "unreadable").values()
    refuse_own_files(outputs, arguments.key, arguments.baseline or ())
    summary = scan(
        keys,
        arguments.inputs,
        columns=[name.strip() for names in arguments.columns for name in names.split(",") if name],
        **_common.given(arguments, "output", "output_format", "id_field", "only_flagged"),
        **_common.given(arguments, "keep", "drop", "unreadable", "overwrite"),
        **_common.given(arguments, "spans", "pool", "tau", "shard", "engine", "address"),
        **_common.corpus_options(arguments),
        **_common.detector_options(
            arguments, next((it for it in keys if it.scheme == "lexical"), keys[0])
        ),
        **_common.summary_options(arguments),
    )
    is_result = not (arguments.output or arguments.keep or arguments.drop)
    return _common.print_summary(summary, arguments, is_result)
