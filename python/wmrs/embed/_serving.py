"""What the processors for vLLM and SGLang share: the server's key, the flag and the step."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

from wmrs import Error, Key
from wmrs._extras import MissingExtra
from wmrs._models import check_tokenizer
from wmrs.embed._processor import logits_processor

KEY_VARIABLE = "WMRS_KEY"
FLAG = "wmrs"
# Tokens that a step looks back. A context takes at most 64; the rest is searched for repeats.
TAIL = 1024
NO_TOKEN = -1

log = logging.getLogger("wmrs")


class BadFlag(Error, ValueError):
    """vLLM turns only a ValueError into a reply to the client."""


@contextmanager
def engine(name: str, version: str) -> Iterator[None]:
    """Wraps the imports from an engine. No extra installs one, since each pins its own torch."""
    try:
        yield
    except ImportError as error:
        raise MissingExtra(
            f"this needs {name} {version} ({error}); install wmrs in that server's environment"
        ) from error


def check_flag(value: object) -> None:
    # vLLM's HTTP server turns true and false into 1 and 0.
    if not isinstance(value, int) or value not in (0, 1):
        raise BadFlag(f"`{FLAG}` must be true or false (or 1 or 0)")


def opts_out(arguments: Mapping[str, Any] | None) -> bool:
    """Never raises, since an error inside the engine would stop every request."""
    value = (arguments or {}).get(FLAG)
    return isinstance(value, int) and value == 0


def key_path() -> str:
    if not (path := os.environ.get(KEY_VARIABLE)):
        raise Error(f"set {KEY_VARIABLE} to the path of the key file in the server's environment")
    return path


class ServingStep:
    """Marks chosen rows of a batch that has yet to be divided by its temperatures."""

    def __init__(self, path: str, engines_own: str) -> None:
        self._key = Key.load(path)
        if not hasattr(self._key, "delta"):
            raise Error(
                f"a `{self._key.scheme}` key cannot mark in a custom logits processor, which "
                "only biases logits before truncation; use a green-list key, or the engine's "
                f"own watermark ({engines_own})"
            )
        self._step = logits_processor(self._key)

    def check_model(self, name: str, width: int, tokenizer: Any) -> None:
        """Refuses a model whose text the key could not detect."""
        # The step itself knows which widths fit.
        self._step(torch.full((1, 1), NO_TOKEN), torch.zeros(1, width, dtype=torch.float32))
        if isinstance(tokenizer, PreTrainedTokenizerBase):
            check_tokenizer(self._key, tokenizer, name)
        else:
            log.warning("wmrs: no transformers tokenizer is loaded to compare with the key's")

    def bias(self, temperature: float) -> float:
        """What leaves the key's delta once divided by `temperature`. Greedy is not divided."""
        # The cap keeps an absurd temperature from overflowing float32.
        return min(float(self._key.delta) * (temperature or 1.0), 1e30)

    def mark(
        self,
        logits: torch.Tensor,
        rows: NDArray[np.intp],
        tails: NDArray[np.integer[Any]],
        biases: NDArray[np.float32],
    ) -> None:
        """Adds, in place, each of `biases` to the green logits of each of the ascending `rows`."""
        if not len(rows):
            return
        chosen = slice(None) if len(rows) == len(logits) else _beside(logits, rows)
        plain = logits[chosen].float()
        # Ids past the vocabulary stand for images and the like, and seed no list.
        ids = torch.from_numpy(np.where(tails < logits.shape[1], tails, NO_TOKEN))
        # Comparing, unlike subtracting, is exact, and leaves a masked token at -inf.
        green = self._step(ids, plain).ne_(plain)
        logits[chosen] = plain.addcmul_(green, _beside(logits, biases)[:, None]).to(logits.dtype)


def _beside(logits: torch.Tensor, values: NDArray[Any]) -> torch.Tensor:
    return torch.from_numpy(values).to(logits.device)
