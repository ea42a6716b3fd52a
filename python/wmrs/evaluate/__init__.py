"""Measures how a key behaves on real text."""

from wmrs.evaluate._calibration import Calibration, calibrate

__all__ = ["Calibration", "calibrate"]
