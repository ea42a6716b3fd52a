"""Translates other tools' settings into the fields of a key."""

import re
from typing import Any

from wmrs import _model_files
from wmrs._core import Error
from wmrs._model_files import Source, find, read_json
from wmrs._schemes import traits

PUBLIC_SECRET = "15485863"
"""The peers' default secret, and the only one that TGI can use."""

DLM_KGW_SECRET = "42"
"""The seed that the published DLM-KGW code always uses."""

GPU_THREADS = {
    "T4": 40 * 1024,
    "Quadro RTX 8000": 72 * 1024,
    "L4": 58 * 1536,
    "A10": 72 * 1536,
    "A10G": 80 * 1536,
    "RTX 3090": 82 * 1536,
    "A40": 84 * 1536,
    "RTX A6000": 84 * 1536,
    "V100": 80 * 2048,
    "RTX 4090": 128 * 1536,
    "L40": 142 * 1536,
    "L40S": 142 * 1536,
    "A100": 108 * 2048,
    "H100 PCIe": 114 * 2048,
    "H100 SXM": 132 * 2048,
    "H200": 132 * 2048,
}
"""Streaming multiprocessors times threads on each."""

_SEEDING_SCHEMES = {
    "lefthash": "ff-additive_prf-1-False",
    "simple_1": "ff-additive_prf-1-False",
    "selfhash": "ff-anchored_minhash_prf-4-True",
    "algorithm-3": "ff-anchored_minhash_prf-4-True",
    "minhash": "ff-minhash_prf-4-False",
    "skipgram": "ff-skipgram_prf-5-False",
}


def uses_torch_generator(scheme: str) -> bool:
    """Whether the scheme's key must say on which device the model ran."""
    return traits(scheme).has_device


def is_public(fields: dict[str, Any]) -> bool:
    """Whether a key's secret is one that the tools' code or documentation gives."""
    is_example = fields.get("secrets", [])[:3] == ["654", "400", "836"]
    return is_example or fields.get("secret") in (PUBLIC_SECRET, DLM_KGW_SECRET)


def secret_fields(scheme: str, text: str | None) -> dict[str, Any]:
    """A secret as its engine's user has it: a list for SynthID, and hexadecimal for SGLang."""
    if text is None:
        return {}
    words = re.findall(r"[^\s,;\[\]\"']+", text)
    if traits(scheme).has_layers:
        return {"secrets": words}
    if scheme != "sglang_gumbel":
        return {"secret": text}
    if len(words) not in (1, 2) or not all(
        re.fullmatch(r"(?i)(0x)?[\da-f]{1,16}", it) for it in words
    ):
        raise Error("an SGLang secret is one key or two, each of up to 16 hexadecimal digits")
    return {name: str(int(it, 16)) for name, it in zip(("secret", "secret_b"), words, strict=False)}


def gpu_threads(gpu: str) -> int:
    """The `gpu_threads` of a model such as "A100", or of "108x2048" (SMs x threads per SM)."""
    if geometry := re.fullmatch(r"(\d+)x(\d+)", gpu):
        return int(geometry[1]) * (int(geometry[2]) // 256) * 256

    def plain(name: str) -> str:
        name = re.sub(r"(?<=[av]100)\W+(sxm\d|pcie)|\W+\d+gb(\W+pcie)?$", "", name.lower())
        return re.sub(r"nvidia|tesla|geforce|quadro|rtx|[\W_]", "", name)

    for name, threads in GPU_THREADS.items():
        if plain(name) == plain(gpu):
            return threads
    raise Error(
        f"`{gpu}` is not one of {', '.join(GPU_THREADS)}. For another GPU or a MIG slice, "
        "give its SMs and threads per SM, as in 108x2048"
    )


def seeding_scheme_fields(name: str) -> dict[str, Any]:
    """The `kgw_extended` fields of a lm-watermarking `seeding_scheme`, with any secret in it."""
    pattern = r"ff-(\w+)_prf-(\d+)-(True|False)(?:-(\d+))?"
    parts = re.fullmatch(pattern, _SEEDING_SCHEMES.get(name, name))
    if parts is None:
        names = ", ".join(_SEEDING_SCHEMES)
        raise Error(f"a seeding scheme is one of {names}, or ff-<prf>_prf-<width>-<True|False>")
    fields = {"prf": parts[1], "context_width": int(parts[2]), "self_salt": parts[3] == "True"}
    return {"scheme": "kgw_extended", **fields, **({"secret": parts[4]} if parts[4] else {})}


def model_fields(model: Source) -> dict[str, Any]:
    """What transformers and TGI take from the model's config.json."""
    config = read_json(find(model, "config.json"))
    inner = config.get("text_config") or config.get("decoder")
    text_config = config | (inner if isinstance(inner, dict) else {})
    if "vocab_size" not in text_config:
        raise Error(
            f"this scheme takes `vocab_size` from the model's config.json, and `{model}` has none; "
            "name the model or give the size"
        )
    bos = "decoder_start_token_id" if config.get("is_encoder_decoder") else "bos_token_id"
    return {"vocab_size": text_config["vocab_size"], "bos_id": text_config.get(bos)}


def _tokenizer_fields(tokenizer: Source) -> dict[str, Any]:
    """What lm-watermarking takes from the tokenizer."""
    file = _model_files.tokenizer_file(tokenizer)
    bos = read_json(find(tokenizer, "tokenizer_config.json")).get("bos_token")
    bos = bos.get("content") if isinstance(bos, dict) else bos
    return {"vocab_size": file.token_count(), "bos_id": bos and file.token_to_id(bos)}


def complete(fields: dict[str, Any], model: Source | None = None) -> dict[str, Any]:
    """`fields` without its Nones, and with the vocabulary that the scheme's own tool would use."""
    fields = {name: value for name, value in fields.items() if value is not None}
    tokenizer, size_from = fields.get("tokenizer"), traits(fields.get("scheme")).size_from
    if tokenizer is not None and not isinstance(tokenizer, str) and not hasattr(tokenizer, "parts"):
        raise Error("`tokenizer` must be a hub name or a path, such as `tokenizer.name_or_path`")
    source = model or tokenizer
    if (
        size_from == "model"
        and source
        and ("vocab_size" not in fields or find(source, "config.json"))
    ):
        return model_fields(source) | fields
    if size_from == "tokenizer with bos" and tokenizer:
        return _tokenizer_fields(tokenizer) | fields
    if size_from == "tokenizer" and tokenizer:
        return {"vocab_size": _model_files.tokenizer_file(tokenizer).token_count()} | fields
    return fields
