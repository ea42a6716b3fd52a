"""The `wmrs` command. Results go to stdout, and all else to stderr."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from wmrs import Error, __version__
from wmrs._display import printable

_COMMANDS = (
    *("keygen", "generate", "mark", "detect", "scan", "merge", "calibrate", "identify"),
    *("evaluate", "train", "commit", "compare", "registry", "serve", "token", "verify"),
)
_EXAMPLES = """examples:
  wmrs keygen --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct -o key.toml
  wmrs detect -k key.toml essay.txt
  wmrs scan --help
"""


def _share_examples(parser: argparse.ArgumentParser) -> None:
    """Gives each of a command's own commands its lines of that command's examples."""
    for action in parser._actions:
        for each in (
            action.choices.values() if isinstance(action, argparse._SubParsersAction) else ()
        ):
            lines = (parser.epilog or "").splitlines()
            each.epilog = "\n".join(["examples:", *(it for it in lines if f"{each.prog} " in it)])
            each.formatter_class = parser.formatter_class


def _parser(names: Sequence[str] = _COMMANDS) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="wmrs",
        description="Mark language-model text, and prove the mark later.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"wmrs {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in names:
        module = import_module(f"wmrs.cli.{name}")
        summary, _, examples = (module.__doc__ or "").partition("\n")
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=examples,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        module.add_arguments(command)
        _share_examples(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns 0 if it did its job, whatever the verdict."""
    words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    # Loading the other commands would take longer than a detection.
    arguments = _parser(words[:1] if words[0] in _COMMANDS else _COMMANDS).parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"wmrs: {printable(str(message))}\n"
    try:
        status: int | None = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more on exit, and would complain of the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (Error, OSError) as error:
        is_named = isinstance(error, OSError) and error.filename and error.strerror
        cause = f"{error.filename}: {error.strerror}" if is_named else error  # type: ignore[union-attr]
        print(f"wmrs: {cause}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("wmrs: interrupted", file=sys.stderr)
        return 130
    return status or 0
