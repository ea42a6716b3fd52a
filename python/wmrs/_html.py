"""Self-contained report pages. Every function escapes the text that it is given."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 58rem; margin: 2rem auto; padding: 0 1rem;
       color: #1a1a1a; background: white }
p { margin: .3rem 0 } h2 { margin-top: 2rem } svg { max-width: 100%; height: auto }
svg text { font-size: 13px } div { overflow-x: auto }
figure { display: inline-block; margin: .5rem 1rem .5rem 0 } td { vertical-align: top }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .2rem 1rem .2rem 0; border-bottom: 1px solid #ddd }
"""
_START = (
    '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
    '<meta name="generator" content="wmrs">\n'
)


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
