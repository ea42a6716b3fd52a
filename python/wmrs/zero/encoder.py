"""Turns sentences into vectors with any Hugging Face encoder. Needs the `torch` extra."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wmrs._extras import extra

with extra("torch"):
    import torch
    from transformers import AutoModel, AutoTokenizer

    from wmrs._models import load_weights, loading, longest_input, revision_of

_TOKENS_A_BATCH = {"cpu": 2048, "cuda": 32768}


def _quickest_dtype(device: str | None) -> str:
    """bfloat16 where the processor multiplies it itself. It changes about one bit of a sketch."""
    if torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu")).type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if is_native else "float32"


class Encoder:
    """The mean of a model's final states. `model` is a hub name or a folder."""

    def __init__(
        self,
        model: str,
        *,
        device: str | None = None,
        dtype: str | None = None,
        revision: str | None = None,
    ) -> None:
        with loading(model):
            self.tokenizer: Any = AutoTokenizer.from_pretrained(model, revision=revision)
            self.model = load_weights(
                AutoModel, model, device, dtype or _quickest_dtype(device), revision=revision
            )
        if self.model.config.is_encoder_decoder:
            self.model = self.model.get_encoder()
        self.name, self.revision = model, revision or revision_of(model)
        self.longest = min(longest_input(self.model.config, self.tokenizer), 8192)

    def tokenize(self, texts: Sequence[str], longest: int | None = None) -> list[list[int]]:
        limit = min(longest or self.longest, self.longest)
        rows: list[list[int]] = self.tokenizer(
            [*texts], truncation=True, max_length=limit
        ).input_ids
        return rows

    def pooled(self, rows: Sequence[list[int]]) -> torch.Tensor:
        """(rows, size), through which gradients flow. Rows of like length share a batch."""
        order = sorted(range(len(rows)), key=lambda at: -len(rows[at]))
        means = torch.cat(
            [self._means([rows[at] for at in it]) for it in self._batches(rows, order)]
        )
        return means[torch.tensor(order, device=means.device).argsort()]

    def _batches(self, rows: Sequence[list[int]], order: list[int]) -> Iterator[list[int]]:
        tokens, start = _TOKENS_A_BATCH.get(self.model.device.type, 8192), 0
        while start < len(order):
            longest = max(len(rows[order[start]]), 1)
            batch = order[start : start + max(tokens // longest, 1)]
            batch = [at for at in batch if len(rows[at]) >= 0.7 * longest] or batch[:1]
            start += len(batch)
            yield batch

    def _means(self, rows: list[list[int]]) -> torch.Tensor:
        longest, pad = max(len(rows[0]), 1), self.tokenizer.pad_token_id or 0
        ids = torch.tensor([row + [pad] * (longest - len(row)) for row in rows])
        lengths = torch.tensor([max(len(row), 1) for row in rows])[:, None]
        ids, mask = (it.to(self.model.device) for it in (ids, torch.arange(longest) < lengths))
        states = self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
        return torch.sum(states * mask[..., None], 1, dtype=torch.float32) / mask.sum(
            1, keepdim=True
        )

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """(texts, size), each of length 1."""
        if not texts:
            return np.empty((0, self.model.config.hidden_size), np.float32)
        with torch.inference_mode():
            vectors = torch.nn.functional.normalize(self.pooled(self.tokenize(texts)))
        return vectors.cpu().numpy()
