"""Check a verifier's signed result offline. The exit status is 1 if it fails.

examples:
  wmrs verify result.json --public-key wmrs-signing.pem.pub --text essay.txt
"""

import argparse
import json

from wmrs.cli._files import read_objects, read_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("result", help="a signed result, or the answer that holds it; - is stdin")
    add("--public-key", required=True, metavar="PEM", help="the verifier's")
    text = "also check that this is the tested text or ids; for a pooled test, repeat it in order"
    add("--text", metavar="FILE", action="append", default=[], help=text)


def run(arguments: argparse.Namespace) -> None:
    from wmrs.signed import verify

    texts = [*map(read_text, arguments.text)]
    for result in read_objects(arguments.result):
        print(json.dumps({"valid": True, **verify(result, arguments.public_key, *texts)}))
