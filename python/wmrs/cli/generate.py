"""Write marked text with a language model.

examples:
  wmrs generate -k key.toml --model HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
  wmrs generate -k key.toml --model distilbert/distilgpt2 --prompts prompts.txt > replies.jsonl
"""

import argparse
import json
import sys

from wmrs import Error, Key
from wmrs.cli._common import given, positive, read_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("prompt", nargs="?", help="the prompt; - is stdin")
    source.add_argument(
        "--prompts",
        metavar="FILE",
        help='one prompt a line, or a .jsonl file of {"prompt": ...}; the replies are JSON Lines',
    )
    add = parser.add_argument
    add("-k", "--key", required=True, help="the key file")
    add("--model", required=True, help="a hub name or a folder")
    add("--system", help="a system message")
    add("--no-chat-template", action="store_true", help="continue the prompt as it is")
    add("--device", help="default: cuda if there is one")
    add("--dtype", choices=["float32", "bfloat16", "float16"])
    add("--batch-size", type=positive, help="default: 8")

    add = parser.add_argument_group("sampling (default: the model's own)").add_argument
    add("--max-new-tokens", type=positive, help="default: 300")
    add("--min-new-tokens", type=positive)
    add("--temperature", type=float, help="0 takes the likeliest token")
    add("--top-p", type=float)
    add("--top-k", type=int, help="0 turns it off")
    add("--repetition-penalty", type=float)
    add("--num-beams", type=positive)
    add("--seed", type=int)


def _read_prompts(name: str) -> list[tuple[object, str]]:
    """Each prompt with its id, which is its line number unless it has one."""
    prompts: list[tuple[object, str]] = []
    lines = read_text(name).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for number, line in enumerate(lines, 1):
        if line.strip() and name.lower().endswith((".jsonl", ".ndjson")):
            try:
                record = {field.lower(): value for field, value in json.loads(line).items()}
                prompts.append((record.get("id", number), "" + record["prompt"]))
            except (ValueError, KeyError, TypeError, AttributeError):
                raise Error(f'{name}, line {number}: expected {{"prompt": "..."}}') from None
        elif line.strip():
            prompts.append((number, line.rstrip()))
    if not prompts:
        raise Error(f"{name} has no prompts")
    return prompts


def run(arguments: argparse.Namespace) -> None:
    key = Key.load(arguments.key)
    if arguments.prompts:
        prompts = _read_prompts(arguments.prompts)
    else:
        prompts = [(1, read_text("-").rstrip() if arguments.prompt == "-" else arguments.prompt)]

    from wmrs.embed.generation import Generator

    # isort: split
    import transformers
    from tqdm import tqdm

    transformers.logging.disable_progress_bar()
    generator = Generator(key, arguments.model, **given(arguments, "device", "dtype"))
    options = given(arguments, "system", "batch_size", "max_new_tokens", "min_new_tokens")
    options |= given(arguments, "temperature", "top_p", "top_k", "repetition_penalty", "num_beams")
    if options.get("temperature") == 0:
        options |= {"do_sample": False, "temperature": None}
    if arguments.seed is not None:
        transformers.set_seed(arguments.seed % 2**32)

    texts = [text for _, text in prompts]
    replies = generator.replies(texts, chat=not arguments.no_chat_template, **options)
    if not arguments.prompts:
        sys.stdout.buffer.write(f"{next(replies)}\n".encode())
        return
    progress = tqdm(replies, total=len(prompts), unit="prompt", disable=None)
    for (id, _), reply in zip(prompts, progress, strict=True):
        print(json.dumps({"id": id, "text": reply}), flush=True)
