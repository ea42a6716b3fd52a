"""The table and the plot of the diffusion benchmark. Intervals resample the keys, in pairs."""

from collections.abc import Callable, Sequence
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from diffusion_trials import BATCH, Arm
from numpy.typing import NDArray

BASELINE = "DLM-KGW"
_RESAMPLES = 2000
Draws = NDArray[np.float64]
"""An estimate, and then the same for each resample."""


class Result:
    def __init__(self, arm: Arm, columns: dict[str, list[float]]) -> None:
        self.arm, self._columns = arm, {name: np.array(it) for name, it in columns.items()}
        self.samples = len(columns["z"])
        keys = self.samples // BATCH
        resamples = np.random.default_rng(0).integers(0, keys, (_RESAMPLES, keys))
        self._choices = np.vstack([np.arange(keys), resamples])

    def mean(self, name: str, level: float | None = None) -> Draws:
        """Of a measure, or with `level`, the percentage of samples at or below that."""
        values = self._columns[name] if level is None else 100 * (self._columns[name] <= level)
        return np.asarray(values.reshape(-1, BATCH).mean(1)[self._choices].mean(1))

    def tpr(self) -> Draws:
        return self.mean("p", 0.01)


def shown(draws: Draws, digits: int, sign: str = "") -> str:
    low, high = np.percentile(draws[1:], [2.5, 97.5])
    return f"{draws[0]:{sign}.{digits}f} ± {(high - low) / 2:.{digits}f}"


def _lead(result: Result, baseline: Sequence[Result], measure: Callable[[Result], Draws]) -> Draws:
    """Over the baseline at the same KL, between the two of its strengths that enclose that."""
    at = np.sqrt([it.mean("kl") for it in baseline]).T
    values = np.array([measure(it) for it in baseline]).T
    return np.asarray(measure(result) - [*map(np.interp, np.sqrt(result.mean("kl")), at, values)])


def table(results: Sequence[Result]) -> str:
    """The first of `results` is unmarked."""
    baseline = [results[0], *(it for it in results if it.arm.family == BASELINE)]
    lines = [
        "| Arm | Strength | KL | Mean z | TPR at 1% | at 0.1% | After 10% / 20% edits "
        "| Log-perplexity | Lead in TPR | Lead in z |",
        "|---" * 10 + "|",
    ]
    for it in results:
        is_rival = it not in baseline and it.mean("kl")[0] < baseline[-1].mean("kl")[0]
        cells = [
            it.arm.family,
            f"{it.arm.strength:g}",
            f"{it.mean('kl')[0]:.2f}",
            shown(it.mean("z"), 2),
            shown(it.tpr(), 0),
            f"{it.mean('p', 0.001)[0]:.0f}",
            f"{it.mean('p10', 0.01)[0]:.0f} / {it.mean('p20', 0.01)[0]:.0f}",
            shown(it.mean("log_ppl") - results[0].mean("log_ppl"), 2, "+"),
            shown(_lead(it, baseline, Result.tpr), 0, "+") * int(is_rival),
            shown(_lead(it, baseline, lambda of: of.mean("z")), 2, "+") * int(is_rival),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def plot(results: Sequence[Result], path: Path) -> None:
    def with_errors(all: list[Draws]) -> tuple[Draws, Draws]:
        draws = np.array(all)
        return draws[:, 0], np.abs(np.percentile(draws[:, 1:], [2.5, 97.5], 1) - draws[:, 0])

    unmarked = results[0].mean("log_ppl")
    costs: dict[str, Callable[[Result], Draws]] = {
        "KL per commit (nats)": lambda it: it.mean("kl"),
        "rise in GPT-2 log-perplexity": lambda it: it.mean("log_ppl") - unmarked,
    }
    figure, panels = plt.subplots(1, 2, figsize=(12, 5.5), sharey=True, layout="constrained")
    families = dict.fromkeys(it.arm.family for it in results[1:])
    for panel, (label, cost) in zip(panels, costs.items(), strict=True):
        for family, marker in zip(families, "osD^v<>P*Xhp", strict=False):
            members = [it for it in results if it.arm.family == family]
            (x, x_error), (y, y_error) = (
                with_errors([*map(measure, members)]) for measure in (cost, Result.tpr)
            )
            style = {"color": "black", "linewidth": 2.5} if family == BASELINE else {}
            panel.errorbar(
                x, y, y_error, x_error, f"{marker}-", elinewidth=0.5, label=family, **style
            )
        panel.set_xlabel(label)
        panel.grid(alpha=0.25)
    panels[0].set_ylabel("found at a false-positive rate of 1% (%)")
    panels[0].legend(loc="lower right", fontsize=9)
    figure.savefig(path, dpi=90)
