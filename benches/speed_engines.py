"""SynthID and Gumbel-max beside the engines' own code, on one thread each."""

import random
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import wmrs
from common import GPT2, Row, id_rows, seconds_in_turns, seeded_key
from peer_detectors import SYNTHID, peer
from speed_detection import rate_row
from wmrs.embed import logits_processor
from wmrs.embed._serving import TAIL, ServingStep

KEYS: dict[str, tuple[dict[str, Any], int]] = {
    "`synthid_hf`, 30 layers": ({"scheme": "synthid_hf"}, 40),
    "`synthid_deepmind`, 30 layers": ({"scheme": "synthid_deepmind"}, 40),
    "`vllm_gumbel`": ({"scheme": "vllm_gumbel"}, 150),
    "`vllm_gumbel`, two keys": ({"scheme": "vllm_gumbel", "alpha": 0.1}, 150),
    "`sglang_gumbel`": ({"scheme": "sglang_gumbel"}, 150),
}


def detection(texts: Sequence[str]) -> Iterator[Row]:
    ids = id_rows(texts, GPT2, 500)
    few = ids[::100].tolist()
    for name, (fields, target) in KEYS.items():
        detector = wmrs.Detector(seeded_key(random.Random(0), **fields), threads=1)
        theirs = peer(fields["scheme"], 50257, "alpha" in fields)
        jobs: list[Any] = [partial(detector.detect_batch, ids), lambda it=theirs: [*map(it, few)]]
        ours, other = seconds_in_turns(jobs, 7)
        yield rate_row(name, ids.size / ours, 500 * len(few) / other, target)


def marking(size: int) -> Iterator[Row]:
    ours = logits_processor(seeded_key(random.Random(0), "synthid_hf"))
    theirs, logits = SYNTHID.construct_processor(size, "cpu"), torch.randn(8, size)
    cut = logits.masked_fill(logits < logits.topk(50).values[:, -1:], -torch.inf)
    for name, scores in {"after top-50": cut, "with no truncation": logits}.items():
        steps = (
            lambda step=step, scores=scores: step(torch.randint(size, (8, 200)), scores)
            for step in (ours, theirs)
        )
        one, other = seconds_in_turns([*steps], 7)
        work = f"SynthID's marking step, batch 8, V = {size}, {name}"
        yield Row(work, f"{one * 1e3:.3g} ms", f"{other * 1e3:.3g} ms", other / one, 5)


def serving(size: int) -> Iterator[Row]:
    """The step that wmrs's processors for vLLM and SGLang share, beside one that both must take."""
    with tempfile.TemporaryDirectory() as folder:
        wmrs.Key.generate().save(f"{folder}/key.toml")
        step = ServingStep(f"{folder}/key.toml", "")
    for batch in (1, 16, 64):
        logits, tails = torch.randn(batch, size), torch.randint(size, (batch, TAIL)).numpy()
        mark = partial(step.mark, logits, np.arange(batch), tails, np.ones(batch, np.float32))
        one, other = seconds_in_turns([mark, partial(logits.softmax, 1)], 15)
        work = f"A serving engine's `greenlist` step, batch {batch}, V = {size}, beside a softmax"
        yield Row(work, f"{one * 1e3:.3g} ms", f"{other * 1e3:.3g} ms", one / other)


def rows(texts: Sequence[str]) -> Iterator[Row]:
    torch.set_num_threads(1)
    yield from detection(texts)
    yield from marking(50257)
    yield from serving(151936)
