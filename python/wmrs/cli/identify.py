"""Find the lost settings of a watermark, from its secret and a few marked texts.

examples:
  wmrs identify --secret-file secret.txt --tokenizer my-model replies.jsonl -o key.toml
  wmrs identify --tokenizer my-model reply-1.txt reply-2.txt -o key.toml
  WMRS_SECRET=42 wmrs identify --ids --text-field token_ids --vocab-size 151936 replies.jsonl
"""

import argparse
import json
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from wmrs import peers
from wmrs._display import aligned, format_p
from wmrs.cli._common import add_corpus_arguments, given, positive
from wmrs.cli._files import read_secret, refuse_old_key

if TYPE_CHECKING:
    from wmrs.identify import Identification

_NOTHING_FITS = """\
Nothing fits. Check the secret and the tokenizer, and give more text: sampled replies, without
their prompts, and not code. --vocab-size and --gpu add to the search."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    secret = "- is stdin; or set WMRS_SECRET; default: the public one of TGI and transformers"
    add("--secret-file", metavar="FILE", help=secret)
    add("--tokenizer", help="a hub name, a model's folder or a tokenizer.json; needed for text")
    add("-o", "--output", metavar="KEY", help="write the key that fits; never overwritten")
    add("--model", help="whose config.json gives a vocabulary size (default: the tokenizer's)")
    more: dict[str, Any] = {"action": "append", "default": []}
    add("--vocab-size", type=positive, dest="vocab_sizes", metavar="N", help="try it too", **more)
    add("--gpu", dest="gpus", metavar="GPU", help="try it too: SMs x threads, as 108x2048", **more)
    add("--fpr", type=float, help="the chance to allow of a false fit (default: 0.01)")
    add("--json", action="store_true", help="print one JSON object")
    add_corpus_arguments(parser)


def _shown(name: str, value: object) -> str:
    gpus = [gpu for gpu, threads in peers.GPU_THREADS.items() if threads == value]
    return f"{value} ({', '.join(gpus)})" if name == "gpu_threads" and gpus else str(value).lower()


def _lines(found: "Identification") -> Iterator[str]:
    evidence = f"z = {found.z:.1f} on {found.scored:,} tokens, p = {format_p(found.log10_p)}"
    yield f"{'Found' if found.key else 'Best'}: {evidence} allowing for {found.searched:,} settings"
    if not found.key:
        yield _NOTHING_FITS
        return
    yield from aligned([(f"  {name}", _shown(name, it)) for name, it in found.settings.items()])
    if found.alternatives:
        yield "These texts fit about as well with the following; more text may tell them apart."
    others: dict[str, list[str]] = {}
    for change in found.alternatives:
        values = ", ".join(_shown(*it) for it in change.items())
        others.setdefault(", ".join(change), []).append(values)
    yield from (f"  {names}: {'; '.join(values)}" for names, values in others.items())


def run(arguments: argparse.Namespace) -> int:
    from wmrs.identify import identify
    from wmrs.scan import read_texts_or_ids

    refuse_old_key(arguments.output)
    if (secret := read_secret(arguments.secret_file)) is None:
        print("wmrs: no secret is given, so the tools' public default is tried", file=sys.stderr)
    documents = read_texts_or_ids(
        arguments.inputs, **given(arguments, "format", "text_field", "ids")
    )
    options = given(arguments, "tokenizer", "model", "vocab_sizes", "gpus", "fpr", "threads")
    found = identify(peers.PUBLIC_SECRET if secret is None else secret, documents, **options)
    print(json.dumps(found.to_dict()) if arguments.json else "\n".join(_lines(found)))
    if found.key and arguments.output:
        found.key.save(arguments.output)
        print(f"Wrote {arguments.output}.", file=sys.stderr)
    return 1 if arguments.output and not found.key else 0
