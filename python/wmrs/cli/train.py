"""Learn a band table or a foresight predictor for a diffusion model.

Each prints its held-out metrics as JSON. The same command resumes one that was stopped.

examples:
  wmrs train bands --model FacebookAI/roberta-base news.txt -o bands.safetensors
  wmrs train foresight --model FacebookAI/roberta-base news.jsonl -o predictor.safetensors
"""

import argparse
import json
from typing import Any

from wmrs.cli import _diffusion
from wmrs.cli._common import add_text_arguments, given, positive

_SHARED = ("task", "length", "prompts", "batch_size", "seed", "overwrite", "keep_checkpoint")
_OWN = {
    "bands": ("tokenizer", "band_count", "strength"),
    "foresight": ("width", "layers", "epochs", "learning_rate"),
}
# A table wants many commits more than it wants each to have seen the one before.
_TOKENS_PER_STEP = {"bands": 8, "foresight": 2}


def _add_part(
    parts: "argparse._SubParsersAction[argparse.ArgumentParser]", name: str, job: str, length: int
) -> argparse.ArgumentParser:
    parser = parts.add_parser(name, help=job, description=job, allow_abbrev=False)
    add_text_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="FILE", help="the safetensors file to write")
    add("--overwrite", action="store_true", help="replace it; keys hold their own copies")
    add("--keep-checkpoint", action="store_true", help="keep FILE.checkpoint for another run")
    add("--seed", type=int, help="default: a secret one")
    _diffusion.add_model_arguments(parser)
    add = _diffusion.add_diffusion_arguments(parser, "random", _TOKENS_PER_STEP[name]).add_argument
    add("--temperature", type=float, help="default: 0.5")
    task = "mask half of each passage, or answer it; default: infill for a masked LM"
    add("--task", choices=["infill", "continue"], help=task)
    add("--length", type=positive, help=f"tokens in a passage; default: {length}")
    add("--prompts", type=positive, help="passages to sample; default: 2000")
    return parser


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parts = parser.add_subparsers(required=True, dest="part")
    add = _add_part(parts, "bands", "a table for `keygen --bands`", 64).add_argument
    add("--tokenizer", help="that of the keys which will use it; default: the model's")
    add("--band-count", type=int, choices=[2, 4, 8], help="default: 4")
    add("--strength", type=float, help="the strength to suit; default: 4")

    add = _add_part(parts, "foresight", "a predictor for `generate --foresight`", 32).add_argument
    add("--width", type=positive, help="default: 256 on the CPU, otherwise 1024")
    add("--layers", type=positive, help="default: 2 on the CPU, otherwise 4")
    add("--epochs", type=positive, help="default: 6")
    add("--learning-rate", type=float, help="default: 1e-3 up to width 256, otherwise 3e-4")


def run(arguments: argparse.Namespace) -> None:
    from wmrs.scan import read_texts

    texts = read_texts(arguments.inputs, **given(arguments, "format", "text_field"))
    denoiser = _diffusion.load_denoiser(arguments)

    from wmrs.diffusion import Sampler, training

    sampling = dict[str, Any](order="random", tokens_per_step=_TOKENS_PER_STEP[arguments.part])
    sampler = Sampler(denoiser, **sampling | given(arguments, "temperature", *_diffusion.SAMPLING))
    train = getattr(training, f"train_{arguments.part}")
    options = given(arguments, *_SHARED, *_OWN[arguments.part])
    print(json.dumps(train(sampler, texts, arguments.output, progress=True, **options)))
