"""Apply a lexical key's mark to text that is already written.

examples:
  wmrs mark -k key.toml reply.txt > marked.txt
  some-client --stream | wmrs mark -k key.toml -
  wmrs mark -k key.toml reply.txt --edits
  wmrs mark -k key.toml replies.jsonl --text-field reply -o marked.jsonl

The exit status is 3 if any record of a corpus was copied unmarked.
"""

import argparse
import json
import os
import re
import sys
from itertools import chain
from pathlib import Path

from wmrs import Error, Key, lexical
from wmrs._display import printable
from wmrs._formats import codec_of, format_of
from wmrs.cli._common import INCOMPLETE, add_text_arguments, given
from wmrs.cli._files import read_bytes, read_text, refuse_own_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-k", "--key", required=True, help="a key made with --scheme lexical")
    add("-o", "--output", metavar="OUT", help="a file, or a folder for many; default: stdout")
    add("--overwrite", action="store_true", help="replace it")
    add("--edits", action="store_true", help="for one text: print the edits as JSON Lines instead")
    add_text_arguments(parser, stdin="text")


def _is_one_text(arguments: argparse.Namespace) -> bool:
    name, *others = arguments.inputs
    is_local = name == "-" or (Path(name).exists() and not Path(name).is_dir())
    is_text = (arguments.format or format_of(name) or "text") == "text" and not codec_of(name)
    return is_local and is_text and not others and not arguments.text_field


def _refuse_records(start: bytes, arguments: argparse.Namespace) -> bytes:
    """Read as one text, JSON is all quotations, and would come out unmarked."""
    is_named = arguments.format or format_of(arguments.inputs[0])
    if not is_named and re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', start):
        raise Error("this looks like JSON; give --format jsonl to mark a field, or --format text")
    return start


def _mark_text(marker: lexical.Marker, arguments: argparse.Namespace) -> None:
    name, output = arguments.inputs[0], None if arguments.output == "-" else arguments.output
    if output is None and name == "-":
        pieces = iter(lambda: os.read(0, 1 << 20), b"")
        for piece in marker.stream(chain([_refuse_records(next(pieces, b""), arguments)], pieces)):
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()
        return
    try:
        marked = marker.mark(_refuse_records(read_bytes(name), arguments))
    except Error as error:
        raise Error(f"{name}: {error}") from None
    if output is None:
        sys.stdout.buffer.write(marked)
    elif Path(output).is_dir() or codec_of(output):
        raise Error("one text is written to one plain file; name that as the output")
    elif Path(output).is_file() and not arguments.overwrite:
        raise Error(f"{output} exists; choose another output, or pass --overwrite")
    else:
        Path(output).write_bytes(marked)


def run(arguments: argparse.Namespace) -> int:
    key, name = Key.load(arguments.key), arguments.inputs[0]
    marker, is_one_text = lexical.Marker(key), _is_one_text(arguments)
    if arguments.output:
        refuse_own_files([arguments.output], [arguments.key], arguments.inputs)
    if arguments.edits:
        if not is_one_text or arguments.output:
            raise Error("--edits takes one text, and prints to stdout")
        sys.stdout.writelines(
            json.dumps(it._asdict()) + "\n" for it in marker.edits(read_text(name))
        )
    elif is_one_text:
        _mark_text(marker, arguments)
    else:
        from wmrs.scan import mark_corpus

        options = given(arguments, "output", "format", "text_field", "overwrite")
        done = mark_corpus(key, arguments.inputs, **options)
        print(f"Copied {done.records:,} records, with any lexicon words marked.", file=sys.stderr)
        if done.unmarked:
            lines = [f"INCOMPLETE: {done.unmarked:,} were copied unmarked.", *done.first_errors[:3]]
            print(*map(printable, lines), sep="\n  ", file=sys.stderr)
            return INCOMPLETE
    return 0
