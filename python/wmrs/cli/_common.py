"""Arguments and set-up that several commands share."""

import argparse
import atexit
import gc
import json
import os
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from wmrs import Detector, Error, Key
from wmrs._extras import extra
from wmrs._formats import FORMATS

if TYPE_CHECKING:
    from wmrs.scan import Summary

INCOMPLETE = 3
"""The exit status of a scan that ran to its end, but could not read every record."""


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, not {text!r}")
    return int(text)


def add_detector_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the test")
    threshold = group.add_mutually_exclusive_group()
    threshold.add_argument(
        "--fpr", type=float, help="the false-positive rate to allow (default: 1e-5)"
    )
    threshold.add_argument("--z-threshold", type=float, help="flag z above this instead")
    group.add_argument(
        "--count",
        choices=["distinct", "peer", "all"],
        help="which tokens count; only distinct, the default, gives a valid p-value",
    )
    group.add_argument(
        "--normalizer",
        help="none, or any of default, unwrap, unicode, homoglyphs and truecase, joined by commas",
    )
    add_baseline_argument(group)
    tau = "for a lexical key: the paper's threshold for the hit rate, shown for comparison"
    group.add_argument("--tau", type=float, help=tau)


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the named options that the user set."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def detector_options(arguments: argparse.Namespace, key: Key) -> dict[str, Any]:
    if arguments.tau is not None and key.scheme != "lexical":
        raise Error("--tau is for a lexical key")
    if arguments.count not in (None, "distinct"):
        note = f"wmrs: --count {arguments.count} reproduces other tools; its p-values are not valid"
        print(note, file=sys.stderr)
    options = given(arguments, "fpr", "z_threshold", "count", "normalizer")
    return options | baseline_option(arguments, key)


def add_baseline_argument(parser: Any) -> None:
    meaning = "for a lexical key: your own unmarked outputs, read as `scan` reads; can be repeated"
    parser.add_argument("--baseline", metavar="INPUT", action="append", help=meaning)


def baseline_option(arguments: argparse.Namespace, key: Key) -> dict[str, Any]:
    if not arguments.baseline:
        return {}
    from wmrs import lexical, scan

    texts = scan.read_texts(arguments.baseline, **given(arguments, "text_field"))
    return {"baseline": lexical.baseline(key, texts)}


def add_text_arguments(parser: argparse.ArgumentParser, stdin: str = "jsonl") -> Any:
    """Returns the group that it adds."""
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="files, folders, globs or URLs; - is stdin"
    )
    group = parser.add_argument_group("reading")
    add = group.add_argument
    add("--format", choices=FORMATS, help=f"default: by each file's name, or {stdin} for stdin")
    add("--text-field", metavar="NAME", help="default: text; a.b is nested")
    return group


def add_corpus_arguments(parser: argparse.ArgumentParser) -> None:
    add = add_text_arguments(parser).add_argument
    add("--ids", action="store_true", help="strings in that field spell token ids, as in CSV")
    add("--threads", type=positive, help="default: all cores")


def corpus_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return given(arguments, "format", "text_field", "ids", "threads") | {
        "progress": sys.stderr.isatty()
    }


def add_summary_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the summary").add_argument
    add("--json", action="store_true", help="print it as JSON, on stdout")
    add("--report", metavar="FILE", help="write it as an HTML page, with a plot")
    add(
        "--fdr",
        type=float,
        default=0.01,
        help="the false discovery rate to give a cut-off for; default: 0.01",
    )
    add(
        "--pool-memory",
        type=positive,
        default=256,
        metavar="MIB",
        help="past this, use the disk; default: 256",
    )


def summary_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return given(arguments, "report", "fdr") | {"pool_bytes": arguments.pool_memory << 20}


def print_summary(summary: "Summary", arguments: argparse.Namespace, is_result: bool) -> int:
    """Returns the exit status."""
    if arguments.json:
        print(json.dumps(summary.to_dict(arguments.fdr)))
    stream = sys.stdout if is_result and not arguments.json else sys.stderr
    print(*summary.findings(arguments.fdr), sep="\n", file=stream)
    return 0 if summary.is_complete else INCOMPLETE


def add_encoder_arguments(parser: argparse.ArgumentParser, calibrates: bool = True) -> None:
    add = parser.add_argument_group("the encoder").add_argument
    add("--encoder", help="a hub name or a folder; default: a registry's, or multilingual MiniLM")
    add("--device", help="default: cuda if there is one")
    add("--dtype", choices=["float32", "bfloat16"], help="default: the quicker one")
    if calibrates:
        add("--calibration", metavar="FILE", help="from `wmrs train calibration`, for its p-values")


def hide_model_progress() -> None:
    with extra("torch"):
        import transformers

    transformers.logging.disable_progress_bar()


def registry_options(arguments: argparse.Namespace) -> dict[str, Any]:
    if hasattr(arguments, "encoder"):
        hide_model_progress()
    options = given(arguments, "encoder", "device", "dtype", "calibration", "threads")
    return options | {"passphrase": os.environ.get("WMRS_PASSPHRASE")}


def load_for_scanning(paths: list[str]) -> list[Key]:
    """Reads keys. Call it before importing numpy and pyarrow, whose start-up it overlaps."""
    # numpy's threads for linear algebra would spin on the cores for nothing.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A scan makes few cycles, and looking for them among its many files takes a tenth of its time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    keys = [Key.load(path) for path in paths]

    def parse_tokenizer() -> None:
        # The scan reports a missing tokenizer, if it turns out to need one.
        with suppress(Error):
            Detector(keys[0], cache_bytes=0).tokenize("")

    threading.Thread(target=parse_tokenizer).start()
    return keys
