"""Loads transformers models, and turns prompts into their ids and back."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache

from wmrs import Detector, Error, Key


@contextmanager
def loading(model: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, AssertionError) as error:
        raise Error(f"cannot load the model `{model}`: {error}") from error


def load_weights(
    family: Any, model: str, device: str | None, dtype: str | None, **options: Any
) -> Any:
    """By default on the accelerator in the saved dtype, or else on the CPU in float32."""
    place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    dtype = dtype or ("float32" if place.type == "cpu" else "auto")
    return family.from_pretrained(model, dtype=dtype, **options).to(place)


def revision_of(model: str) -> str | None:
    """The commit of a hub model that has been loaded."""
    with suppress(ValueError):
        if isinstance(cached := try_to_load_from_cache(model, "config.json"), str):
            return Path(cached).parent.name
    return None


def longest_input(config: Any, tokenizer: Any) -> int:
    """The most tokens that a model takes."""
    names = ("max_position_embeddings", "max_sequence_length")
    limits = [getattr(config, name, None) for name in names]
    # RoBERTa counts positions from after its padding id.
    if limits[0] and "roberta" in config.model_type:
        limits[0] -= config.pad_token_id + 1
    return int(min(filter(None, [*limits, tokenizer.model_max_length])))


def check_tokenizer(key: Key, tokenizer: Any, model: str) -> None:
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


def encode(tokenizer: Any, prompt: str, system: str | None, chat: bool) -> dict[str, list[int]]:
    """`input_ids`, and in `special_tokens_mask` those of them that the tokenizer added."""
    if any("\ud800" <= character <= "\udfff" for character in prompt + (system or "")):
        raise Error("the prompt is not text: it has bytes that are not valid UTF-8")
    templated = bool(chat and tokenizer.chat_template)
    if templated:
        messages = [{"role": "system", "content": system}] if system else []
        messages.append({"role": "user", "content": prompt})
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    elif system:
        raise Error("a system message needs a chat template, and none is in use")
    options = {"add_special_tokens": not templated, "return_special_tokens_mask": True}
    return dict(tokenizer(prompt, verbose=False, **options))


def decode(tokenizer: Any, rows: Any) -> list[str]:
    # Tidying spaces would change the tokens that carry the mark.
    texts: list[str] = tokenizer.batch_decode(
        rows, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    return texts
