"""A comparison in words, and as one HTML page."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wmrs import _html, _plots
from wmrs.zero._comparison import Comparison

_MEANINGS = {
    "match": "the texts share content, which does not show who wrote either",
    "no_match": "no shared passage was found",
    "too_short": "there is too little text to tell",
}
_MAP_UNITS = 80
_ROWS_SHOWN = 2000


def findings(found: Comparison) -> list[str]:
    r = "undefined" if found.pearson is None else f"{found.pearson:.3f}"
    lines = [f"{found.status}: {_MEANINGS[found.status]}"]
    if found.method == "paper":
        caveat = "It often matches short unrelated texts, and misses rearranged copies."
        return [*lines, f"The paper's r over the first {len(found.pairs)} units is {r}. {caveat}"]
    rarity = "this encoder has no calibration, so its rate of false matches is unknown"
    if found.p_value is not None:
        rarity = f"p = {found.p_value:.2g} among unrelated pairs"
    if any(found.boilerplate):
        lines.append(
            "{:,} and {:,} sentences were left out as boilerplate.".format(*found.boilerplate)
        )
    return [
        *lines,
        f"{len(found.pairs):,} sentences align: {found.coverage_a:.0%} of the first text's "
        f"{found.units[0]:,} and {found.coverage_b:.0%} of the second's {found.units[1]:,}.",
        f"Score {found.score:.1f}, {rarity}. Pearson's r over the aligned sentences is {r}.",
    ]


def _cosines(triangle: Any, units: list[int]) -> NDArray[np.float64]:
    if isinstance(triangle, bytes):
        triangle = np.frombuffer(triangle, np.uint8) / 127.5 - 1
    later, earlier = np.maximum.outer(units, units), np.minimum.outer(units, units)
    return np.where(
        later == earlier, 1, triangle.take(later * (later - 1) // 2 + earlier, mode="clip")
    )


def report(found: Comparison, names: tuple[str, str] = ("A", "B")) -> bytes:
    """The page, with both heat maps and the matched passages side by side. It quotes the texts."""
    sections = [*map(_html.paragraph, findings(found))]

    def is_held(unit: int, side: int) -> bool:
        return unit * (unit + 1) // 2 <= len(found.matrices[side])

    def quoted(unit: int, side: int) -> str:
        return found.sentences[side][unit] if found.sentences[side] else ""

    held = [(i, j) for i, j, _ in found.pairs if is_held(i, 0) and is_held(j, 1)][:_MAP_UNITS]
    if len(held) > 1:
        sides = zip(names, found.matrices, zip(*held, strict=True), strict=True)
        maps = [_plots.heat_map(name, _cosines(it, [*units]).tolist()) for name, it, units in sides]
        caption = f"The cosines between the first {len(held)} paired units. Darker is more alike."
        sections += [_html.heading("Heat maps"), _html.paragraph(caption), *maps]
    rows = [(i + 1, quoted(i, 0), j + 1, quoted(j, 1)) for i, j, _ in found.pairs[:_ROWS_SHOWN]]
    if rows:
        title = "Matched passages" if found.status == "match" else "Nearest passages"
        more = f" (the first {len(rows):,})" * (len(rows) < len(found.pairs))
        sections += [_html.heading(title + more), _html.table(("", names[0], "", names[1]), rows)]
    return _html.page("wmrs comparison", sections)
