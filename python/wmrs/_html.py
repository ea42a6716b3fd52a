"""Self-contained report pages. Every function escapes the text that it is given."""

import math
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 58rem; margin: 2rem auto; padding: 0 1rem;
       color: #1a1a1a; background: white }
p { margin: .3rem 0 } h2 { margin-top: 2rem } svg { max-width: 100%; height: auto }
svg text { font-size: 13px } div { overflow-x: auto }
figure { display: inline-block; margin: .5rem 1rem .5rem 0 } td { vertical-align: top }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2rem 1rem .2rem 0; border-bottom: 1px solid #ddd }
"""
# Okabe and Ito's colours, which stay apart without colour vision.
_COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#999999")
_START = (
    '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
    '<meta name="generator" content="wmrs">\n'
)
_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 10, 520, 340


class Curve(NamedTuple):
    name: str
    levels: Sequence[float]
    shares: Sequence[float]
    """The share of documents with a p-value at or below each level."""


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def table(names: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        texts = (f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

    body = "\n".join(line("td", row) for row in rows)
    return f"<div><table>{line('th', names)}\n{body}</table></div>"


def rate_plot(curves: Sequence[Curve], documents: int) -> str:
    """Shares against levels on logarithmic axes, with the uniform line."""
    decades_down = math.ceil(math.log10(max(documents, 10) * 1.01))
    decades_left = max(decades_down + 2, 6)

    def x(decades: float) -> float:
        return round(_LEFT + _WIDTH * (1 - decades / decades_left), 1)

    def y(decades: float) -> float:
        return round(_TOP + _HEIGHT * decades / decades_down, 1)

    def label(at_x: float, at_y: float, text: str, more: str = 'text-anchor="middle"') -> str:
        return f'<text x="{at_x}" y="{at_y}" {more}>{escape(text)}</text>'

    bottom, parts = y(decades_down), []
    for decade in range(decades_left + 1):
        power = f"1e-{decade}" if decade else "1"
        parts += [
            f'<path d="M{x(decade)} {_TOP}V{bottom}" stroke="#eee"/>',
            label(x(decade), bottom + 18, power),
        ]
        if decade <= decades_down:
            parts += [
                f'<path d="M{_LEFT} {y(decade)}H{x(0)}" stroke="#eee"/>',
                label(_LEFT - 22, y(decade) + 4, power),
            ]
    parts.append(
        f'<path d="M{x(0)} {y(0)}L{x(decades_down)} {bottom}" stroke="red" stroke-dasharray="5"/>'
    )
    for number, curve in enumerate(curves):
        colour = _COLOURS[number % len(_COLOURS)]
        visible = (
            it
            for it in zip(curve.levels, curve.shares, strict=True)
            if it[1] and it[0] >= 10**-decades_left
        )
        points = " ".join(
            f"{x(-math.log10(level))},{y(-math.log10(share))}" for level, share in visible
        )
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        parts.append(label(x(0) + 12, _TOP + 12 + 20 * number, curve.name, f'fill="{colour}"'))
    parts.append(label(_LEFT + _WIDTH / 2, bottom + 42, "p-value"))
    upright = 'text-anchor="middle" transform="rotate(-90)"'
    parts.append(label(-_TOP - _HEIGHT / 2, 14, "share of documents at or below it", upright))
    described = 'role="img" aria-label="The share of documents at or below each p-value"'
    return f'<svg viewBox="0 0 760 400" width="760" {described}>{"".join(parts)}</svg>'


def heat_map(name: str, values: Sequence[Sequence[float]]) -> str:
    """A square of values from 0, which is white, to 1."""
    cells: dict[int, str] = {}
    for y, row in enumerate(values):
        for x, value in enumerate(row):
            shade = round(20 * min(max(value, 0), 1))
            cells[shade] = f"{cells.get(shade, '')}M{x} {y}h1v1h-1z"
    paths = (f'<path d="{it}" fill-opacity="{shade / 20}"/>' for shade, it in cells.items())
    size = len(values)
    return (
        f'<figure><svg viewBox="0 0 {size} {size}" width="400" fill="#003a63" role="img" '
        f'shape-rendering="crispEdges" aria-label="{escape(name)}">{"".join(paths)}</svg>'
        f"<figcaption>{escape(name)}</figcaption></figure>"
    )


def is_page(path: Path) -> bool:
    """Whether `path` is empty, or holds what `page` made."""
    with path.open("rb") as file:
        return file.read(len(_START)) in (b"", _START.encode())


def page(title: str, sections: Iterable[str]) -> bytes:
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    head = (
        f"{_START}"
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>\n<h1>{escape(title)}</h1>"
    )
    return "\n".join([head, *sections, "</html>\n"]).encode(errors="backslashreplace")
