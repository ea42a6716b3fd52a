"""Learns band tables and foresight predictors from a model and some text."""

from wmrs.diffusion.training._bands import band_metrics, train_bands
from wmrs.diffusion.training._fidelity import fidelity
from wmrs.diffusion.training._foresight import train_foresight

__all__ = ["band_metrics", "fidelity", "train_bands", "train_foresight"]
