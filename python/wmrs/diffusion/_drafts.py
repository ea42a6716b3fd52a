"""Turns prompts into canvases, and fills many of them in batches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from wmrs import Error
from wmrs._models import encode, longest_input
from wmrs.diffusion._denoiser import Denoiser
from wmrs.diffusion._sampler import Sample, Sampler
from wmrs.diffusion._tilt import Tilt


class Draft(NamedTuple):
    """One canvas, whose response is `ids[start:end]`."""

    ids: list[int]
    start: int
    end: int
    is_infilling: bool


def _frame(encoded: dict[str, list[int]]) -> tuple[int, int]:
    """Where the text lies between the tokens that the tokenizer put around it."""
    own = [at for at, is_added in enumerate(encoded["special_tokens_mask"]) if not is_added]
    if not own:
        raise Error("the prompt is empty")
    return own[0], own[-1] + 1


def infilling(denoiser: Denoiser, ids: Sequence[int]) -> Draft:
    """The whole of `ids` is the response, and some of them are masks."""
    encoded = encode(denoiser.tokenizer, "a", None, False)
    (start, end), framed = _frame(encoded), encoded["input_ids"]
    return Draft([*framed[:start], *ids, *framed[end:]], start, start + len(ids), True)


def from_prompt(
    denoiser: Denoiser, prompt: str, new_tokens: int, system: str | None = None, chat: bool = True
) -> Draft:
    """A text with mask tokens is to be filled in, and any other to be answered or continued."""
    bare = denoiser.tokenizer(prompt.encode(errors="replace").decode(), verbose=False)
    is_infilling = denoiser.mask_id in bare["input_ids"]
    encoded = encode(denoiser.tokenizer, prompt, system, chat and not is_infilling)
    (start, end), ids = _frame(encoded), encoded["input_ids"]
    if is_infilling:
        return Draft(ids, start, end, True)
    canvas = [*ids[:end], *[denoiser.mask_id] * new_tokens, *ids[end:]]
    return Draft(canvas, end, end + new_tokens, False)


def check_length(denoiser: Denoiser, length: int, what: str) -> None:
    if length > (limit := longest_input(denoiser.config, denoiser.tokenizer)):
        raise Error(
            f"{what} needs a canvas of {length} tokens, which is past the model's limit of {limit}"
        )


def fill(
    sampler: Sampler, tilt: Tilt | None, drafts: Sequence[Draft], batch_size: int, seed: int
) -> Iterator[tuple[list[int], Sample]]:
    """Samples, each with the indices of its drafts.

    Only drafts of one shape share a batch: models differ in how, and whether, they skip padding.
    """
    denoiser, alike = sampler.denoiser, defaultdict(list)
    for index, draft in enumerate(drafts):
        check_length(denoiser, len(draft.ids), f"prompt {index + 1}")
        alike[len(draft.ids), draft.ids.count(denoiser.mask_id), draft[1:]].append(index)
    for indices in alike.values():
        for first in range(0, len(indices), batch_size):
            batch = indices[first : first + batch_size]
            _, start, end, is_infilling = drafts[batch[0]]
            # A gap must become text, whereas a reply may end early.
            banned = denoiser.tokenizer.all_special_ids if is_infilling else []
            canvas = torch.tensor([drafts[index].ids for index in batch])
            yield (
                batch,
                sampler.sample(canvas, tilt, (start, end), banned=banned, seed=seed + batch[0]),
            )
