"""The documents, arms and measurements of the diffusion benchmark."""

import hashlib
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
import wmrs
from common import log_perplexity, read_records, source_hash
from wmrs._models import decode
from wmrs.diffusion import Denoiser, Sampler, Tilt, _drafts
from wmrs.diffusion._drafts import Draft
from wmrs.diffusion.training._prompts import half_masked, passages

BATCH = 8
"""The samples under one key."""
BANDS, PREDICTOR = "bands.safetensors", "predictor.safetensors"
_TRAINING_KINDS = ("news", "wiki", "speech", "academic")


@dataclass(frozen=True)
class Arm:
    family: str
    key: str
    """"table", "hash", "dlm_kgw" or "greenlist"."""
    strength: float
    tilt: dict[str, Any] = field(default_factory=dict)
    foresight: str = "current"
    task: str = "infill"
    length: int = 64
    sampling: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.family} {self.task} {self.length} {self.strength:g}"


@dataclass(frozen=True)
class Bench:
    corpus: tuple[Path, ...]
    work: Path
    model: str
    split: str
    samples: int

    def texts(self, split: str) -> list[str]:
        """Only news is held out, by source: 30% for development and 30% for the test."""

        def split_of(record: dict[str, Any]) -> str:
            kind, tenth = record.get("kind", "news"), source_hash(record) % 10
            if kind == "news" and tenth >= 4:
                return "dev" if tenth < 7 else "test"
            return "train" if kind in _TRAINING_KINDS else "unused"

        return [it["text"] for it in read_records(self.corpus) if split_of(it) == split]

    @property
    def denoiser(self) -> Denoiser:
        return _denoiser(self.model)

    def sampler(self, foresight: str = "current", **settings: Any) -> Sampler:
        source = self.work / PREDICTOR if foresight == "predictor" else foresight
        pilot: dict[str, Any] = {"order": "random", "tokens_per_step": 2, "block_length": 64}
        return Sampler(self.denoiser, foresight=source, **pilot | settings)

    def drafts(self, task: str, length: int, count: int) -> list[Draft]:
        rng, denoiser = random.Random(0), self.denoiser
        found = passages(denoiser, self.texts(self.split), length if task == "infill" else 32)
        rng.shuffle(found)
        if task == "infill":
            return [half_masked(denoiser, ids, rng) for ids in found[:count]]
        framed = (_drafts.infilling(denoiser, [*it, *[denoiser.mask_id] * length]) for it in found)
        return [it._replace(start=it.end - length) for it in framed][:count]

    def key(self, kind: str, number: int) -> wmrs.Key:
        """It reads ids, which spares each key the tokenizer's file."""
        secret = hashlib.sha256(f"{self.split} {number}".encode()).hexdigest()
        fields: dict[str, dict[str, Any]] = {
            "table": {"scheme": "bands", "bands": self.work / BANDS},
            "hash": {"scheme": "bands"},
            "dlm_kgw": {"scheme": "dlm_kgw", "secret": int(secret[:15], 16)},
            "greenlist": {"scheme": "greenlist", "context_width": 1},
        }
        known = self.reader.key
        shared = {
            "secret": secret,
            "vocab_size": known.vocab_size,
            "special_ids": known.special_ids,
        }
        return wmrs.Key.from_dict(shared | fields[kind])

    @property
    def reader(self) -> wmrs.Detector:
        return _reader(self.model)


@cache
def _denoiser(model: str) -> Denoiser:
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return Denoiser.load(model, dtype="bfloat16")


@cache
def _reader(model: str) -> wmrs.Detector:
    return wmrs.Detector(wmrs.Key.generate(model), threads=1)


def _is_loop(text: str) -> bool:
    words = text.split()
    grams = list(zip(words, words[1:], words[2:], words[3:], strict=False))
    return len(grams) - len(set(grams)) > 0.15 * len(grams)


def _edited(ids: Sequence[int], share: float, rng: random.Random) -> list[int]:
    return [rng.randrange(100, 20_000) if rng.random() < share else id for id in ids]


def run_arm(bench: Bench, arm: Arm) -> dict[str, list[float]]:
    """One value a sample for each measure. Every arm has the same canvases, noise and secrets."""
    count = bench.samples if (arm.task, arm.length) == ("infill", 64) else bench.samples // 2
    drafts = bench.drafts(arm.task, arm.length, count)
    sampler = bench.sampler(arm.foresight, **arm.sampling)
    columns: dict[str, list[float]] = {}
    for first in range(0, len(drafts) - BATCH + 1, BATCH):
        key, rng, batch = bench.key(arm.key, first), random.Random(first), drafts[first:][:BATCH]
        tilt = Tilt(key, strength=arm.strength, **arm.tilt)
        [(_, sample)] = _drafts.fill(sampler, tilt, batch, BATCH, first)
        texts = decode(bench.denoiser.tokenizer, sample.tokens[:, batch[0].start : batch[0].end])
        ids, detector = [*map(bench.reader.tokenize, texts)], wmrs.Detector(key, threads=1)
        found = detector.detect_batch(ids)
        measures = {
            "z": found.z,
            "p": found.p_value,
            "p10": detector.detect_batch([_edited(it, 0.1, rng) for it in ids]).p_value,
            "p20": detector.detect_batch([_edited(it, 0.2, rng) for it in ids]).p_value,
            "kl": sample.kl.mean(1).cpu(),
            "log_ppl": log_perplexity(texts),
            "loop": [*map(_is_loop, texts)],
        }
        for name, values in measures.items():
            columns.setdefault(name, []).extend(np.asarray(values, float).tolist())
    return columns
