"""What each candidate for a masked position is worth, under each scheme."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from wmrs import Error, Key, _core
from wmrs._key import native_key
from wmrs.diffusion._canvas import CANDIDATES, NOTHING, REACH, Beliefs, Canvas

LOOKAHEAD = 8
"""The likeliest candidates, for which the two following units are scored too."""
CONTEXT_GUESSES = 4
TARGET_GUESSES = 8


class Foreseen(NamedTuple):
    beliefs: Beliefs
    """(n, LOOKAHEAD, 2 * REACH + 1, guesses): around a position, with each candidate placed."""
    is_estimate: bool = False
    """An estimate is not renormalised, since what it leaves to unlikely tokens is its doubt."""


def _on_host(ids: Tensor) -> Any:
    return ids.cpu().contiguous().numpy()


class Scores:
    """The naive green list: a green candidate is favoured only once its context is known."""

    def __init__(self, key: Key, unit_aware: bool) -> None:
        self._key, self._unit_aware = key, unit_aware
        self._rewarder = _core.Rewarder(native_key(key))

    def __call__(self, canvas: Canvas, rows: Tensor, positions: Tensor, ids: Tensor) -> Tensor:
        """The score of each of `ids` (n, candidates) at its row and position (n,)."""
        before = positions[:, None] + torch.arange(-self._key.context_width, 0).to(positions)
        context = canvas.tokens[rows[:, None], before.clamp(min=0)]
        context = context.masked_fill((before < 0) | (context == canvas.mask_id), NOTHING)
        return self._rewards(self._written(canvas), rows, context[:, None], ids)[:, 0]

    def _written(self, canvas: Canvas) -> _core.Written | None:
        return self._rewarder.written(_on_host(canvas.response())) if self._unit_aware else None

    def _rewards(
        self, written: _core.Written | None, rows: Tensor, contexts: Tensor, ids: Tensor
    ) -> Tensor:
        """Green less gamma, for (n, contexts, context width) and (n, ids): (n, contexts, ids)."""
        rewards = self._rewarder.rewards(_on_host(contexts), _on_host(ids), written, _on_host(rows))
        return torch.from_numpy(rewards).to(ids.device)


class DlmKgwScores(Scores):
    """The published baseline: the chances that a candidate and the token after it are green."""

    def __init__(self, key: Key, unit_aware: bool) -> None:
        if key.context_width != 1:
            raise Error("a dlm_kgw key can only mark with a `context_width` of 1")
        super().__init__(key, unit_aware)

    def __call__(self, canvas: Canvas, rows: Tensor, positions: Tensor, ids: Tensor) -> Tensor:
        near, written = canvas.around(rows, positions, CANDIDATES), self._written(canvas)
        before, after = near.at(slice(None), REACH - 1), near.at(slice(None), REACH + 1)
        chances = before.chances.masked_fill(before.ids == _core.PAD, 0)
        own = self._rewards(written, rows, before.ids[..., None], ids) + self._key.gamma
        following = self._rewards(written, rows, ids[..., None], after.ids) + self._key.gamma
        return torch.add(
            (chances[:, None] @ own)[:, 0], (following * after.chances[:, None]).sum(-1)
        )


class BandScores(Scores):
    """The expected rewards of a candidate's own unit, and of the two in whose context it is."""

    def __init__(self, key: Key, unit_aware: bool, neighbour_weight: float, trust: float) -> None:
        super().__init__(key, unit_aware)
        self._neighbour_weight, self._trust = neighbour_weight, trust
        self._is_text = torch.from_numpy(self._rewarder.text_flags(_core.PAD + 2))

    def __call__(
        self,
        canvas: Canvas,
        rows: Tensor,
        positions: Tensor,
        ids: Tensor,
        foreseen: Foreseen | None = None,
    ) -> Tensor:
        written = self._written(canvas)
        now, placed = self._surroundings(canvas, rows, positions, foreseen)
        scores = self._own(written, rows, Foreseen(now.at(slice(None), 0)), ids)
        likeliest = ids[:, :LOOKAHEAD]
        if foreseen is not None:
            each = placed._replace(beliefs=Beliefs(*(it.flatten(0, 1) for it in placed.beliefs)))
            each_row = rows.repeat_interleave(likeliest.shape[1])
            own = self._own(written, each_row, each, likeliest.reshape(-1, 1))
            scores[:, :LOOKAHEAD] = own.view_as(likeliest)
        if self._neighbour_weight:
            following = self._following(written, rows, placed, likeliest)
            scores[:, :LOOKAHEAD] += self._neighbour_weight * following
        # Scoring special tokens as red keeps the tilt from favouring an early end.
        self._is_text = self._is_text.to(ids.device)
        return scores.masked_fill(~self._is_text[ids], -self._key.gamma)

    def following(
        self,
        canvas: Canvas,
        rows: Tensor,
        positions: Tensor,
        ids: Tensor,
        foreseen: Foreseen | None,
    ) -> Tensor:
        """The two neighbours' terms alone, on which foresight is judged."""
        _, placed = self._surroundings(canvas, rows, positions, foreseen)
        return self._following(self._written(canvas), rows, placed, ids)

    def _surroundings(
        self, canvas: Canvas, rows: Tensor, positions: Tensor, foreseen: Foreseen | None
    ) -> tuple[Beliefs, Foreseen]:
        """Beliefs now (n, 1, slots, guesses) and after placing each candidate."""
        near = positions[:, None] + canvas.offsets(REACH)
        is_gap = canvas.is_gap(rows[:, None], near)[:, None, :, None]
        now = canvas.around(rows, positions, TARGET_GUESSES).at(slice(None), None)
        now.ids[:, 0, :, 0].masked_fill_(near < canvas.start, _core.PAD)
        now.chances[:, 0, :, 0].masked_fill_(near < canvas.start, 1)
        if foreseen is None:
            return now, Foreseen(now)
        pairs = zip(foreseen.beliefs.widened(TARGET_GUESSES), now, strict=True)
        merged = Beliefs(*(torch.where(is_gap, new, old) for new, old in pairs))
        return now, foreseen._replace(beliefs=merged)

    def _slot(self, near: Foreseen, offset: int, guesses: int) -> Beliefs:
        """The likeliest tokens at an offset, with the weight of each in an expectation."""
        ids, weights = near.beliefs.at(..., REACH + offset, slice(guesses))
        if not near.is_estimate:
            weights = weights / weights.sum(-1, keepdim=True).clamp(min=1e-30)
        if self._trust != 1:
            weights = torch.where(ids[..., 1:2] == NOTHING, weights, self._trust * weights)
        return Beliefs(ids, weights)

    def _own(
        self, written: _core.Written | None, rows: Tensor, near: Foreseen, ids: Tensor
    ) -> Tensor:
        older, newer = (self._slot(near, offset, CONTEXT_GUESSES) for offset in (-2, -1))
        contexts = _pairs(older.ids[:, :, None], newer.ids[:, None]).flatten(1, 2)
        weights = (older.chances[:, :, None] * newer.chances[:, None]).flatten(1)
        return (weights[:, None] @ self._rewards(written, rows, contexts, ids))[:, 0]

    def _following(
        self, written: _core.Written | None, rows: Tensor, near: Foreseen, ids: Tensor
    ) -> Tensor:
        """`near` is (n, 1 or candidates, slots, guesses), and `ids` (n, candidates)."""
        before, after = (self._slot(near, offset, CONTEXT_GUESSES) for offset in (-1, 1))
        first, second = (self._slot(near, offset, TARGET_GUESSES) for offset in (1, 2))
        # Both units go through the core together, as (n, candidates, 2, ...).
        placed = ids[..., None]
        contexts = torch.stack([_pairs(before.ids, placed), _pairs(placed, after.ids)], 2)
        targets = torch.stack([first.ids, second.ids], 2).expand(*ids.shape, -1, -1)
        each_row = rows.repeat_interleave(2 * ids.shape[1])
        rewards = self._rewards(written, each_row, contexts.flatten(0, 2), targets.flatten(0, 2))
        weights = torch.stack([before.chances, after.chances], 2)[..., None]
        weights = weights * torch.stack([first.chances, second.chances], 2)[..., None, :]
        return (weights * rewards.view(*ids.shape, *weights.shape[2:])).sum((2, 3, 4))


def _pairs(older: Tensor, newer: Tensor) -> Tensor:
    return torch.stack(torch.broadcast_tensors(older, newer), -1)
