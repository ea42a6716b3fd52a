"""The table and the chart of matrix.py."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import matplotlib.pyplot as plt
from common import times


class Cell(NamedTuple):
    scheme: str
    vocabulary: str
    language: str
    size: str
    interface: str
    seconds: float
    peer_seconds: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def _distinct(cells: Sequence[Cell], field: str) -> list[str]:
    return [*dict.fromkeys(getattr(it, field) for it in cells)]


def table(cells: Sequence[Cell]) -> Iterator[str]:
    interfaces = _distinct(cells, "interface")
    yield f"| Scheme | {' | '.join(interfaces)} |\n{'|---' * (1 + len(interfaces))}|"
    for scheme in _distinct(cells, "scheme"):
        groups = (
            [it.ratio for it in cells if (it.scheme, it.interface) == (scheme, interface)]
            for interface in interfaces
        )
        shown = (f"{times(median(it))} ({times(min(it))})" for it in groups)
        yield f"| `{scheme}` | {' | '.join(shown)} |"
    yield "\n| The lowest ratio of each | wmrs | Peer | Ratio |\n|---|---|---|---|"
    for interface in interfaces:
        of_interface = [it for it in cells if it.interface == interface]
        for is_lexical in (True, False):
            if rivals := [it for it in of_interface if (it.scheme == "lexical") == is_lexical]:
                it = min(rivals, key=lambda cell: cell.ratio)
                what = f"{interface}: `{it.scheme}`, {it.language} {it.size}"
                what += f", {it.vocabulary}" * (not is_lexical)
                durations = " | ".join(
                    f"{float(f'{1e3 * each:.3g}'):,g} ms" for each in (it.seconds, it.peer_seconds)
                )
                yield f"| {what} | {durations} | {times(it.ratio)} |"


def chart(cells: Sequence[Cell], path: Path) -> None:
    interfaces, schemes = _distinct(cells, "interface"), _distinct(cells, "scheme")
    figure, panels = plt.subplots(
        1, len(interfaces), figsize=(13, 5), sharex=True, sharey=True, layout="constrained"
    )
    for panel, interface in zip(panels, interfaces, strict=True):
        for shift, size, marker in zip(
            (-0.25, 0, 0.25), _distinct(cells, "size"), "o^s", strict=True
        ):
            chosen = [it for it in cells if (it.interface, it.size) == (interface, size)]
            rows = [schemes.index(it.scheme) + shift for it in chosen]
            panel.scatter([it.ratio for it in chosen], rows, 10, marker=marker, label=size)
        panel.axvline(1, color="black", linewidth=1)
        panel.set(title=interface, xscale="log", yticks=range(len(schemes)), yticklabels=schemes)
        panel.grid(alpha=0.25)
    panels[0].invert_yaxis()
    panels[0].legend(loc="lower right")
    figure.supxlabel("times as fast as the fastest peer, for each language and vocabulary")
    figure.savefig(path, dpi=85)
