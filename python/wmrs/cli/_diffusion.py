"""The arguments of the commands that run a diffusion model."""

import argparse
from typing import TYPE_CHECKING, Any

from wmrs.cli._common import given, hide_model_progress, positive

if TYPE_CHECKING:
    from wmrs.diffusion import Denoiser

LOADING = ("mask_id", "shift_logits", "trust_remote_code")
SAMPLING = ("order", "block_length", "tokens_per_step")


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, help="a hub name or a folder")
    add("--device", help="default: cuda if there is one")
    add("--dtype", choices=["float32", "bfloat16", "float16"], help="default: float32 on the CPU")
    add("--batch-size", type=positive, help="default: 8")


def add_diffusion_arguments(parser: argparse.ArgumentParser, order: str, tokens: int) -> Any:
    """Returns the group that it adds. `order` and `tokens` are the command's defaults."""
    group = parser.add_argument_group("a diffusion model")
    add, orders = group.add_argument, ["confidence", "entropy", "random", "left-to-right"]
    add("--order", choices=orders, help=f"which position is filled next; default: {order}")
    add("--block-length", type=positive, help="positions finished before later ones; default: 32")
    add("--tokens-per-step", type=positive, help=f"commits a pass of the model; default: {tokens}")
    add("--mask-id", type=int, help="default: the model's")
    shift = "whether logits are for the next position; default: for Dream"
    add("--shift-logits", action=argparse.BooleanOptionalAction, help=shift)
    trust = "run the code that comes with the model, as LLaDA and Dream need"
    add("--trust-remote-code", action="store_true", default=None, help=trust)
    return group


def load_denoiser(arguments: argparse.Namespace) -> "Denoiser":
    from wmrs.diffusion import Denoiser

    hide_model_progress()
    return Denoiser.load(arguments.model, **given(arguments, "device", "dtype", *LOADING))
