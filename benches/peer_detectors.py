"""The fastest other detector for each scheme that can be installed, as a function of ids."""

import importlib
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from wmrs import lexical

Peer = Callable[[list[int]], object]
SYNTHID: Any = transformers.SynthIDTextWatermarkingConfig(5, [*range(101, 131)])


@cache
def _engines() -> Callable[[str], Any]:
    """The tests know how to fetch the engines' Python, and run it without a GPU."""
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    serving: Any = importlib.import_module("serving")
    serving.enter(serving.fetch(), tempfile.mkdtemp())
    return importlib.import_module


def _synthid(size: int) -> Peer:
    """transformers has no detector that needs no training, so its g-values stand for one."""
    processor = SYNTHID.construct_processor(size, "cpu")
    return lambda ids: processor.compute_g_values(torch.tensor([ids])).float().mean()


def _green_list(scheme: str, size: int) -> Peer:
    is_self_salted = scheme in ("hf_selfhash", "kgw_extended")
    seeding: Any = {"seeding_scheme": "selfhash", "context_width": 4} if is_self_salted else {}
    config = transformers.GPT2Config(vocab_size=size, bos_token_id=0, eos_token_id=0)
    detector: Any = transformers.WatermarkDetector(
        config, "cpu", transformers.WatermarkingConfig(**seeding)
    )
    return lambda ids: detector(torch.tensor([ids]))


def peer(scheme: str, size: int, has_two_keys: bool = False) -> Peer:
    found: Peer
    if scheme == "vllm_gumbel":
        module = _engines()("vllm.v1.watermarking.gumbel")
        found = getattr(module, f"{'DualKey' * has_two_keys}GumbelWatermarkDetector")(42).detect
    elif scheme == "sglang_gumbel":
        module = _engines()("sglang.srt.sampling.watermarking.gumbel.detector")
        found = module.WatermarkDetector("2a").detect_tokens
    else:
        found = _synthid(size) if scheme.startswith("synthid") else _green_list(scheme, size)
    return found


def lexical_pattern() -> re.Pattern[str]:
    """Every word of the built-in lexicon. The paper's code is no package, so this stands in."""
    lexicon = lexical.generate_key(spellings=True)._native.attachment().decode()
    words = re.findall(r"(?<!\[)\b[a-z]+", lexicon.partition("[phrases]")[0].partition("]")[2])
    return re.compile(rf"\b(?:{'|'.join(dict.fromkeys(words))})\b", re.IGNORECASE)


def count_words(pattern: re.Pattern[str], text: str) -> Counter[str]:
    return Counter(map(str.lower, pattern.findall(text)))
