"""What Python needs to know of each scheme, also before there is a key to ask."""

from typing import Literal, NamedTuple


class Traits(NamedTuple):
    is_own: bool = False
    """Whether it is wmrs's, with a secret of 256 bits."""
    is_for_diffusion: bool = False
    has_layers: bool = False
    """Whether it takes `secrets`, one for each layer."""
    has_device: bool = False
    """Whether it draws from torch's generators, which differ between devices."""
    size_from: Literal["model", "tokenizer", "tokenizer with bos"] | None = None
    """Where its tool takes the vocabulary size from, if the mark depends on that."""
    effort: int = 1
    """About how many times as long as under `greenlist` a text takes to test, at worst."""


TRAITS = {
    "greenlist": Traits(is_own=True),
    "bands": Traits(is_own=True, is_for_diffusion=True),
    "lexical": Traits(is_own=True),
    "kgw_simple": Traits(has_device=True, size_from="tokenizer with bos", effort=400),
    "kgw_extended": Traits(has_device=True, size_from="tokenizer with bos", effort=400),
    "hf_lefthash": Traits(has_device=True, size_from="model", effort=400),
    "hf_selfhash": Traits(has_device=True, size_from="model", effort=400),
    "dlm_kgw": Traits(is_for_diffusion=True, size_from="tokenizer"),
    "markllm_kgw": Traits(has_device=True, size_from="tokenizer", effort=400),
    "markllm_unigram": Traits(size_from="tokenizer", effort=400),
    "synthid_hf": Traits(has_layers=True, has_device=True, effort=10),
    "synthid_deepmind": Traits(has_layers=True, effort=10),
    "vllm_gumbel": Traits(),
    "sglang_gumbel": Traits(),
}


def traits(scheme: object) -> Traits:
    """Reads a name as the core does, and leaves the core to refuse an unknown one."""
    return TRAITS.get(str(scheme).strip().lower(), Traits())
