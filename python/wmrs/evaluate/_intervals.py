"""Clopper and Pearson's 95% interval for a rate."""

from collections.abc import Callable

from wmrs import _core

RISK = 0.05


def at_least(hits: int, trials: int, rate: float) -> float:
    return float(10 ** _core.binomial_log10_tail(hits, trials, rate))


def _crossing(has_passed: Callable[[float], bool]) -> float:
    """The rate in (0, 1) at which `has_passed` turns true."""
    low, high = 0.0, 1.0
    for _ in range(52):
        middle = (low + high) / 2
        low, high = (low, middle) if has_passed(middle) else (middle, high)
    return high


def interval(hits: int, trials: int) -> tuple[float, float]:
    low = _crossing(lambda rate: at_least(hits, trials, rate) > RISK / 2) if hits else 0.0
    return low, _crossing(lambda rate: at_least(hits + 1, trials, rate) > 1 - RISK / 2)
