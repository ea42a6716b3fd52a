"""Marks text as a model generates it. Needs the `torch` extra."""

from wmrs._extras import extra

with extra("torch"):
    from wmrs.embed._config import watermarking_config
    from wmrs.embed._processor import logits_processor

__all__ = ["logits_processor", "watermarking_config"]
