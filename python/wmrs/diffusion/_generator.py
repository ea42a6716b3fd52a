"""Marked replies and filled-in texts from a diffusion model."""

import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from wmrs import Error, Key
from wmrs._models import check_tokenizer, decode
from wmrs.diffusion import _drafts
from wmrs.diffusion._denoiser import Denoiser
from wmrs.diffusion._sampler import Sampler
from wmrs.diffusion._tilt import Tilt


class Generator:
    """A diffusion model that answers prompts under a key's mark.

    Args:
        mark: A key, a `Tilt` of one, or None for no mark.
        model: A `Denoiser` with a tokenizer, or a name for `Denoiser.load`, which gets `options`.
    """

    def __init__(self, mark: Key | Tilt | None, model: str | Denoiser, **options: Any) -> None:
        self.tilt = mark if mark is None or isinstance(mark, Tilt) else Tilt(mark)
        self.denoiser = model if isinstance(model, Denoiser) else Denoiser.load(model, **options)
        if self.denoiser.tokenizer is None:
            raise Error("to read prompts, the denoiser needs its tokenizer")
        self.name = self.denoiser.name
        if self.tilt:
            check_tokenizer(self.tilt.key, self.denoiser.tokenizer, self.name)

    def with_mark(self, mark: Key | Tilt | None) -> "Generator":
        return Generator(mark, self.denoiser)

    def causal_model(self) -> None:
        """A diffusion model gives no perplexity."""

    def replies(
        self,
        prompts: Sequence[str],
        *,
        system: str | None = None,
        chat: bool = True,
        batch_size: int = 8,
        max_new_tokens: int = 128,
        seed: int | None = None,
        **sampling: Any,
    ) -> Iterator[str]:
        """The reply to each prompt, without the prompt. `sampling` goes to `Sampler`.

        A prompt that holds mask tokens comes back whole, with those filled in.
        """
        if isinstance(prompts, str) or batch_size < 1 or max_new_tokens < 1:
            raise Error("expected a list of prompts, and sizes of at least 1")
        sampler = Sampler(self.denoiser, **sampling)
        _drafts.check_length(self.denoiser, max_new_tokens, "a reply")
        drafts = [
            _drafts.from_prompt(self.denoiser, prompt, max_new_tokens, system, chat)
            for prompt in prompts
        ]
        seed = secrets.randbits(64) if seed is None else seed
        finished: dict[int, str] = {}
        next_index = 0
        for indices, sample in _drafts.fill(sampler, self.tilt, drafts, batch_size, seed):
            _, start, end, _ = drafts[indices[0]]
            texts = decode(self.denoiser.tokenizer, sample.tokens[:, start:end])
            finished.update(zip(indices, texts, strict=True))
            while next_index in finished:
                yield finished.pop(next_index)
                next_index += 1
