"""The classes of `extended_watermark_processor`: gamma 0.25 and selfhash by default."""

from wmrs import compat
from wmrs.compat._base import Extended


class WatermarkLogitsProcessor(Extended, compat.WatermarkLogitsProcessor):
    """Adds `delta` to green logits."""


class WatermarkDetector(Extended, compat.WatermarkDetector):
    """Counts green tokens, and reports `z_score_at_T` unless told not to."""
