"""Plots as inline SVG, for the pages of `_html`. Every function escapes its text."""

import math
from collections.abc import Sequence
from html import escape
from itertools import cycle
from typing import NamedTuple

# Okabe and Ito's colours, which stay apart without colour vision.
_COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#999999")
_DASHES = ("none", "9 3", "2 3")
_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 10, 520, 340


class Curve(NamedTuple):
    name: str
    xs: Sequence[float]
    ys: Sequence[float]


class Axis(NamedTuple):
    name: str
    ticks: dict[float, str]
    """Its ends are the first and the last."""

    def share(self, value: float) -> float:
        first, *_, last = self.ticks
        return (value - first) / (last - first)


def linear_axis(name: str, most: float) -> Axis:
    unit = 10 ** math.floor(math.log10(max(most, 1e-3) / 4))
    step = next(it * unit for it in (1, 2, 5, 10) if most <= 7 * it * unit)
    ticks = (it * step for it in range(max(math.ceil(most / step), 1) + 1))
    return Axis(name, {it: f"{it:g}" for it in ticks})


def line_plot(x_axis: Axis, y_axis: Axis, curves: Sequence[Curve], dots: bool = True) -> str:
    """A curve with no name is a guide."""

    def x(value: float) -> float:
        return round(_LEFT + _WIDTH * x_axis.share(value), 1)

    def y(value: float) -> float:
        return round(_TOP + _HEIGHT * (1 - y_axis.share(value)), 1)

    def label(at_x: float, at_y: float, text: str, more: str = 'text-anchor="middle"') -> str:
        return f'<text x="{at_x}" y="{at_y}" {more}>{escape(text)}</text>'

    right, bottom, parts = _LEFT + _WIDTH, _TOP + _HEIGHT, []
    for tick, text in x_axis.ticks.items():
        parts += [f'<path d="M{x(tick)} {_TOP}V{bottom}" stroke="#eee"/>']
        parts += [label(x(tick), bottom + 18, text)]
    for tick, text in y_axis.ticks.items():
        parts += [f'<path d="M{_LEFT} {y(tick)}H{right}" stroke="#eee"/>']
        parts += [label(_LEFT - 22, y(tick) + 4, text)]
    for number, (curve, colour, dash) in enumerate(zip(curves, cycle(_COLOURS), cycle(_DASHES))):
        points = [(x(a), y(b)) for a, b in zip(curve.xs, curve.ys, strict=True)]
        stroke = f'stroke="{colour}" stroke-width="2" stroke-dasharray="{dash}"'
        if curve.name:
            line = _TOP + 8 + 20 * number
            parts += [f'<path d="M{right + 12} {line}h24" {stroke}/>']
            parts += [label(right + 42, line + 4, curve.name, "")]
        else:
            stroke = 'stroke="red" stroke-dasharray="5"'
        path = " ".join(f"{a},{b}" for a, b in points)
        parts += [f'<polyline points="{path}" fill="none" {stroke}/>']
        parts += [f'<circle cx="{a}" cy="{b}" r="3" fill="{colour}"/>' for a, b in points if dots]
    upright = 'text-anchor="middle" transform="rotate(-90)"'
    parts += [label(_LEFT + _WIDTH / 2, bottom + 42, x_axis.name)]
    parts += [label(-_TOP - _HEIGHT / 2, 14, y_axis.name, upright)]
    described = f'role="img" aria-label="{escape(f"{y_axis.name}, against {x_axis.name}")}"'
    return f'<svg viewBox="0 0 840 400" width="840" {described}>{"".join(parts)}</svg>'


def rate_plot(curves: Sequence[Curve], documents: int) -> str:
    """The share of documents at or below each p-value, on log axes with the uniform line."""
    down = math.ceil(math.log10(max(documents, 10) * 1.01))
    left = max(down + 2, 6)

    def axis(name: str, decades: int) -> Axis:
        return Axis(name, {it: f"1e{it}" if it else "1" for it in range(-decades, 1)})

    def in_decades(curve: Curve) -> Curve:
        points = zip(curve.xs, curve.ys, strict=True)
        shown = [[*map(math.log10, it)] for it in points if it[1] and it[0] >= 10**-left]
        return Curve(curve.name, [it[0] for it in shown], [it[1] for it in shown])

    axes = axis("p-value", left), axis("share of documents at or below it", down)
    return line_plot(*axes, [*map(in_decades, curves), Curve("", [-down, 0], [-down, 0])], False)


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
