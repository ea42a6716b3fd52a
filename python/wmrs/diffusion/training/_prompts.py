"""Turns documents into canvases to train on, and samples them a resumable shard at a time."""

import heapq
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from tqdm import tqdm

from wmrs import Error
from wmrs.diffusion import _drafts
from wmrs.diffusion._denoiser import Denoiser
from wmrs.diffusion._drafts import Draft
from wmrs.diffusion._sampler import Sampler
from wmrs.diffusion.training._checkpoint import Checkpoint, Tensors, digest

TASKS = ("infill", "continue")
_SHARD = 32
_FEWEST_PASSAGES = 10
_SHORTEST_PASSAGE = 4
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 256


class Prompts(NamedTuple):
    training: list[Draft]
    held_out: list[Draft]
    """From other passages than those of `training`."""


def half_masked(denoiser: Denoiser, ids: Sequence[int], rng: random.Random) -> Draft:
    gaps = set(rng.sample(range(len(ids)), len(ids) // 2))
    masked = [denoiser.mask_id if at in gaps else id for at, id in enumerate(ids)]
    return _drafts.infilling(denoiser, masked)


def passages(denoiser: Denoiser, texts: Iterable[str], length: int) -> list[tuple[int, ...]]:
    """The distinct runs of `length` tokens. A shorter document is one passage."""
    found = []
    for text in texts:
        encoded = denoiser.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        ids = tuple(id for id in encoded if id != denoiser.mask_id)
        found += [ids[at : at + length] for at in range(0, max(len(ids) - length + 1, 1), length)]
    return [ids for ids in dict.fromkeys(found) if len(ids) >= _SHORTEST_PASSAGE]


def prompts_of(
    denoiser: Denoiser, texts: Iterable[str], task: str | None, length: int, count: int, seed: int
) -> Prompts:
    """`count` canvases. A small corpus is used several times over, with other masks and noise."""
    if denoiser.tokenizer is None or isinstance(texts, str):
        raise Error("training needs a denoiser with its tokenizer, and a list of texts")
    # A masked LM ends its input with a token of its own, and was never trained to continue a text.
    is_framed = _drafts.infilling(denoiser, []).ids[_drafts.infilling(denoiser, []).end :]
    task = task or ("infill" if is_framed else "continue")
    if task not in TASKS or count < _FEWEST_PASSAGES or length < _SHORTEST_PASSAGE:
        raise Error(
            f"the task must be infill or continue, with at least {_FEWEST_PASSAGES} prompts of at "
            f"least {_SHORTEST_PASSAGE} tokens"
        )
    rng = random.Random(seed)
    documents = heapq.nsmallest(count, texts, key=lambda _: rng.random())
    chosen = passages(denoiser, documents, length)
    if len(chosen) < _FEWEST_PASSAGES:
        raise Error(
            f"the text has {len(chosen)} distinct passages of {length} tokens, and training needs "
            f"at least {_FEWEST_PASSAGES}"
        )
    rng.shuffle(chosen)

    def draft(ids: Sequence[int]) -> Draft:
        if task == "infill":
            return half_masked(denoiser, ids, rng)
        return _drafts.from_prompt(denoiser, denoiser.tokenizer.decode(ids), length)

    held = min(round(_HELD_OUT_SHARE * min(count, len(chosen))), _MOST_HELD_OUT)
    held_out, rest = [draft(ids) for ids in chosen[:held]], chosen[held:]
    return Prompts([draft(rest[at % len(rest)]) for at in range(count - held)], held_out)


def collect(
    sampler: Sampler,
    drafts: Sequence[Draft],
    record: Callable[[Sequence[Draft], int], Tensors],
    checkpoint: Checkpoint,
    label: str,
    progress: bool,
) -> Tensors:
    """What `record` makes of each shard of drafts and a seed, joined along the first dimension."""
    model = sampler.denoiser.probe().float().round(decimals=2).tolist()
    settings = {**vars(replace(sampler, foresight="current")), "denoiser": model}
    shards = []
    with tqdm(desc=label, total=len(drafts), unit="prompt", disable=not progress) as bar:
        for first in range(0, len(drafts), _SHARD):
            shard, seed = drafts[first : first + _SHARD], checkpoint.seed(label, first)
            name = digest(settings, shard, seed)[:32]
            shards.append(checkpoint.part(name, lambda: record(shard, seed)))  # noqa: B023
            bar.update(len(shard))
    if not any(len(tensor) for shard in shards for tensor in shard.values()):
        raise Error(
            "the model was sure of every token, so there is nothing to learn from; "
            "use more text, or a higher temperature"
        )
    filled = [shard for shard in shards if shard]
    return {name: torch.cat([shard[name] for shard in filled]) for name in filled[0]}
