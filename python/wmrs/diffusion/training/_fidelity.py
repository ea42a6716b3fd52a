"""How well a source of foresight stands in for running the model again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from wmrs import Key
from wmrs.diffusion import _drafts
from wmrs.diffusion._denoiser import Denoiser
from wmrs.diffusion._drafts import Draft
from wmrs.diffusion._foresight import Foresight, Question, exact
from wmrs.diffusion._sampler import Sampler
from wmrs.diffusion._scores import BandScores
from wmrs.diffusion._tilt import Tilt
from wmrs.diffusion.training._checkpoint import digest


def throwaway_key(denoiser: Denoiser, seed: int) -> Key:
    """Makes sampling go as it does under a mark, with no real key near the training."""
    fields = {"vocab_size": denoiser.width, "special_ids": denoiser.tokenizer.all_special_ids}
    return Key.from_dict({"scheme": "bands", "secret": digest(seed), **fields})


def fidelity(
    sampler: Sampler,
    tilt: Tilt,
    drafts: Sequence[Draft],
    sources: Mapping[str, Foresight],
    batch_size: int = 8,
    seed: int = 0,
) -> dict[str, Tensor]:
    """Sums of squares at each contested commit before a gap: of the neighbours' terms under
    `exact`, and of the error in them under `current` and each of `sources`. The terms are centred
    over the candidates. R² is 1 less a source's sum over that of `exact`."""
    squares: dict[str, list[Tensor]] = defaultdict(list)
    scores = tilt.scores
    assert isinstance(scores, BandScores)

    def observe(question: Question) -> Tensor:
        def terms(source: Foresight | None) -> Tensor:
            foreseen = None if source is None else question.foreseen(source)
            place = question.canvas, question.rows, question.positions
            found = scores.following(*place, question.candidates.ids, foreseen)
            # Only before a gap do both terms rest on guesses; elsewhere every source has one right.
            found = found[question.gaps(1)[:, -1]]
            return found - found.mean(1, keepdim=True)

        answer = exact(question)
        truth = terms(lambda _: answer)
        guesses = {name: terms(source) for name, source in sources.items()}
        for name, guess in {"exact": 0 * truth, "current": terms(None), **guesses}.items():
            squares[name].append((guess - truth).square().sum(1))
        return answer

    for _ in _drafts.fill(replace(sampler, foresight=observe), tilt, drafts, batch_size, seed):
        pass
    return {name: torch.cat(sums).cpu() for name, sums in squares.items()}
