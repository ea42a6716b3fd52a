"""What a model would believe of a position's neighbours, once a candidate is placed there."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from wmrs.diffusion._canvas import REACH, Beliefs, Canvas
from wmrs.diffusion._denoiser import Denoiser
from wmrs.diffusion._scores import TARGET_GUESSES, Foreseen

WINDOW_REACH = 6
WINDOW = 2 * WINDOW_REACH + 1
_TOKENS_A_PASS = 8192


class Question(NamedTuple):
    """Some masked positions of a canvas, each with its likeliest candidates."""

    denoiser: Denoiser
    canvas: Canvas
    states: Tensor
    """The model's latest, (rows, length, size)."""
    rows: Tensor
    positions: Tensor
    candidates: Beliefs
    """(n, candidates)"""
    read: Callable[[Tensor], Beliefs]
    """Turns states into beliefs, as the sampler does."""

    def window(self) -> Tensor:
        """(n, WINDOW) positions, some of which may lie outside the canvas."""
        return self.positions[:, None] + self.canvas.offsets(WINDOW_REACH)

    def window_states(self) -> Tensor:
        """(n, WINDOW, size)"""
        return self.states[self.rows[:, None], self.window().clamp(0, self.states.shape[1] - 1)]

    def gaps(self, reach: int) -> Tensor:
        """(n, 2 * reach + 1): the masked neighbours."""
        offsets = self.canvas.offsets(reach)
        near = self.positions[:, None] + offsets
        return self.canvas.is_gap(self.rows[:, None], near) & (offsets != 0)

    def beliefs(self, answer: Tensor, reach: int, guesses: int) -> Beliefs:
        """Reads a source's answer at the masked neighbours: (n, candidates, slots, guesses)."""
        which, slots = self.gaps(reach).nonzero(as_tuple=True)
        found = self.read(answer[which, :, slots + WINDOW_REACH - reach]).widened(guesses)
        shape = (*answer.shape[:2], 2 * reach + 1, guesses)
        beliefs = Beliefs(found.ids.new_zeros(shape), found.chances.new_zeros(shape))
        for table, values in zip(beliefs, found, strict=True):
            table[which, :, slots] = values
        return beliefs

    def foreseen(self, source: "Foresight") -> Foreseen:
        beliefs = self.beliefs(source(self), REACH, TARGET_GUESSES)
        return Foreseen(beliefs, getattr(source, "is_estimate", False))


Foresight = Callable[[Question], Tensor]
"""Answers with the window's states after each placement, (n, candidates, WINDOW, size)."""


def _rerun(denoiser: Denoiser, tokens: Tensor, centres: Tensor, placed: Tensor) -> Tensor:
    """The window's states with each of `placed` (n, k) at the centre of `tokens` (n, length)."""
    length, centres = tokens.shape[1], centres.repeat_interleave(placed.shape[1])[:, None]
    canvases = tokens.repeat_interleave(placed.shape[1], 0).scatter(
        1, centres, placed.reshape(-1, 1)
    )
    windows = (centres + torch.arange(WINDOW).to(centres) - WINDOW_REACH).clamp(0, length - 1)
    batch = max(1, _TOKENS_A_PASS // length)
    states = [
        denoiser.states(some).take_along_dim(window[..., None], 1)
        for some, window in zip(canvases.split(batch), windows.split(batch), strict=True)
    ]
    return torch.cat(states).view(*placed.shape, WINDOW, -1)


def exact(question: Question) -> Tensor:
    """Runs the model again on the whole canvas, for each candidate."""
    tokens = question.canvas.tokens[question.rows]
    return _rerun(question.denoiser, tokens, question.positions, question.candidates.ids)


def window(question: Question) -> Tensor:
    """Adds what each candidate changes in a canvas of only the window and the two end tokens."""
    tokens, ids = question.canvas.tokens[question.rows], question.candidates.ids
    length = tokens.shape[1]
    kept = torch.arange(min(length, WINDOW + 2), device=tokens.device)
    skipped = (question.positions - WINDOW_REACH - 1).clamp(0, length - len(kept))
    short = tokens.gather(1, kept + skipped[:, None])
    short[:, 0], short[:, -1] = tokens[:, 0], tokens[:, -1]
    placed = torch.nn.functional.pad(ids, (0, 1), value=question.canvas.mask_id)
    states = _rerun(question.denoiser, short, question.positions - skipped, placed)
    # The output layer is affine, so adding states adds logits.
    return question.window_states()[:, None] + (states[:, :-1] - states[:, -1:])
