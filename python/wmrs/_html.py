"""Self-contained report pages. Every function escapes the text that it is given."""

import os
from collections.abc import Iterable, Sequence
from html import escape
from io import BytesIO
from pathlib import Path

from wmrs._core import Error
from wmrs._files import PathLike, replacing, writing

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


def page_path(name: PathLike) -> Path:
    """Where a report may be written: to a new file, or over another report."""
    text, path = os.fspath(name), Path(name).resolve()
    if text == "-" or "://" in text or text.endswith("/") or (path.exists() and not path.is_file()):
        raise Error(f"{name}: a report needs a file of its own")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("rb") if path.exists() else BytesIO() as file:
            if file.read(len(_START)) not in (b"", _START.encode()):
                raise Error(
                    f"{path} exists and is not a report of wmrs, so it is never overwritten"
                )
    return path


def write_page(name: PathLike, content: bytes, mode: int = 0o666) -> None:
    with replacing(page_path(name), mode) as file:
        file.write(content)


def page(title: str, sections: Iterable[str]) -> bytes:
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    head = (
        f"{_START}"
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>\n<h1>{escape(title)}</h1>"
    )
    return "\n".join([head, *sections, "</html>\n"]).encode(errors="backslashreplace")
