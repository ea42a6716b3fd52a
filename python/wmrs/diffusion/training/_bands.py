"""Learns a band table from a model's unmarked choices."""

import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from wmrs import Error, Key, _core
from wmrs._model_files import Source
from wmrs._models import check_tokenizer
from wmrs.diffusion import _drafts
from wmrs.diffusion._canvas import Beliefs
from wmrs.diffusion._drafts import Draft
from wmrs.diffusion._predictor import as_metadata
from wmrs.diffusion._sampler import Sampler
from wmrs.diffusion.training._checkpoint import Checkpoint, Tensors
from wmrs.diffusion.training._prompts import collect, prompts_of

# No tilt can move a commit whose likeliest token has this much.
_SETTLED = 0.98


def _contested(beliefs: Beliefs, size: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The commits that had a choice, without any ids that only pad the model's vocabulary."""
    ids, chances = beliefs.at(beliefs.chances[..., 0] < _SETTLED)
    is_token = (ids >= 0) & (ids < size)
    return (ids * is_token).int().cpu().numpy(), (chances * is_token).float().cpu().numpy()


def band_metrics(
    bands: NDArray[np.uint8], count: int, beliefs: Beliefs, strength: float = 4.0
) -> dict[str, float]:
    """Over the commits that had a choice: how often the two likeliest tokens share a band, and by
    how much a tilt of `strength` raises the chance of a green token, on average over keys."""
    ids, chances = _contested(beliefs, len(bands))
    of_ids, boost = bands[ids], math.exp(strength)
    masses = np.stack([(chances * (of_ids == band)).sum(1) for band in range(count)])
    green = masses * boost / (1 + masses * (boost - 1))
    return {
        "commits": len(ids),
        "shared_band_rate": float(np.mean(of_ids[:, 0] == of_ids[:, 1])),
        "green_gain": float(green.mean(dtype=np.float64)) - 1 / count,
    }


def train_bands(
    sampler: Sampler,
    texts: Iterable[str],
    output: str | os.PathLike[str],
    *,
    tokenizer: Source | None = None,
    band_count: int = 4,
    strength: float = 4.0,
    task: str | None = None,
    length: int = 64,
    prompts: int = 2000,
    batch_size: int = 8,
    seed: int | None = None,
    overwrite: bool = False,
    keep_checkpoint: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Writes a band table, as `wmrs train bands` does, and returns its held-out metrics.

    The same call resumes one that was stopped. `tokenizer` is that of the keys which will use the
    table; by default the model's.
    """
    denoiser = sampler.denoiser
    if band_count not in (2, 4, 8) or not 0 < strength <= 30:
        raise Error("there must be 2, 4 or 8 bands, and a strength above 0 and at most 30")
    # A key that is never saved, for what a key records of its tokenizer.
    key = Key.generate(tokenizer or denoiser.name, scheme="bands")
    check_tokenizer(key, denoiser.tokenizer, denoiser.name)
    size = key.vocab_size
    checkpoint = Checkpoint(output, seed, overwrite)
    drafts = prompts_of(denoiser, texts, task, length, prompts, checkpoint.seed("prompts"))

    def record(shard: Sequence[Draft], seed: int) -> Tensors:
        samples = (it.beliefs for _, it in _drafts.fill(sampler, None, shard, batch_size, seed))
        contested = [it.at(it.chances[..., 0] < _SETTLED) for it in samples]
        ids, chances = map(torch.cat, zip(*contested, strict=True))
        return {"cand": ids.int(), "prob": chances.half()}

    def traces(some: Sequence[Draft], label: str) -> Beliefs:
        found = collect(sampler, some, record, checkpoint, label, progress)
        return Beliefs(found["cand"], found["prob"])

    held_out, training = traces(drafts.held_out, "held out"), traces(drafts.training, "traces")
    start = np.random.default_rng(checkpoint.seed("start")).integers(0, band_count, size, np.uint8)
    bands = _core.fit_bands(start, band_count, *_contested(training, size), strength)
    metrics = {
        "training_commits": len(training.ids),
        "held_out": band_metrics(bands, band_count, held_out, strength),
        "held_out_untrained": band_metrics(start, band_count, held_out, strength),
    }
    notes = {
        "model": denoiser.name,
        "special_ids": key.special_ids,
        "strength": strength,
        "temperature": sampler.temperature,
    }
    metadata = as_metadata(notes | metrics)
    content = _core.band_table_file(
        bands.tobytes(), band_count, key.tokenizer_fingerprint, metadata
    )
    checkpoint.finish(content, keep_checkpoint)
    return metrics
