"""Measure how well each key's mark is found in a model's replies, and what it costs them.

examples:
  wmrs evaluate -k weak.toml -k strong.toml --model HuggingFaceTB/SmolLM2-135M-Instruct \\
      --prompts prompts.txt --temperature 0.7 --report evaluation.html
  wmrs evaluate -k bands.toml --model FacebookAI/roberta-base --prompts masked.txt --json
"""

import argparse
import json
import sys
from pathlib import Path

from wmrs import Key
from wmrs._display import aligned, printable
from wmrs.cli import _generation
from wmrs.cli._common import given


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-k", "--key", required=True, action="append", help="a key file; can be repeated")
    add("--prompts", required=True, metavar="FILE", help=_generation.PROMPTS)
    add("--fpr", type=float, help="the false-positive rate to test at (default: 1e-5)")
    human = "text to mix with, read as `scan` reads; default: the unmarked replies"
    add("--human", metavar="INPUT", action="append", help=human)
    add("--text-field", metavar="NAME", help="the human text's; default: text")
    add("--judge", metavar="MODEL", help="gives perplexity; default: the model itself, or GPT-2")
    add("--json", action="store_true", help="print all figures and replies as JSON")
    add("--report", metavar="FILE", help="write an HTML page with plots")
    _generation.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from wmrs._html import page_path
    from wmrs.evaluate import evaluate
    from wmrs.scan import read_texts

    paths = [*dict.fromkeys(arguments.key)]
    keys, stems = [*map(Key.load, paths)], [Path(it).stem for it in paths]
    prompts = [text for _, text in _generation.read_prompts(arguments.prompts)]
    page = arguments.report and page_path(arguments.report)
    generator, marks, options = _generation.load(keys, arguments)
    if arguments.human:
        options["human"] = read_texts(arguments.human, **given(arguments, "text_field"))
    options |= given(arguments, "fpr", "judge") | {"progress": sys.stderr.isatty()}
    named = dict(zip(stems if len({*stems}) == len(paths) else paths, marks, strict=True))
    result = evaluate(named, generator, prompts, **options)
    if arguments.json:
        print(json.dumps(result.to_dict()))
    table = map(printable, [*aligned(result.table()), result.caption()])
    print(*table, sep="\n", file=sys.stderr if arguments.json else sys.stdout)
    if page:
        result.report(page)
