"""Write marked text with an autoregressive or a diffusion model.

examples:
  wmrs generate -k key.toml --model HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
  wmrs generate -k key.toml --model distilbert/distilgpt2 --prompts prompts.txt > replies.jsonl
  wmrs generate -k bands.toml --model FacebookAI/roberta-base "The <mask> left <mask> <mask>."
"""

import argparse
import json
import sys
from collections.abc import Iterator

from wmrs import Error, Key, _model_files
from wmrs.cli import _diffusion
from wmrs.cli._common import given, hide_model_progress, positive, read_text

_SHARED = ("system", "batch_size", "max_new_tokens", "temperature", "top_p", "top_k")
_AUTOREGRESSIVE = ("min_new_tokens", "repetition_penalty", "num_beams")
_TILT = ("strength", "kl_budget", "neighbour_weight", "trust")
_DIFFUSION = (*_TILT, "foresight", *_diffusion.SAMPLING, *_diffusion.LOADING)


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
    _diffusion.add_model_arguments(parser)
    add("--system", help="a system message")
    add("--no-chat-template", action="store_true", help="continue the prompt as it is")

    add = parser.add_argument_group(
        "sampling (default: the model's own; for diffusion, 0.5 and the top 50)"
    ).add_argument
    add("--max-new-tokens", type=positive, help="default: 300; for diffusion, 128")
    add("--min-new-tokens", type=positive)
    add("--temperature", type=float, help="0 takes the likeliest token")
    add("--top-p", type=float)
    add("--top-k", type=int, help="0 turns it off")
    add("--repetition-penalty", type=float)
    add("--num-beams", type=positive)
    add("--seed", type=int)

    add = _diffusion.add_diffusion_arguments(parser, "confidence", 1).add_argument
    add("--strength", type=float, help="default: the key's delta")
    add("--kl-budget", type=float, help="nats to spend on each token, in place of a strength")
    add("--foresight", help="current (the default), window, exact, or a predictor's file")
    add("--neighbour-weight", type=float, help="of the two units after a token; default: 0.5")
    add("--trust", type=float, help="the weight of a guess at a masked neighbour; default: 1")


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


def _is_masked(key: Key, arguments: argparse.Namespace) -> bool:
    """Whether the model is, or is said to be, one that fills in masks."""
    if key.scheme in ("bands", "dlm_kgw") or arguments.mask_id is not None:
        return True
    config = _model_files.read_json(_model_files.find(arguments.model, "config.json"))
    is_masked_lm = any(name.endswith("ForMaskedLM") for name in config.get("architectures") or [])
    return is_masked_lm or str(config.get("model_type")).lower().startswith(("llada", "dream"))


def _refuse(arguments: argparse.Namespace, names: tuple[str, ...], model: str) -> None:
    for name in given(arguments, *names):
        raise Error(f"--{name.replace('_', '-')} does not apply to {model}")


def _diffusion_replies(
    key: Key, prompts: list[str], arguments: argparse.Namespace
) -> Iterator[str]:
    _refuse(arguments, _AUTOREGRESSIVE, "a diffusion model")
    from wmrs.diffusion import Generator, Tilt

    generator = Generator(
        Tilt(key, **given(arguments, *_TILT)), _diffusion.load_denoiser(arguments)
    )
    options = given(arguments, *_SHARED, *_diffusion.SAMPLING, "foresight", "seed")
    return generator.replies(prompts, chat=not arguments.no_chat_template, **options)


def _autoregressive_replies(
    key: Key, prompts: list[str], arguments: argparse.Namespace
) -> Iterator[str]:
    _refuse(arguments, _DIFFUSION, "an autoregressive model")
    from wmrs.embed.generation import Generator

    # isort: split
    import transformers

    hide_model_progress()
    generator = Generator(key, arguments.model, **given(arguments, "device", "dtype"))
    options = given(arguments, *_SHARED, *_AUTOREGRESSIVE)
    if options.get("temperature") == 0:
        options |= {"do_sample": False, "temperature": None}
    if arguments.seed is not None:
        transformers.set_seed(arguments.seed % 2**32)
    return generator.replies(prompts, chat=not arguments.no_chat_template, **options)


def run(arguments: argparse.Namespace) -> None:
    key = Key.load(arguments.key)
    if arguments.prompts:
        prompts = _read_prompts(arguments.prompts)
    else:
        prompts = [(1, read_text("-").rstrip() if arguments.prompt == "-" else arguments.prompt)]

    answer = _diffusion_replies if _is_masked(key, arguments) else _autoregressive_replies
    replies = answer(key, [text for _, text in prompts], arguments)
    if not arguments.prompts:
        sys.stdout.buffer.write(f"{next(replies)}\n".encode())
        return

    from tqdm import tqdm

    progress = tqdm(replies, total=len(prompts), unit="prompt", disable=None)
    for (id, _), reply in zip(prompts, progress, strict=True):
        print(json.dumps({"id": id, "text": reply}), flush=True)
