"""Marks masked diffusion language models. Needs the `torch` extra."""

from wmrs._extras import extra

with extra("torch"):
    from wmrs.diffusion._adapters import TiltedModel, dream_generate, llada_generate
    from wmrs.diffusion._denoiser import Denoiser
    from wmrs.diffusion._generator import Generator
    from wmrs.diffusion._predictor import Predictor
    from wmrs.diffusion._sampler import Sample, Sampler
    from wmrs.diffusion._tilt import Tilt

__all__ = [
    "Denoiser",
    "Generator",
    "Predictor",
    "Sample",
    "Sampler",
    "Tilt",
    "TiltedModel",
    "dream_generate",
    "llada_generate",
]
