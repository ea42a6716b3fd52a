"""Turns scores into a marked distribution: q(v) is proportional to p(v) exp(strength * s(v))."""

import math

import torch
from torch import Tensor

from wmrs import Error, Key, _core
from wmrs._key import native_key
from wmrs.diffusion._canvas import CANDIDATES, Beliefs, Canvas
from wmrs.diffusion._scores import BandScores, DlmKgwScores, Scores

_STRONGEST_UNDER_A_BUDGET = 32.0
_BISECTIONS = 20


def check_temperature(temperature: float) -> None:
    if not 0 < temperature < math.inf:
        raise Error("the temperature must be above 0: a mark needs choices. Try 0.5")


def _check_range(name: str, value: float | None, most: float) -> None:
    if value is not None and not 0 <= value <= most:
        raise Error(f"`{name}` must be from 0 to {most:g}")


class Tilt:
    """The mark of a `bands` key, or of a baseline: `dlm_kgw`, or `greenlist` used naively.

    Args:
        strength: By default the key's `delta`. It multiplies scores after the temperature.
        kl_budget: Instead, the KL divergence to spend on each commit, in nats.
        neighbour_weight: How much the two units that follow a token count, beside its own.
        trust: How much a guess at a masked neighbour counts, beside a committed token.
        unit_aware: Gives no reward for a unit that is already in the text. By default off for
            `dlm_kgw`, as published, and otherwise on.
    """

    def __init__(
        self,
        key: Key,
        *,
        strength: float | None = None,
        kl_budget: float | None = None,
        neighbour_weight: float = 0.5,
        trust: float = 1.0,
        unit_aware: bool | None = None,
    ) -> None:
        self._marker = _core.Marker(native_key(key))
        if strength is not None and kl_budget is not None:
            raise Error("give a strength or a KL budget, not both")
        _check_range("strength", strength, 1e4)
        _check_range("kl_budget", kl_budget, 100)
        _check_range("neighbour_weight", neighbour_weight, 10)
        _check_range("trust", trust, 1)
        self.key, self.kl_budget = key, kl_budget
        self.strength: float = key.delta if strength is None else strength
        aware = key.scheme != "dlm_kgw" if unit_aware is None else unit_aware
        self.scores: Scores
        if key.scheme == "bands":
            self.scores = BandScores(key, aware, neighbour_weight, trust)
        else:
            self.scores = (DlmKgwScores if key.scheme == "dlm_kgw" else Scores)(key, aware)

    def check_width(self, width: int) -> None:
        """Fails if a model of `width` logits cannot have the key's vocabulary."""
        self._marker.usable_width(width)

    def boosts(self, chances: Tensor, scores: Tensor) -> Tensor:
        """What to add to the log-probabilities of candidates, all of shape (..., candidates)."""
        if self.kl_budget is None:
            return self.strength * scores
        # The untilted tokens are one lump with a score of 0. KL grows with the strength.
        rest = (1 - chances.sum(-1, keepdim=True)).clamp(min=0)
        log_p = torch.cat([chances, rest], -1).log()
        lumped = torch.cat([scores, torch.zeros_like(rest)], -1)
        strength, step = torch.zeros_like(rest), _STRONGEST_UNDER_A_BUDGET
        for _ in range(_BISECTIONS if self.kl_budget else 0):
            step /= 2
            boosts = (strength + step) * lumped
            spent = divergence(log_p, boosts)[..., None]
            strength = torch.where(spent <= self.kl_budget, strength + step, strength)
        return strength * scores

    @torch.no_grad()
    def bias(
        self,
        canvas: Tensor,
        logits: Tensor,
        span: tuple[int, int | None],
        *,
        mask_id: int,
        temperature: float,
    ) -> Tensor:
        """Marks one step of another sampler, which must then sample at `temperature`.

        `canvas` is (batch, length), and the response is `canvas[:, span[0]:span[1]]`. `logits`
        and the result are (batch, length, width), before the temperature; the result has at least
        single precision.
        """
        check_temperature(temperature)
        board = Canvas(canvas, mask_id, span)
        if logits.ndim != 3 or logits.shape[:2] != canvas.shape:
            raise Error(f"expected logits of shape {(*canvas.shape, 'width')}")
        self.check_width(logits.shape[-1])
        rows, positions = (board.response() < 0).nonzero(as_tuple=True)
        # Half precision would round most of a weak mark away.
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32), copy=True)
        if not len(rows):
            return logits
        positions = positions + board.start
        log_p = (logits[rows, positions].float() / temperature).log_softmax(-1)
        best, ids = log_p.topk(min(CANDIDATES, logits.shape[-1]))
        board.believe(rows, positions, Beliefs(ids, best.exp()))
        boosts = self.boosts(best.exp(), self.scores(board, rows, positions, ids))
        where = (rows[:, None], positions[:, None], ids)
        logits[where] += temperature * boosts
        return logits


def divergence(log_p: Tensor, boosts: Tensor) -> Tensor:
    """KL(q || p) along the last dimension, where q is p with `boosts` added to its logarithm."""
    tilted = log_p + boosts
    return (tilted.softmax(-1) * boosts).sum(-1) - tilted.logsumexp(-1) + log_p.logsumexp(-1)
