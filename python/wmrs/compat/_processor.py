from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from wmrs.compat._base import WatermarkBase

if TYPE_CHECKING:
    import torch


class WatermarkLogitsProcessor(WatermarkBase):
    """Adds `delta` to the logits that are green under the generator of the ids' device."""

    @cached_property
    def _processors(self) -> dict[torch.device, Any]:
        return {}

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        # Imported late, so that the detector beside this class works with no torch.
        from wmrs.embed import logits_processor

        device = input_ids.device
        if device not in self._processors:
            self._processors[device] = logits_processor(self._key(device))
        # The original works in place, and some callers ignore its result.
        return scores.copy_(self._processors[device](input_ids, scores))
