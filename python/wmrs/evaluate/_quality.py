"""What a mark costs a text."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from wmrs._models import load_weights, loading, longest_input

DEFAULT_JUDGE = "openai-community/gpt2"


class Judge:
    """A causal model that reads each text alone, with no prompt."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model, self._tokenizer = model, tokenizer
        self.name = str(model.name_or_path)

    @classmethod
    def load(cls, name: str, device: str | None = None, dtype: str | None = None) -> "Judge":
        with loading(name):
            model = load_weights(AutoModelForCausalLM, name, device, dtype)
            return cls(model, AutoTokenizer.from_pretrained(name))

    @torch.no_grad()
    def log_perplexities(self, texts: Sequence[str]) -> list[float]:
        """The mean loss in nats of each text that has more than one token."""
        limit = longest_input(self._model.config.get_text_config(), self._tokenizer)
        rows = (self._tokenizer(it, verbose=False)["input_ids"][:limit] for it in texts)
        batches = (torch.tensor([it], device=self._model.device) for it in rows if len(it) > 1)
        return [self._model(ids, labels=ids).loss.item() for ids in batches]
