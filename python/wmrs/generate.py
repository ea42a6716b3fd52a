"""Loads a model of either kind to write marked replies. Needs the `torch` extra."""

from typing import Any

from wmrs import Key, _model_files, diffusion
from wmrs._schemes import traits
from wmrs.embed import generation

Generator = generation.Generator | diffusion.Generator


def fills_masks(key: Key, model: str) -> bool:
    """Whether the model is, or by its key is said to be, a diffusion model."""
    if traits(key.scheme).is_for_diffusion:
        return True
    config = _model_files.read_json(_model_files.find(model, "config.json"))
    is_masked_lm = any(name.endswith("ForMaskedLM") for name in config.get("architectures") or [])
    return is_masked_lm or str(config.get("model_type")).lower().startswith(("llada", "dream"))


def generator(mark: Key | diffusion.Tilt, model: str, **loading: Any) -> Generator:
    if isinstance(mark, diffusion.Tilt) or fills_masks(mark, model):
        return diffusion.Generator(mark, model, **loading)
    return generation.Generator(mark, model, **loading)
