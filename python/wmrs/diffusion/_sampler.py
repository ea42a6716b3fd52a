"""Fills masked positions, a block at a time, with or without a mark."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from wmrs import Error
from wmrs.diffusion import _foresight
from wmrs.diffusion._canvas import CANDIDATES, REACH, Beliefs, Canvas
from wmrs.diffusion._denoiser import Denoiser
from wmrs.diffusion._foresight import Foresight, Question
from wmrs.diffusion._predictor import Predictor
from wmrs.diffusion._scores import LOOKAHEAD, BandScores
from wmrs.diffusion._tilt import Tilt, check_temperature, divergence

ORDERS = ("confidence", "entropy", "random", "left-to-right")
_SOURCES = {"current": None, "window": _foresight.window, "exact": _foresight.exact}
_MOST_RESCORINGS = 4
# A position whose runner-up has less than this is settled, whatever foresight would say.
_CONTESTED = 0.02


class Sample(NamedTuple):
    tokens: Tensor
    """(batch, length), with every mask of the response filled."""
    kl: Tensor
    """(batch, commits): each commit's divergence from the unmarked choice at its position."""
    beliefs: Beliefs
    """(batch, commits, 50): the unmarked beliefs at each commit."""


@dataclass
class Sampler:
    """A model with its sampling settings.

    Args:
        top_k: 0 turns it off.
        order: Which position of a block goes next: the one whose draw is likeliest
            ("confidence"), the one of least "entropy", a "random" one, or "left-to-right".
        block_length: The masked positions, from the left, that are finished before any later one.
        tokens_per_step: The commits between two passes of the model.
        foresight: "current", "window", "exact", a `Predictor`, or the path of one.
    """

    denoiser: Denoiser
    _: KW_ONLY
    temperature: float = 0.5
    top_k: int = 50
    top_p: float = 1.0
    order: str = "confidence"
    block_length: int = 32
    tokens_per_step: int = 1
    foresight: str | os.PathLike[str] | Foresight = "current"

    def __post_init__(self) -> None:
        check_temperature(self.temperature)
        if self.order not in ORDERS:
            raise Error(f"the order must be one of {', '.join(ORDERS)}")
        if self.top_k < 0 or not 0 < self.top_p <= 1:
            raise Error("`top_k` cannot be negative, and `top_p` must be above 0 and at most 1")
        if self.block_length < 1 or self.tokens_per_step < 1:
            raise Error("`block_length` and `tokens_per_step` must be at least 1")
        self.source: Foresight | None
        if callable(self.foresight):
            self.source = self.foresight
        elif self.foresight in _SOURCES:
            self.source = _SOURCES[str(self.foresight)]
        elif os.path.exists(self.foresight):  # noqa: PTH110
            self.source = Predictor.load(self.foresight, self.denoiser)
        else:
            raise Error(
                f"foresight is one of {', '.join(_SOURCES)}, or the file that `wmrs train "
                f"foresight` wrote; there is no `{self.foresight}`"
            )

    @torch.no_grad()
    def sample(
        self,
        canvas: Tensor,
        tilt: Tilt | None,
        span: tuple[int, int | None] = (0, None),
        *,
        banned: Sequence[int] = (),
        seed: int | None = None,
    ) -> Sample:
        """Fills the masks of `canvas[:, span[0]:span[1]]`, of which each row has equally many.

        The span is the text that will be tested, given tokens included. No id of `banned` is
        drawn. A `seed` gives the same noise under every tilt, and under none.
        """
        if tilt is not None:
            tilt.check_width(self.denoiser.width)
            if self.source is not None and not isinstance(tilt.scores, BandScores):
                raise Error("only a bands key can use foresight")
        board = Canvas(
            torch.as_tensor(canvas).to(self.denoiser.device), self.denoiser.mask_id, span
        )
        gaps = board.response() < 0
        if len(gaps.sum(1).unique()) != 1 or not gaps.any():
            raise Error("each row needs masks in its response, and as many as the other rows")
        run = _Run(self, board, tilt, banned, seed)
        slots = gaps.nonzero()[:, 1].view(len(gaps), -1) + board.start
        for block in slots.split(self.block_length, 1):
            run.fill(block)
        kl, ids, chances = (torch.stack(it, 1) for it in zip(*run.commits, strict=True))
        return Sample(board.tokens, kl, Beliefs(ids, chances))


class _Contenders(NamedTuple):
    """Positions (rows, n) that may be committed next, with (rows, n, candidates) of the rest."""

    positions: Tensor
    ids: Tensor
    chances: Tensor
    noise: Tensor


class _Run:
    """One batch on its way through the sampler."""

    def __init__(
        self,
        sampler: Sampler,
        canvas: Canvas,
        tilt: Tilt | None,
        banned: Sequence[int],
        seed: int | None,
    ) -> None:
        self.sampler, self.denoiser, self.canvas, self.tilt = (
            sampler,
            sampler.denoiser,
            canvas,
            tilt,
        )
        self.rows = torch.arange(len(canvas.tokens), device=self.denoiser.device)
        unwanted = {id for id in (canvas.mask_id, *banned) if id < self.denoiser.width}
        self.banned = self.rows.new_tensor(sorted(unwanted))
        self.random = None if seed is None else torch.Generator().manual_seed(seed % 2**64)
        self.is_ranked = sampler.order in ("confidence", "entropy")
        self.commits: list[tuple[Tensor, Tensor, Tensor]] = []

    def read(self, states: Tensor) -> Beliefs:
        logits = self.denoiser.logits(states).index_fill_(-1, self.banned, -torch.inf)
        allowed = self.denoiser.width - len(self.banned)
        best, ids = logits.topk(min(self.sampler.top_k or allowed, allowed))
        chances = (best.float() / self.sampler.temperature).softmax(-1)
        if self.sampler.top_p < 1:
            chances[chances.cumsum(-1) - chances >= self.sampler.top_p] = 0
            chances /= chances.sum(-1, keepdim=True)
        return Beliefs(ids, chances)

    def uniform(self, shape: torch.Size) -> Tensor:
        # In single precision, Gumbel noise never picks the least likely tokens.
        return torch.rand(shape, generator=self.random, dtype=torch.float64)

    def fill(self, block: Tensor) -> None:
        if self.sampler.order == "random":
            block = block.gather(1, self.uniform(block.shape).argsort(1).to(block.device))
        while block.shape[1]:
            count = min(self.sampler.tokens_per_step, block.shape[1])
            open = block if self.is_ranked else block[:, :count]
            contenders = self.look(open)
            for _ in range(count):
                contenders = self.commit_one(contenders)
            block = torch.cat([contenders.positions, block[:, open.shape[1] :]], 1)

    def look(self, open: Tensor) -> _Contenders:
        """Runs the model, and reads it at `open` and at the gaps on which their scores depend."""
        canvas, every_row = self.canvas, self.rows[:, None]
        self.states = self.denoiser.states(canvas.tokens)
        near = (open[..., None] + canvas.offsets(REACH if self.tilt else 0)).flatten(1)
        is_needed = torch.zeros_like(canvas.tokens, dtype=torch.bool)
        is_needed[every_row, near.clamp(canvas.start, canvas.end - 1)] = True
        is_needed &= canvas.tokens == canvas.mask_id
        rows, positions = is_needed.nonzero(as_tuple=True)
        beliefs = self.read(self.states[rows, positions])
        canvas.believe(rows, positions, beliefs)
        index = is_needed.flatten().cumsum(0).view_as(is_needed).gather(1, open) - 1
        ids, chances = beliefs.at(index)
        noise = -(-self.uniform(ids.shape).log()).log()
        return _Contenders(open, ids, chances, noise.to(chances))

    def commit_one(self, contenders: _Contenders) -> _Contenders:
        """Commits in each row, and returns the contenders that are left."""
        rivals = contenders if self.is_ranked else _Contenders(*(it[:, :1] for it in contenders))
        boosts = torch.zeros_like(rivals.chances)
        if self.tilt is not None:
            rows = self.rows.repeat_interleave(rivals.positions.shape[1])
            ids, chances = (it[..., :CANDIDATES].flatten(0, 1) for it in rivals[1:3])
            scores = self.tilt.scores(self.canvas, rows, rivals.positions.flatten(), ids)
            found = self.tilt.boosts(chances, scores)
            boosts[..., :CANDIDATES] = found.view(*rivals.positions.shape, -1)

        is_rescored = torch.zeros_like(rivals.positions, dtype=torch.bool)
        winners, choices = self.rank(rivals, boosts)
        for _ in range(_MOST_RESCORINGS):
            if not self.rescore(rivals, winners, boosts, is_rescored):
                break
            winners, choices = self.rank(rivals, boosts)

        won = _Contenders(*(it[self.rows, winners] for it in rivals))
        self.canvas.commit(self.rows, won.positions, won.ids[self.rows, choices])
        kl = divergence(won.chances.log(), boosts[self.rows, winners])
        self.commits.append((kl, *Beliefs(won.ids, won.chances).widened(CANDIDATES)))
        others = torch.arange(contenders.positions.shape[1] - 1, device=winners.device)
        others = others + (others >= winners[:, None])
        return _Contenders(*(it[self.rows[:, None], others] for it in contenders))

    def rank(self, rivals: _Contenders, boosts: Tensor) -> tuple[Tensor, Tensor]:
        """The rival that goes next in each row, and the index of its drawn candidate."""
        log_q = (rivals.chances.log() + boosts).log_softmax(-1)
        choices = (log_q + rivals.noise).argmax(-1, keepdim=True)
        if self.sampler.order == "entropy":
            merit = -torch.special.entr(log_q.exp()).sum(-1)
        else:
            merit = log_q.gather(-1, choices)[..., 0]
        winners = merit.argmax(1)
        return winners, choices[self.rows, winners, 0]

    def rescore(
        self, rivals: _Contenders, winners: Tensor, boosts: Tensor, is_rescored: Tensor
    ) -> bool:
        """Gives the winners better foresight, and says whether any of them could use it."""
        source, tilt = self.sampler.source, self.tilt
        if source is None or tilt is None or rivals.ids.shape[-1] < 2:
            return False
        assert isinstance(tilt.scores, BandScores)
        won = _Contenders(*(it[self.rows, winners] for it in rivals))
        runner_up = (won.chances.log() + boosts[self.rows, winners]).softmax(-1).topk(2)[0][:, 1]
        near = won.positions[:, None] + self.canvas.offsets(REACH)
        has_gap_near = self.canvas.is_gap(self.rows[:, None], near).sum(1) > 1
        rows = self.rows[
            (runner_up >= _CONTESTED) & has_gap_near & ~is_rescored[self.rows, winners]
        ]
        if not len(rows):
            return False
        candidates, positions = Beliefs(won.ids, won.chances).at(rows), won.positions[rows]
        likeliest, (ids, chances) = candidates.top(LOOKAHEAD), candidates.top(CANDIDATES)
        question = Question(
            self.denoiser, self.canvas, self.states, rows, positions, likeliest, self.read
        )
        scores = tilt.scores(self.canvas, rows, positions, ids, question.foreseen(source))
        boosts[rows, winners[rows], :CANDIDATES] = tilt.boosts(chances, scores)
        is_rescored[rows, winners[rows]] = True
        return True
