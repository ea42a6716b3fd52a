"""Commit to a key in public beforehand, or check that a key opens such a commitment.

examples:
  wmrs commit -k key.toml > commitment.json
  wmrs commit -k key.toml --open commitment.json
"""

import argparse
import json

from wmrs import Error, Key, commitment
from wmrs.cli._common import add_baseline_argument, baseline_option
from wmrs.cli._files import read_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", "--key", required=True, help="the key file")
    parser.add_argument("--open", metavar="FILE", help="check it; the exit status is 1 if it fails")
    add_baseline_argument(parser)
    parser.add_argument("--text-field", metavar="NAME", help="the baseline's; default: text")


def run(arguments: argparse.Namespace) -> None:
    key = Key.load(arguments.key)
    baseline = baseline_option(arguments, key)
    if not arguments.open:
        print(json.dumps(commitment.commit(key, **baseline), indent=2))
        return
    try:
        published = json.loads(read_text(arguments.open))
    except (ValueError, RecursionError):
        raise Error(f"{arguments.open} is not a commitment: it is not JSON") from None
    commitment.verify(key, published, **baseline)
    print("The key opens the commitment: its secret, pinned files and settings are those promised.")
