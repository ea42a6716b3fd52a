"""Keep a trusted record of who registered which text first.

The private key's passphrase, if it has one, is taken from WMRS_PASSPHRASE.

examples:
  wmrs registry init works.db
  wmrs registry add works.db essay.txt --label "Essay, first edition" > receipt.json
  wmrs registry check works.db suspect.txt
  wmrs registry receipt works.db 1 > receipt.json
  wmrs registry head works.db --since 1 > head.json
  wmrs registry timestamp works.db --url https://tsa.example --authority root.pem
  wmrs registry verify receipt.json --public-key works.db.pub --text essay.txt
  wmrs registry audit works.db --against receipt.json
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from itertools import chain, islice, tee
from typing import TYPE_CHECKING, Any

from wmrs._display import printable
from wmrs.cli import _common
from wmrs.cli._common import given, positive, registry_options
from wmrs.cli._files import read_objects, read_text

if TYPE_CHECKING:
    from wmrs.zero.registry import Check, Registry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(work: Callable[..., Any], *, is_private: bool = True, reads: bool = False) -> Any:
        name, job = work.__name__.lstrip("_"), work.__doc__
        own = actions.add_parser(name, help=job, description=job, allow_abbrev=False)
        own.set_defaults(action=work)
        if is_private:
            own.add_argument("registry", metavar="REGISTRY", help="its SQLite file")
            own.add_argument("-k", "--key", help="its private key; default: REGISTRY.key")
        if reads:
            group = _common.add_text_arguments(own)
            group.add_argument("--id-field", metavar="NAME", help="labels a record; default: id")
        if reads or work is _init:
            _common.add_encoder_arguments(own, calibrates=work is _check)
        return own.add_argument

    action(_init)
    add = action(_add, reads=True)
    add("--label", help="a title or an owner; default: each record's id or file name")
    add("--author-key", metavar="PEM", help="an Ed25519 key with which the registrant signs")
    add = action(_check, reads=True)
    add("--json", action="store_true", help="print one JSON object for each text")
    add("--threads", type=positive, help="default: all cores")
    action(_receipt)("number", type=positive, help="the entry's")
    action(_head)("--since", type=positive, metavar="SIZE", help="prove growth from this size")
    add = action(_timestamp)
    add("--url", required=True, help="an RFC 3161 authority")
    add("--authority", required=True, metavar="PEM", help="its root certificate")

    add = action(_verify, is_private=False)
    add("receipt", metavar="RECEIPT", help="a file of one or more; - is stdin")
    add("--public-key", required=True, metavar="PEM", help="the registry's")
    add("--text", metavar="FILE", help="also check that this is the registered text")
    add("--authority", metavar="PEM", help="also check the receipt's timestamp")
    add("--later-head", metavar="FILE", help="from `head --since`: check that the log went on")
    add = action(_audit, is_private=False)
    add("registry", metavar="REGISTRY", help="the registry's file")
    add("--public-key", metavar="PEM", help="default: REGISTRY.pub")
    add("--against", metavar="FILE", action="append", default=[], help="receipts or heads")
    add("--authority", metavar="PEM", help="also check the registry's timestamps")


def _open(arguments: argparse.Namespace) -> "Registry":
    from wmrs.zero.registry import Registry

    return Registry(arguments.registry, arguments.key, **registry_options(arguments))


def _documents(arguments: argparse.Namespace) -> Iterator[tuple[str, str]]:
    from wmrs.scan import read_documents

    return read_documents(arguments.inputs, **given(arguments, "format", "text_field", "id_field"))


def _init(arguments: argparse.Namespace) -> None:
    """make a registry and its keys"""
    from wmrs.zero.registry import Registry

    Registry.create(arguments.registry, arguments.key, **registry_options(arguments)).close()
    private = arguments.key or f"{arguments.registry}.key"
    notes = f"Back up {private}: nothing opens without it. Publish {arguments.registry}.pub."
    print(f"Wrote {arguments.registry}. {notes}", file=sys.stderr)


def _add(arguments: argparse.Namespace) -> None:
    """register texts, and print a receipt for each"""
    works = ((arguments.label or label, text) for label, text in _documents(arguments))
    for receipt in _open(arguments).add_all(works, author=arguments.author_key):
        print(json.dumps(receipt), flush=True)


def _described(label: str, found: "Check") -> Iterator[str]:
    left_out = f"; {found.boilerplate:,} sentences left out as boilerplate" * bool(
        found.boilerplate
    )
    yield f"{label}: {found.status}, among {found.works:,} registered works{left_out}"
    for at, it in enumerate(found.matches):
        order = {True: "earlier than this text", False: "later than this text", None: ""}[
            it.is_earlier
        ]
        order = (
            "the earliest" if at == 0 and len(found.matches) > 1 else order * (not it.is_identical)
        )
        likeness = f"{it.coverage:.0%} of this text, score {it.score:.0f}"
        if it.expected_by_chance is not None:
            likeness += f", up to {it.expected_by_chance:.2g} such works by chance"
        registered = ", ".join(filter(None, (f"registered {it.registered_at}", order)))
        likeness = "identical" if it.is_identical else likeness
        yield f"  entry {it.number}, {it.label}: {likeness}; {registered}"


def _check(arguments: argparse.Namespace) -> None:
    """find the registered works that texts match"""
    registry, documents = _open(arguments), _documents(arguments)
    first = [*islice(documents, 2)]
    labels, texts = tee(chain(first, documents))
    checks = (
        (registry.check(text, once=True) for _, text in texts)
        if len(first) == 1
        else registry.check_all(text for _, text in texts)
    )
    for (label, _), found in zip(labels, checks, strict=True):
        if arguments.json:
            print(json.dumps({"id": label, **found.to_dict()}))
        else:
            print(*map(printable, _described(label, found)), sep="\n")


def _receipt(arguments: argparse.Namespace) -> None:
    """print an entry's receipt again, with any timestamp made since"""
    print(json.dumps(_open(arguments).receipt(arguments.number)))


def _head(arguments: argparse.Namespace) -> None:
    """print the signed head of the log, to publish"""
    print(json.dumps(_open(arguments).head(arguments.since)))


def _timestamp(arguments: argparse.Namespace) -> None:
    """have the head of the log stamped by an outside authority"""
    print(json.dumps(_open(arguments).timestamp(arguments.url, arguments.authority)))


def _verify(arguments: argparse.Namespace) -> None:
    """check receipts offline; the exit status is 1 if one fails"""
    from wmrs.zero.registry import verify

    options = {
        "authority": arguments.authority,
        "text": arguments.text and read_text(arguments.text),
    }
    options["later_head"] = arguments.later_head and read_objects(arguments.later_head)[0]
    for receipt in read_objects(arguments.receipt):
        print(json.dumps({"valid": True, **verify(receipt, arguments.public_key, **options)}))


def _audit(arguments: argparse.Namespace) -> int:
    """check every entry against the signed log; the exit status is 1 if one fails"""
    from wmrs.zero.registry import audit

    witnesses = [it for name in arguments.against for it in read_objects(name)]
    found = audit(
        arguments.registry, arguments.public_key, witnesses=witnesses, authority=arguments.authority
    )
    print(
        *map(printable, found["faults"] or [f"All {found['entries']:,} entries are as signed."]),
        sep="\n",
    )
    return int(bool(found["faults"]))


def run(arguments: argparse.Namespace) -> int | None:
    status: int | None = arguments.action(arguments)
    return status
