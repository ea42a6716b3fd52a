"""Write marked text with an autoregressive or a diffusion model.

examples:
  wmrs generate -k key.toml --model HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
  wmrs generate -k key.toml --model distilbert/distilgpt2 --prompts prompts.txt > replies.jsonl
  wmrs generate -k bands.toml --model FacebookAI/roberta-base "The <mask> left <mask> <mask>."
"""

import argparse
import json
import sys

from wmrs import Key
from wmrs.cli import _generation
from wmrs.cli._files import read_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("prompt", nargs="?", help="the prompt; - is stdin")
    prompts = f"{_generation.PROMPTS}; the replies are JSON Lines"
    source.add_argument("--prompts", metavar="FILE", help=prompts)
    parser.add_argument("-k", "--key", required=True, help="the key file")
    _generation.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    key = Key.load(arguments.key)
    if arguments.prompts:
        prompts = _generation.read_prompts(arguments.prompts)
    else:
        prompts = [(1, read_text("-").rstrip() if arguments.prompt == "-" else arguments.prompt)]

    generator, _, options = _generation.load([key], arguments)
    replies = generator.replies([text for _, text in prompts], **options)
    if not arguments.prompts:
        sys.stdout.buffer.write(f"{next(replies)}\n".encode())
        return

    from tqdm import tqdm

    progress = tqdm(replies, total=len(prompts), unit="prompt", disable=None)
    for (id, _), reply in zip(prompts, progress, strict=True):
        print(json.dumps({"id": id, "text": reply}), flush=True)
