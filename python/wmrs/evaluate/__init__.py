"""Measures how a key behaves on real text: its false positives, and its power against quality."""

from wmrs.evaluate._calibration import Calibration, calibrate
from wmrs.evaluate._evaluation import Evaluation
from wmrs.evaluate._run import evaluate

__all__ = ["Calibration", "Evaluation", "calibrate", "evaluate"]
