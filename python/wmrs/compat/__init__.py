"""lm-watermarking's classes on the wmrs core: import these in place of `watermark_processor`'s.

`wmrs.compat.extended` stands in for `extended_watermark_processor`. Both keep the original's
public default key, with which anyone can forge or remove a mark.
"""

from wmrs.compat._detector import WatermarkDetector
from wmrs.compat._processor import WatermarkLogitsProcessor

__all__ = ["WatermarkDetector", "WatermarkLogitsProcessor"]
