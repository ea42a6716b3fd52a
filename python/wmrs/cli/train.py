"""Learn a diffusion model's bands or foresight, or tune and calibrate a sentence encoder.

Each prints its metrics as JSON. The same command resumes stopped bands or foresight.

examples:
  wmrs train bands --model FacebookAI/roberta-base news.txt -o bands.safetensors
  wmrs train foresight --model FacebookAI/roberta-base news.jsonl -o predictor.safetensors
  wmrs train encoder --model google-bert/bert-base-chinese train.tsv --held-out dev.tsv -o tuned
  wmrs train calibration --encoder tuned unrelated.jsonl -o calibration.json
"""

import argparse
import json
from itertools import islice
from pathlib import Path
from typing import Any

from wmrs import Error
from wmrs._files import write_json
from wmrs.cli import _diffusion
from wmrs.cli._common import (
    add_encoder_arguments,
    add_text_arguments,
    given,
    hide_model_progress,
    positive,
)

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
    parser.set_defaults(train=_diffusion_part)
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

    job = "a Siamese sentence encoder for `compare --encoder`"
    encoder = parts.add_parser("encoder", help=job, description=job, allow_abbrev=False)
    encoder.set_defaults(train=_encoder)
    add = encoder.add_argument
    add("pairs", metavar="PAIRS", help="a, b and label: tab-separated, CSV or JSON Lines")
    add("--model", required=True, help="a hub name or a folder")
    add("-o", "--output", required=True, metavar="FOLDER", help="a new one")
    add("--held-out", metavar="PAIRS", help="default: a tenth of the pairs")
    add("--match-from", type=float, metavar="GRADE", help="for labels other than 0 and 1")
    add("--epochs", type=positive, help="default: 3")
    add("--batch-size", type=positive, help="default: 64")
    add("--learning-rate", type=float, help="default: 2e-5")
    add("--max-length", type=positive, help="default: 512")
    add("--device", help="default: cuda if there is one")
    add("--seed", type=int, help="default: 0")

    job = "the scores of unrelated texts, for `compare --calibration`"
    calibration = parts.add_parser("calibration", help=job, description=job, allow_abbrev=False)
    calibration.set_defaults(train=_calibration)
    add_text_arguments(calibration)
    add = calibration.add_argument
    add("-o", "--output", required=True, metavar="FILE", help="a new JSON file")
    add("--documents", type=positive, default=1000, help="the most to read; default: 1000")
    add_encoder_arguments(calibration, calibrates=False)


def _encoder(arguments: argparse.Namespace) -> dict[str, Any]:
    from wmrs.zero.training import read_pairs, train_encoder

    hide_model_progress()
    pairs = read_pairs(arguments.pairs, arguments.match_from)
    options = given(
        arguments, "epochs", "batch_size", "learning_rate", "max_length", "device", "seed"
    )
    if arguments.held_out:
        options["held_out"] = read_pairs(arguments.held_out, arguments.match_from)
    return train_encoder(arguments.model, pairs, arguments.output, progress=True, **options)


def _calibration(arguments: argparse.Namespace) -> dict[str, Any]:
    from wmrs.scan import read_texts
    from wmrs.zero import Calibration, Fingerprinter

    if (output := Path(arguments.output)).exists():
        raise Error(f"{output} exists; choose another name")
    hide_model_progress()
    fingerprinter = Fingerprinter(**given(arguments, "encoder", "device", "dtype"))
    texts = read_texts(arguments.inputs, **given(arguments, "format", "text_field"))
    prints = [*fingerprinter.all(islice(texts, arguments.documents))]
    calibration = Calibration.of(fingerprinter.encoder.name, prints)
    write_json(output, calibration.to_dict())
    pairs = {name: sum(count for _, count in it) for name, it in calibration.counts.items()}
    return {"threshold": calibration.threshold, "pairs": pairs}


def _diffusion_part(arguments: argparse.Namespace) -> Any:
    from wmrs.scan import read_texts

    texts = read_texts(arguments.inputs, **given(arguments, "format", "text_field"))
    denoiser = _diffusion.load_denoiser(arguments)

    from wmrs.diffusion import Sampler, training

    sampling = dict[str, Any](order="random", tokens_per_step=_TOKENS_PER_STEP[arguments.part])
    sampler = Sampler(denoiser, **sampling | given(arguments, "temperature", *_diffusion.SAMPLING))
    train = getattr(training, f"train_{arguments.part}")
    options = given(arguments, *_SHARED, *_OWN[arguments.part])
    return train(sampler, texts, arguments.output, progress=True, **options)


def run(arguments: argparse.Namespace) -> None:
    print(json.dumps(arguments.train(arguments)))
