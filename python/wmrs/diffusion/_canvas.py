"""A batch of texts that are being filled in, with what the model believes of their gaps."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from wmrs import Error, _core

CANDIDATES = 50
"""The likeliest tokens of a position, which alone are tilted."""
REACH = 2
"""A token is in a unit with the positions up to this far away."""
NOTHING = -1


class Beliefs(NamedTuple):
    """Tokens and their probabilities, likeliest first along the last dimension."""

    ids: Tensor
    chances: Tensor

    def at(self, *index: Any) -> "Beliefs":
        return Beliefs(self.ids[index], self.chances[index])

    def top(self, count: int) -> "Beliefs":
        return self.at(..., slice(count))

    def widened(self, count: int) -> "Beliefs":
        """With exactly `count` entries."""
        extra = (0, count - self.ids.shape[-1])
        pad = torch.nn.functional.pad
        return Beliefs(pad(self.ids, extra, value=NOTHING), pad(self.chances, extra))


class Canvas:
    """`tokens` is (rows, length), and the response is `tokens[:, start:end]`."""

    def __init__(self, tokens: Tensor, mask_id: int, span: tuple[int, int | None]) -> None:
        if not isinstance(tokens, Tensor) or tokens.ndim != 2 or tokens.is_floating_point():
            raise Error("the canvas must be a tensor of token ids, of shape (batch, length)")
        rows, length = tokens.shape
        self.start, self.end = span[0], length if span[1] is None else span[1]
        if not 0 <= self.start <= self.end <= length:
            raise Error(f"the response span {span} does not lie in a canvas of {length} tokens")
        self.tokens, self.mask_id = tokens.long().clone(), mask_id

        # Beliefs have a margin on both sides: PAD before the canvas, nothing after the response.
        known = tokens[:, : self.end].masked_fill(tokens[:, : self.end] == mask_id, NOTHING)
        ids = self.tokens.new_full((rows, length + 2 * REACH, CANDIDATES), NOTHING)
        ids[:, :REACH, 0] = _core.PAD
        ids[:, REACH : REACH + self.end, 0] = known
        self._beliefs = Beliefs(ids, (ids != NOTHING).float())

    def response(self) -> Tensor:
        """(rows, end - start), with NOTHING where a position is masked."""
        tokens = self.tokens[:, self.start : self.end]
        return tokens.masked_fill(tokens == self.mask_id, NOTHING)

    def is_gap(self, rows: Tensor, positions: Tensor) -> Tensor:
        """Whether each position is in the response, and masked. It may lie outside the canvas."""
        inside = positions.clamp(self.start, self.end - 1)
        return (inside == positions) & (self.tokens[rows, inside] == self.mask_id)

    def offsets(self, reach: int) -> Tensor:
        return torch.arange(-reach, reach + 1, device=self.tokens.device)

    def believe(self, rows: Tensor, positions: Tensor, beliefs: Beliefs) -> None:
        for table, values in zip(self._beliefs, beliefs.widened(CANDIDATES), strict=True):
            table[rows, positions + REACH] = values

    def commit(self, rows: Tensor, positions: Tensor, tokens: Tensor) -> None:
        self.tokens[rows, positions] = tokens
        certain = torch.ones_like(tokens, dtype=torch.float32)
        self.believe(rows, positions, Beliefs(tokens[:, None], certain[:, None]))

    def around(self, rows: Tensor, positions: Tensor, count: int) -> Beliefs:
        """(n, 2 * REACH + 1, count), where a committed token is certain."""
        near = positions[:, None] + (self.offsets(REACH) + REACH)
        return self._beliefs.top(count).at(rows[:, None], near)
