"""Finds the lost settings of a watermark from its secret and a few marked texts."""

from wmrs.identify._search import Identification, identify

__all__ = ["Identification", "identify"]
