"""Marked replies from a transformers model."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from wmrs import Error, Key
from wmrs._models import check_tokenizer, decode, encode, load_weights, loading
from wmrs.embed._config import watermarking_config


class Generator:
    """A model that answers prompts under a key's mark.

    Args:
        model: A hub name or a folder.
        device: By default the accelerator, if there is one.
        dtype: By default float32 on the CPU, and otherwise the one that the model was saved in.
    """

    def __init__(
        self, key: Key, model: str, *, device: str | None = None, dtype: str | None = None
    ) -> None:
        self._config: Any = watermarking_config(key)
        self._key: Key | None = key
        self.name = model
        with loading(model):
            self.tokenizer: Any = AutoTokenizer.from_pretrained(model, padding_side="left")
            check_tokenizer(key, self.tokenizer, model)
            self._is_seq2seq = AutoConfig.from_pretrained(model).is_encoder_decoder
            family: Any = AutoModelForSeq2SeqLM if self._is_seq2seq else AutoModelForCausalLM
            self.model: Any = load_weights(family, model, device, dtype)
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token

    def with_mark(self, key: Any) -> "Generator":
        """The same model under another key, or for None, unmarked."""
        other = copy.copy(self)
        other._key, other._config = key, None if key is None else watermarking_config(key)
        if key is not None:
            check_tokenizer(key, self.tokenizer, self.name)
        return other

    def causal_model(self) -> tuple[Any, Any] | None:
        """The model and its tokenizer, if it can give a text's perplexity."""
        return None if self._is_seq2seq else (self.model, self.tokenizer)

    def replies(
        self,
        prompts: Sequence[str],
        *,
        system: str | None = None,
        chat: bool = True,
        batch_size: int = 8,
        max_new_tokens: int = 300,
        seed: int | None = None,
        **sampling: Any,
    ) -> Iterator[str]:
        """The reply to each prompt, without the prompt. `sampling` goes to `generate`.

        With `chat`, a model that has a chat template gets each prompt as a user's message.
        """
        prompt_ids = [
            encode(self.tokenizer, prompt, system, chat)["input_ids"] for prompt in prompts
        ]
        self._check_lengths(prompt_ids, max_new_tokens)
        options = {"do_sample": True, "pad_token_id": self.tokenizer.pad_token_id} | sampling
        if options.get("temperature") == 0:
            options |= {"do_sample": False, "temperature": None}
        is_sampling = options["do_sample"] and options.get("num_beams", 1) == 1
        if self._key is not None and not hasattr(self._key, "delta") and not is_sampling:
            raise Error(f"{self._key.scheme} marks by how it samples, so it needs plain sampling")
        if seed is not None:
            torch.manual_seed(seed % 2**32)
        for start in range(0, len(prompts), batch_size):
            batch = {"input_ids": prompt_ids[start : start + batch_size]}
            inputs = self.tokenizer.pad(batch, return_tensors="pt").to(self.model.device)
            try:
                output = self.model.generate(
                    **inputs,
                    watermarking_config=self._config,
                    max_new_tokens=max_new_tokens,
                    **options,
                )
            except (ValueError, RuntimeError) as error:
                raise Error(f"cannot generate: {error}") from error
            replies = output if self._is_seq2seq else output[:, inputs["input_ids"].shape[1] :]
            yield from decode(self.tokenizer, replies)

    def _check_lengths(self, prompt_ids: list[list[int]], max_new_tokens: int) -> None:
        limit = getattr(self.model.config.get_text_config(), "max_position_embeddings", None)
        for number, ids in enumerate(prompt_ids, 1):
            if not ids:
                raise Error(f"prompt {number} is empty")
            if limit and not self._is_seq2seq and len(ids) + max_new_tokens > limit:
                raise Error(
                    f"prompt {number} has {len(ids)} tokens, which with {max_new_tokens} new ones "
                    f"is past the model's limit of {limit}; shorten one of them"
                )
