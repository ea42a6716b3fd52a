"""Marked replies from a transformers model."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

from wmrs import Detector, Error, Key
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
        self._config = watermarking_config(key)
        try:
            self.tokenizer: Any = AutoTokenizer.from_pretrained(model, padding_side="left")
            _check_tokenizer(key, self.tokenizer, model)
            place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
            self._is_seq2seq = AutoConfig.from_pretrained(model).is_encoder_decoder
            family: Any = AutoModelForSeq2SeqLM if self._is_seq2seq else AutoModelForCausalLM
            dtype = dtype or ("float32" if place.type == "cpu" else "auto")
            self.model: Any = family.from_pretrained(model, dtype=dtype).to(place)
        except (OSError, ValueError, RuntimeError, AssertionError) as error:
            raise Error(f"cannot load the model `{model}`: {error}") from error
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token

    def replies(
        self,
        prompts: Sequence[str],
        *,
        system: str | None = None,
        chat: bool = True,
        batch_size: int = 8,
        max_new_tokens: int = 300,
        **sampling: Any,
    ) -> Iterator[str]:
        """The reply to each prompt, without the prompt. `sampling` goes to `generate`.

        With `chat`, a model that has a chat template gets each prompt as a user's message.
        """
        prompt_ids = [self._encode(prompt, system, chat) for prompt in prompts]
        self._check_lengths(prompt_ids, max_new_tokens)
        options = {"do_sample": True, "pad_token_id": self.tokenizer.pad_token_id} | sampling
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
            # Tidying spaces would change the tokens that carry the mark.
            yield from self.tokenizer.batch_decode(
                replies, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )

    def _encode(self, prompt: str, system: str | None, chat: bool) -> list[int]:
        if any("\ud800" <= character <= "\udfff" for character in prompt + (system or "")):
            raise Error("the prompt is not text: it has bytes that are not valid UTF-8")
        templated = bool(chat and self.tokenizer.chat_template)
        if templated:
            messages = [{"role": "system", "content": system}] if system else []
            messages.append({"role": "user", "content": prompt})
            prompt = self.tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, tokenize=False
            )
        elif system:
            raise Error("a system message needs a chat template, and none is in use")
        ids: list[int] = self.tokenizer(prompt, add_special_tokens=not templated)["input_ids"]
        return ids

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


def _check_tokenizer(key: Key, tokenizer: Any, model: str) -> None:
    """Text marked through another tokenizer than the key's could never be detected."""
    if "tokenizer_fingerprint" not in key.to_dict():
        return
    spread = tokenizer.decode(range(0, len(tokenizer), 7), skip_special_tokens=True)
    reader = Detector(key, normalizer="none", cache_bytes=0)
    # Not every word: transformers rebuilds some tokenizers with small changes.
    ours, theirs = (
        set(ids) for ids in (reader.tokenize(spread), tokenizer(spread, verbose=False)["input_ids"])
    )
    if len(ours & theirs) < 0.95 * len(ours):
        raise Error(
            f"`{model}` does not use the key's tokenizer, so its mark could not be detected; "
            f"make a key with `wmrs keygen --tokenizer {model}`"
        )
