"""Marks what vLLM generates.

WMRS_KEY=key.toml vllm serve MODEL --logits-processors wmrs.embed.vllm:WatermarkProcessor
"""

from typing import Any

import numpy as np
import torch

from wmrs.embed import _serving
from wmrs.embed._serving import FLAG, NO_TOKEN, TAIL

with _serving.engine("vLLM", "0.36"):
    from vllm.tokenizers import cached_tokenizer_from_config
    from vllm.v1.worker.gpu.sample.logits_processor import (
        LogitsContext,
        LogitsProcessor,
        LogitsProcRequestState,
    )

__all__ = ["WatermarkProcessor"]


class WatermarkProcessor(LogitsProcessor):  # type: ignore[misc]
    """Marks every request but those with `extra_args={"wmrs": False}`.

    Tokens are read from vLLM at each step, so preemption and rejected drafts leave nothing stale.
    """

    def __init__(self, vllm_config: Any, req_states: LogitsProcRequestState) -> None:
        model = vllm_config.model_config
        self._step = _serving.ServingStep(_serving.key_path(), "--watermark-config")
        tokenizer = cached_tokenizer_from_config(model)
        self._step.check_model(model.tokenizer, req_states.vocab_size, tokenizer)
        self._requests = req_states
        # By slot. Zero for a request that opted out.
        self._biases = np.zeros(req_states.max_num_reqs, np.float32)
        self._steps_back = torch.arange(TAIL - 1, -1, -1, device=req_states.device)

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        _serving.check_flag((sampling_params.extra_args or {}).get(FLAG, True))

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        marked = not _serving.opts_out(sampling_params.extra_args)
        self._biases[req_idx] = self._step.bias(sampling_params.temperature) if marked else 0
        return marked

    def apply(self, logits: torch.Tensor, ctx: LogitsContext) -> torch.Tensor:
        if not self._biases[ctx.idx_mapping_np].any():
            return logits
        # Only the device knows which request a row belongs to. One copy brings that and the tails.
        tails = self._tails(ctx)
        slots = ctx.expanded_idx_mapping.to(tails.dtype)
        on_host = torch.cat([slots[:, None], tails], dim=1).cpu().numpy()
        biases = self._biases[on_host[:, 0]]
        rows = np.flatnonzero(biases)
        self._step.mark(logits, rows, on_host[rows, 1:], biases[rows])
        return logits

    def _tails(self, ctx: LogitsContext) -> torch.Tensor:
        """The last tokens that each row follows: committed ones, then its request's drafts."""
        stored = self._requests.all_token_ids.gpu
        back = self._steps_back
        positions = ctx.pos[:, None] - back
        # Out of range, an index is a device-side assertion that ends the server.
        columns = positions.clamp(0, stored.shape[1] - 1)
        committed = stored[ctx.expanded_idx_mapping[:, None], columns]
        # A request's rows are adjacent, and each but the first was fed one draft token.
        rows = torch.arange(len(positions), device=back.device)
        drafts = ctx.input_ids[(rows[:, None] - back).clamp(min=0)].to(stored.dtype)
        tails = torch.where(back < ctx.expanded_local_pos[:, None], drafts, committed)
        return tails.masked_fill_(positions < 0, NO_TOKEN)
