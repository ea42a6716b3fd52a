"""`bands` detection beside `greenlist`, and sampling with a mark beside sampling without."""

import random
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import wmrs
from common import GPT2, Row, id_rows, seconds_in_turns
from wmrs import _core
from wmrs.diffusion import Denoiser, Predictor, Sampler, Tilt, _drafts
from wmrs.diffusion.training._prompts import half_masked, passages

ROBERTA = "FacebookAI/roberta-base"


def keys(tokenizer: str) -> dict[str, wmrs.Key]:
    hashed = wmrs.Key.generate(tokenizer, scheme="bands")
    bands = np.random.default_rng(0).integers(0, 4, hashed.vocab_size, np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        (table := Path(folder, "bands")).write_bytes(
            _core.band_table_file(bands.tobytes(), 4, None, {})
        )
        return {
            "hash mode": hashed,
            "table": wmrs.Key.generate(tokenizer, scheme="bands", bands=table),
        }


def detection(texts: Sequence[str]) -> Iterator[Row]:
    detectors = {name: wmrs.Detector(key, threads=1) for name, key in keys(GPT2).items()}
    baseline = wmrs.Detector(wmrs.Key.generate(GPT2), threads=1)
    pages = id_rows(texts, GPT2, 256)
    inputs: dict[str, tuple[Any, int]] = {
        "texts": (texts, sum(len(baseline.tokenize(text)) for text in texts)),
        "32 ids each": (pages.reshape(-1, 32), pages.size),
        "256 ids each": (pages, pages.size),
        "one row of a million ids": (pages.reshape(1, -1)[:, : 10**6], min(pages.size, 10**6)),
    }
    for shape, (batch, tokens) in inputs.items():
        jobs = [partial(it.detect_batch, batch) for it in (baseline, *detectors.values())]
        theirs, *times = seconds_in_turns(jobs, 9)
        for name, ours in zip(detectors, times, strict=True):
            ours_shown, theirs_shown = (
                f"{tokens / it / 1e6:.3g} M tokens/s" for it in (ours, theirs)
            )
            work = f"`bands`, {name}, {shape}, beside `greenlist`"
            yield Row(work, ours_shown, theirs_shown, theirs / ours, 0.5)


def sampling(texts: Sequence[str]) -> Iterator[Row]:
    torch.set_num_threads(1)
    denoiser, tilt = Denoiser.load(ROBERTA, dtype="bfloat16"), Tilt(keys(ROBERTA)["table"])
    # Its time does not depend on what it has learned.
    predictor = Predictor(denoiser, 256, 2).bfloat16().eval()
    rng = random.Random(0)
    chosen = rng.sample([it for it in passages(denoiser, texts[::20], 64) if len(it) == 64], 8)
    drafts = [half_masked(denoiser, ids, rng) for ids in chosen]
    for order, batch in [("random", 8), ("random", 1), ("confidence", 8), ("confidence", 1)]:

        def fill(mark: Tilt | None, foresight: Any, order: str = order, batch: int = batch) -> None:
            sampler = Sampler(denoiser, order=order, tokens_per_step=2, foresight=foresight)
            list(_drafts.fill(sampler, mark, drafts[: max(batch, 4)], batch, 0))

        arms = [(None, "current"), (tilt, "current"), (tilt, predictor)]
        plain, *times = seconds_in_turns([partial(fill, *arm) for arm in arms], 3)
        for name, ours, most in zip(("current", "predictor"), times, (1.1, 1.4), strict=True):
            marked, unmarked = (f"{it / max(batch, 4):.2f} s a text" for it in (ours, plain))
            work = f"Sampling with `{name}`, {order} order, batch {batch}, beside unmarked"
            yield Row(work, marked, unmarked, ours / plain, most, at_most=True)


def rows(texts: Sequence[str]) -> Iterator[Row]:
    yield from detection(texts)
    yield from sampling(texts)
