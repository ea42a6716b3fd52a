"""A masked model as two halves, so that its large output layer runs only where it is needed."""

from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM, AutoTokenizer

from wmrs import Error
from wmrs._models import load_weights, loading

_PROBE_LENGTH = 8


def _shifts_logits(config: Any) -> bool:
    """Dream was an autoregressive model first, and still predicts the next position."""
    return str(getattr(config, "model_type", "")).lower() == "dream"


class Denoiser:
    """Any module that maps ids (batch, length) to logits (batch, length, width) or to `.logits`.

    Args:
        mask_id: By default the configuration's `mask_token_id`, or the tokenizer's.
        shift_logits: Whether the logits at a position are for the next one, as Dream's are.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        *,
        mask_id: int | None = None,
        shift_logits: bool | None = None,
    ) -> None:
        self.config = config = getattr(model, "config", None)
        self.model, self.tokenizer = model.eval(), tokenizer
        self.name = str(getattr(model, "name_or_path", "") or type(model).__name__)
        self.mask_id = _mask_id(mask_id, config, tokenizer, self.name)
        self.shift_logits = _shifts_logits(config) if shift_logits is None else shift_logits
        self.device = next(iter([*model.parameters(), *model.buffers()]), torch.empty(0)).device

        self.head: torch.nn.Linear | None = None
        """The output layer. Where the logits are more than its output, states are the logits."""
        try:
            logits = self.probe()
        except (IndexError, OverflowError):
            raise Error(f"the mask id {self.mask_id} is not a token of `{self.name}`") from None
        self.width: int = logits.shape[-1]
        head = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None
        if isinstance(head, torch.nn.Linear):
            self.head = head
            if not torch.allclose(self.logits(self.probe()), logits, rtol=0.02, atol=0.02):
                self.head = None

    @classmethod
    def load(
        cls,
        model: str,
        *,
        device: str | None = None,
        dtype: str | None = None,
        mask_id: int | None = None,
        shift_logits: bool | None = None,
        trust_remote_code: bool = False,
    ) -> "Denoiser":
        """A hub name or a folder. LLaDA and Dream bring their own code, which must be trusted."""
        trust = {"trust_remote_code": trust_remote_code}
        with loading(model):
            config = AutoConfig.from_pretrained(model, **trust)
            tokenizer = AutoTokenizer.from_pretrained(model, **trust)
            _mask_id(mask_id, config, tokenizer, model)
            own_classes = getattr(config, "auto_map", None) or {}
            is_plain = "AutoModel" in own_classes and "AutoModelForMaskedLM" not in own_classes
            family = AutoModel if is_plain else AutoModelForMaskedLM
            weights = load_weights(family, model, device, dtype, **trust)
        return cls(weights, tokenizer, mask_id=mask_id, shift_logits=shift_logits)

    def probe(self) -> Tensor:
        """The states of a fixed canvas, by which a model is recognised."""
        tokens = torch.arange(_PROBE_LENGTH, device=self.device) % (self.mask_id + 1)
        tokens[1::2] = self.mask_id
        return self.states(tokens[None])[0]

    @torch.no_grad()
    def states(self, tokens: Tensor) -> Tensor:
        """(batch, length) ids to what the output layer reads, (batch, length, size)."""
        inputs: list[Tensor] = []

        def intercept(_: Any, arguments: tuple[Tensor, ...]) -> Tensor:
            inputs.append(arguments[0])
            return arguments[0][:, :0]

        if self.head is None:
            output = self.model(tokens)
            inputs.append(getattr(output, "logits", output))
        else:
            with self.head.register_forward_pre_hook(intercept):
                self.model(tokens)
            if not inputs:
                self.head = None
                return self.states(tokens)
        states = inputs[-1]
        return torch.cat([states[:, :1], states[:, :-1]], 1) if self.shift_logits else states

    @torch.no_grad()
    def logits(self, states: Tensor) -> Tensor:
        """A new tensor, (..., width)."""
        if self.head is None:
            return states.clone()
        return torch.nn.functional.linear(states, self.head.weight, self.head.bias)


def _mask_id(given: int | None, config: Any, tokenizer: Any, name: str) -> int:
    known = (given, *(getattr(it, "mask_token_id", None) for it in (config, tokenizer)))
    if (mask_id := next((id for id in known if id is not None), None)) is None:
        raise Error(
            f"`{name}` has no mask token, so it cannot fill in a text as a diffusion model does. "
            "If it is one, give its mask id; otherwise mark it with a greenlist key"
        )
    if mask_id < 0:
        raise Error("the mask id cannot be negative")
    return int(mask_id)
