"""The `wmrs` command. Results go to stdout, and all else to stderr."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence

from wmrs import Error, __version__
from wmrs._display import printable
from wmrs.cli import (
    calibrate,
    commit,
    compare,
    detect,
    evaluate,
    generate,
    identify,
    keygen,
    mark,
    merge,
    registry,
    scan,
    serve,
    token,
    train,
    verify,
)

_COMMANDS = (
    keygen,
    generate,
    mark,
    detect,
    scan,
    merge,
    calibrate,
    identify,
    evaluate,
    train,
    commit,
    compare,
    registry,
    serve,
    token,
    verify,
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="wmrs", description="Mark language-model text, and prove the mark later."
    )
    parser.add_argument("--version", action="version", version=f"wmrs {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMANDS:
        summary, _, examples = (module.__doc__ or "").partition("\n")
        command = commands.add_parser(
            module.__name__.rpartition(".")[2],
            help=summary,
            description=summary,
            epilog=examples,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns 0 if it did its job, whatever the verdict."""
    arguments = _parser().parse_args(argv)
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
        print(f"wmrs: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("wmrs: interrupted", file=sys.stderr)
        return 130
    return status or 0
