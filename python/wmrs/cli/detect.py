"""Test one text for a key's watermark.

examples:
  wmrs detect -k key.toml essay.txt
  wmrs detect -k key.toml --explain essay.txt
  cat essay.txt | wmrs detect -k key.toml --json -
"""

import argparse
import json
import os
import re
import sys
from dataclasses import asdict
from itertools import groupby

from wmrs import Detector, Error, Explanation, Key, Span, Verdict, _core
from wmrs._display import format_p, printable
from wmrs._formats import format_of
from wmrs.cli._common import add_detector_arguments, detector_options
from wmrs.cli._files import read_text

_MEANINGS = {
    "watermarked": "this text carries the key's mark",
    "not_detected": "the text as a whole lacks this key's mark, which does not show who wrote it",
    "too_short": "there is too little text to tell",
}
# Green is underlined too, for readers who cannot tell it from red.
_COLOURED = {1: "\x1b[4;32m{}\x1b[0m", 0: "\x1b[31m{}\x1b[0m", None: "\x1b[2m{}\x1b[0m"}
_BRACKETED = {1: "[{}]", 0: "{}", None: "{{{}}}"}
_BETWEEN = -1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="the text; - is stdin")
    add("-k", "--key", required=True, help="the key file")
    add("--ids", action="store_true", help="the file holds token ids, not text")
    add("--prompt", metavar="FILE", help="what came before the text; context only, never scored")
    add("--json", action="store_true", help="print one JSON object")
    add("--explain", action="store_true", help="show each token's colour, and marked passages")
    add("--spans", action="store_true", help="let a marked passage decide too; doubles the p-value")
    add("--color", choices=["auto", "always", "never"], default="auto", help="for --explain")
    add_detector_arguments(parser)
    parser.add_argument("--text-field", metavar="NAME", help="the baseline's; default: text")


def _read(name: str, as_ids: bool) -> str | list[int]:
    if not as_ids and format_of(name) not in (None, "text") and not name.lower().endswith(".json"):
        raise Error(f"{name} is a corpus, which `wmrs scan` reads; or pipe it in as one text")
    text = read_text(name)
    if not as_ids and re.fullmatch(r"\s*\[\s*\d+\s*,[\d\s,]+\]\s*", text):
        raise Error(f"{name} looks like token ids; give --ids")
    if not as_ids:
        return text
    try:
        return _core.parse_ids(text)
    except Error as error:
        raise Error(f"{name}: {error}") from None


def _painted(
    document: str | list[int], explanation: Explanation, colour: bool, is_sparse: bool
) -> str:
    """`is_sparse` says that the tokens are only some of the text's words."""
    pieces: list[tuple[int | None, str]] = []
    shown = 0
    for token in explanation.tokens:
        piece = f"{token.id} "
        if isinstance(document, str):
            if is_sparse:
                pieces.append((_BETWEEN, document[shown : token.start].replace("\r", "")))
                shown = token.start or 0
            piece, shown = document[shown : token.end], max(shown, token.end or 0)
        pieces.append((token.green if token.counted else None, piece.replace("\r", "")))

    if is_sparse:
        pieces.append((_BETWEEN, str(document[shown:])))
    styles = (_COLOURED if colour else _BRACKETED) | {_BETWEEN: "{}"}
    runs = groupby((piece for piece in pieces if piece[1]), key=lambda piece: piece[0])
    text = "".join(
        styles[score].format(printable("".join(piece for _, piece in run))) for score, run in runs
    )
    legend = (
        styles[1].format("green"),
        styles[0].format("red"),
        styles[None].format("not counted"),
    )
    return f"{text}\n\n{'  '.join(legend)}\n"


def _passage(span: Span) -> str:
    place = f"characters {span.start} to {span.end}"
    if span.start is None:
        place = f"tokens {span.start_token} to {span.end_token}"
    return f"marked passage: {place}, p = {format_p(span.log10_p)} allowing for the search"


def _summary(verdict: Verdict, key: Key) -> str:
    if hasattr(key, "gamma"):
        score = (
            f"{verdict.score} of {verdict.scored} scored tokens are green, "
            f"and chance gives {key.gamma * verdict.scored:.0f}"
        )
    else:
        layers = len(key.to_dict(secret=True).get("secrets", ()))
        mean = verdict.score / max(verdict.scored * max(layers, 1), 1)
        score = (
            f"the mean {'g-value' if layers else 'score'} of {verdict.scored} scored tokens is "
            f"{mean:.3f}, and chance gives {0.5 if layers else 1}"
        )
    return f"p = {format_p(verdict.log10_p)}, z = {verdict.z:.2f}; {score}"


def run(arguments: argparse.Namespace) -> None:
    key = Key.load(arguments.key)
    detector = Detector(key, **detector_options(arguments, key))
    document = _read(arguments.file, arguments.ids)
    prompt = _read(arguments.prompt, arguments.ids) if arguments.prompt else None
    explanation = detector.explain(document, prompt=prompt) if arguments.explain else None
    evidence = None
    if key.scheme == "lexical":
        from wmrs import lexical

        evidence = lexical.evidence(detector, [document], tau=arguments.tau)  # type: ignore[list-item]
    found = explanation or evidence
    if found and not arguments.spans:
        verdict = found.verdict
    else:
        verdict = detector.detect(document, prompt=prompt, spans=arguments.spans)

    if arguments.json:
        details = asdict(explanation) if explanation else {}
        details.pop("verdict", None)
        print(json.dumps((evidence or verdict).to_dict() | details))
        return
    if explanation:
        wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        colour = wanted if arguments.color == "auto" else arguments.color == "always"
        sys.stdout.buffer.write(
            f"{_painted(document, explanation, colour, bool(evidence))}\n".encode()
        )
    print(f"{verdict.status}: {_MEANINGS[verdict.status]}")
    if evidence:
        print(
            *evidence.findings(),
            *evidence.table(None if explanation else lexical.GROUPS_SHOWN),
            sep="\n",
        )
    else:
        print(_summary(verdict, key))
    if detector.p_threshold < verdict.p_value <= detector.fpr and arguments.z_threshold is None:
        print(f"This key needs p <= {detector.p_threshold:.2g} for a rate of {detector.fpr:g}.")
    has_passages = not evidence and arguments.z_threshold is None and not arguments.count
    if verdict.status == "not_detected" and has_passages and not arguments.spans:
        part = detector.detect(document, prompt=prompt, spans=True)
        if part.status == "watermarked":
            print(f"But a passage is marked, p = {format_p(part.log10_p)}; see --spans, --explain.")
    for span in explanation.spans if explanation else ():
        print(_passage(span))
