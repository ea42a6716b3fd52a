"""Give or withdraw access to `wmrs serve --tokens FILE`.

examples:
  wmrs token add tokens.json newsroom --quota 5000
  wmrs token add tokens.json analyst --expert --quota unlimited
  wmrs token list tokens.json
  wmrs token revoke tokens.json newsroom
"""

import argparse
import sys

from wmrs import Error
from wmrs._display import aligned, printable
from wmrs.cli._common import positive


def _quota(text: str) -> int | str:
    return text if text == "unlimited" else positive(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("action", choices=["add", "list", "revoke"], help="`add` prints the new token, once")
    add("file", help="holds the tokens' hashes; `add` makes it")
    add("name", nargs="?", help="the caller's, for the log")
    add("--expert", action="store_true", help="gets scores and colours, which reveal the key")
    add("--quota", type=_quota, help="verdicts an hour, or for an expert `unlimited`")


def run(arguments: argparse.Namespace) -> None:
    from wmrs.service import Caller, add_token, list_tokens, revoke_token

    if arguments.action == "list":
        rows = [
            (it.name, it.role, str(it.quota or "default")) for it in list_tokens(arguments.file)
        ]
        print(*map(printable, aligned([("Name", "Role", "Quota"), *rows])), sep="\n")
    elif arguments.name is None:
        raise Error(f"give the file and then the name: wmrs token {arguments.action} FILE NAME")
    elif arguments.action == "revoke":
        revoke_token(arguments.file, arguments.name)
    else:
        caller = Caller(
            arguments.name, "expert" if arguments.expert else "ordinary", arguments.quota
        )
        print(add_token(arguments.file, caller))
        print("Pass it on now: only its hash is stored.", file=sys.stderr)
