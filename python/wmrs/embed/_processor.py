from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import LogitsProcessor

from wmrs import _core
from wmrs._key import Key, native_key


class WatermarkProcessor(LogitsProcessor):
    """Marks one step's logits. It keeps no state, and never changes its arguments."""

    def __init__(self, key: Key) -> None:
        self._marker = _core.Marker(native_key(key))
        self._key = key

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        """`input_ids` is (batch, length), and `scores` and the result are (batch, width)."""
        if not (isinstance(input_ids, torch.Tensor) and isinstance(scores, torch.Tensor)):
            raise _core.Error("ids and logits must be torch tensors")
        if input_ids.ndim != 2 or scores.ndim != 2 or len(input_ids) != len(scores):
            raise _core.Error(
                "expected ids of shape (batch, length) and logits of shape (batch, width), "
                f"not {tuple(input_ids.shape)} and {tuple(scores.shape)}"
            )
        histories = _on_host(input_ids)
        if (candidates := self._marker.candidates()) is not None:
            return self._bias_candidates(histories, scores, candidates)
        if scores.is_cpu and scores.dtype == torch.float32 and not scores.requires_grad:
            return self._bias_in_core(histories, scores)
        if self._marker.has_masks():
            return self._bias_on_device(histories, scores)
        marked = self._bias_in_core(histories, scores.detach().to("cpu", torch.float32))
        return marked.to(scores.device, scores.dtype)

    def _bias_in_core(self, histories: NDArray[np.int64], scores: torch.Tensor) -> torch.Tensor:
        scores = scores.contiguous()
        marked = torch.empty_like(scores)
        self._marker.bias(histories, scores.numpy(), marked.numpy())
        return marked

    def _bias_on_device(self, histories: NDArray[np.int64], scores: torch.Tensor) -> torch.Tensor:
        width = scores.shape[1]
        packed = torch.from_numpy(self._marker.masks(histories, width)).to(scores.device)
        bit_values = 1 << torch.arange(8, dtype=torch.uint8, device=scores.device)
        green = (packed.unsqueeze(-1) & bit_values).bool().flatten(1)[:, :width]
        return torch.where(green, scores + self._key.delta, scores)

    def _bias_candidates(
        self, histories: NDArray[np.int64], scores: torch.Tensor, count: int
    ) -> torch.Tensor:
        self._marker.usable_width(scores.shape[1])
        best, ids = scores.topk(min(count, scores.shape[1]), sorted=False)
        green = torch.from_numpy(self._marker.screen(histories, _on_host(ids))).to(scores.device)
        return scores.scatter(1, ids, torch.where(green, best + self._key.delta, best))

    def __reduce__(self) -> tuple[Any, ...]:
        return WatermarkProcessor, (self._key,)


def _on_host(ids: torch.Tensor) -> NDArray[np.int64]:
    return ids.to("cpu", torch.int64).contiguous().numpy()


def logits_processor(key: Key) -> WatermarkProcessor:
    """The bare marking step, for your own loop: `scores = processor(input_ids, scores)`.

    Call it after temperature and truncation. With transformers use `watermarking_config`, since
    whatever is in `logits_processor=[...]` runs before them.
    """
    return WatermarkProcessor(key)
