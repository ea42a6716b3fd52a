"""The arguments, prompts and model of the commands that have a model write."""

import argparse
import io
import json
from typing import TYPE_CHECKING, Any

from wmrs import Error, Key
from wmrs._formats import format_of
from wmrs.cli import _diffusion
from wmrs.cli._common import given, hide_model_progress, positive
from wmrs.cli._files import read_text

if TYPE_CHECKING:
    from wmrs.diffusion import Tilt
    from wmrs.generate import Generator

PROMPTS = 'one prompt a line, or a .jsonl file of {"prompt": ...}'
_SHARED = ("system", "batch_size", "max_new_tokens", "temperature", "top_p", "top_k", "seed")
_AUTOREGRESSIVE = ("min_new_tokens", "repetition_penalty", "num_beams")
_TILT = ("strength", "kl_budget", "neighbour_weight", "trust")
_DIFFUSION = (*_TILT, "foresight", *_diffusion.SAMPLING, *_diffusion.LOADING)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _diffusion.add_model_arguments(parser)
    add("--system", help="a system message")
    add("--no-chat-template", action="store_true", help="continue the prompt as it is")

    add = parser.add_argument_group(
        "sampling (default: the model's own; for diffusion, 0.5 and the top 50)"
    ).add_argument
    add("--max-new-tokens", type=positive, help="default: 300; for diffusion, 128")
    add("--min-new-tokens", type=positive, help="no end before this many; not for diffusion")
    add("--temperature", type=float, help="0 takes the likeliest token")
    add("--top-p", type=float, help="keep the likeliest tokens up to this mass; 1 turns it off")
    add("--top-k", type=int, help="keep this many of the likeliest tokens; 0 turns it off")
    add("--repetition-penalty", type=float, help="above 1 discourages repeats; not for diffusion")
    add("--num-beams", type=positive, help="beam search; not for diffusion, SynthID or Gumbel-max")
    add("--seed", type=int, help="makes a run repeatable; default: random, or 0 for `evaluate`")

    add = _diffusion.add_diffusion_arguments(parser, "confidence", 1).add_argument
    add("--strength", type=float, help="default: the key's delta")
    add("--kl-budget", type=float, help="nats to spend on each token, in place of a strength")
    add("--foresight", help="current (the default), window, exact, or a predictor's file")
    add("--neighbour-weight", type=float, help="of the two units after a token; default: 0.5")
    add("--trust", type=float, help="the weight of a guess at a masked neighbour; default: 1")


def read_prompts(name: str) -> list[tuple[object, str]]:
    """Each prompt with its id, which is its line number unless it has one."""
    if (format := format_of(name)) not in (None, "text", "jsonl"):
        raise Error(f"{name} is named as {format}; give {PROMPTS}")
    prompts: list[tuple[object, str]] = []
    # Ctrl-Z ends some files written on Windows.
    lines = io.StringIO(read_text(name).removesuffix("\x1a"), newline=None)
    for number, line in enumerate(lines, 1):
        if line.strip() and format == "jsonl":
            try:
                record = {field.lower(): value for field, value in json.loads(line).items()}
                # Encoding refuses half of a surrogate pair, which no tokenizer takes.
                prompts.append((record.get("id", number), record["prompt"].encode().decode()))
            except (ValueError, KeyError, AttributeError, RecursionError):
                raise Error(f'{name}, line {number}: expected {{"prompt": "..."}}') from None
        elif line.strip():
            prompts.append((number, line.rstrip()))
    if not prompts:
        raise Error(f"{name} has no prompts")
    return prompts


def load(
    keys: list[Key], arguments: argparse.Namespace
) -> tuple["Generator", list["Key | Tilt"], dict[str, Any]]:
    """The model, each key's mark for it, and the options of its `replies`."""
    hide_model_progress()
    from wmrs.diffusion import Tilt
    from wmrs.generate import fills_masks, generator

    is_masked = arguments.mask_id is not None or fills_masks(keys[0], arguments.model)
    for name in given(arguments, *(_AUTOREGRESSIVE if is_masked else _DIFFUSION)):
        kind = "a diffusion" if is_masked else "an autoregressive"
        raise Error(f"--{name.replace('_', '-')} does not apply to {kind} model")
    marks = [Tilt(key, **given(arguments, *_TILT)) if is_masked else key for key in keys]
    loading = given(arguments, "device", "dtype", *_diffusion.LOADING)
    options = given(arguments, *_SHARED, *_AUTOREGRESSIVE, *_diffusion.SAMPLING, "foresight")
    options["chat"] = not arguments.no_chat_template
    return generator(marks[0], arguments.model, **loading), marks, options
