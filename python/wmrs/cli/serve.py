"""Let others check text over HTTP, and on a page, without the key.

examples:
  wmrs serve -k key.toml
  wmrs serve -k keys/ --tokens tokens.json --host 0.0.0.0 --port 8443 --tls server.pem
  wmrs serve -k key.toml --public --proxy 127.0.0.1 --registry works.db
"""

import argparse
import os
from pathlib import Path

from wmrs import Error
from wmrs.cli import _common
from wmrs.cli._common import given, positive

_SIGNING_KEY = "wmrs-signing.pem"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    keys = "a key file, or a folder of them; reloaded when changed; can be repeated"
    add("-k", "--key", required=True, action="append", help=keys)
    add("--host", default="127.0.0.1", help="any but loopback needs --tokens or --public")
    add("--port", type=int, default=8000, help="default: 8000; 0 takes a free one")
    add("--fpr", type=float, help="the false-positive rate to allow (default: 1e-5)")
    add("--signing-key", metavar="PEM", help=f"default: {_SIGNING_KEY} beside the first key")
    add("--registry", metavar="FILE", help="also serve this registry, and comparisons")
    add("--registry-key", metavar="FILE", help="its private key; default: FILE.key")

    add = parser.add_argument_group("access").add_argument
    add("--tokens", metavar="FILE", help="let in those of `wmrs token add`; reloaded when changed")
    add("--public", action="store_true", help="let anyone ask for verdicts, within the quota")
    add("--quota", type=positive, help="a caller's verdicts an hour; default: 1000")
    add("--proxy", action="append", metavar="ADDRESS", help="believe its X-Forwarded-For")
    add("--tls", metavar="PEM", help="serve HTTPS with this certificate chain")
    add("--tls-key", metavar="PEM", help="its private key, if that is in another file")

    add = parser.add_argument_group("running").add_argument
    add("--max-body", type=positive, dest="body_bytes", metavar="BYTES", help="default: 8388608")
    add("--max-batch", type=positive, dest="batch", metavar="TEXTS", help="default: 1000")
    add("--read-timeout", type=positive, dest="read_seconds", metavar="SECONDS", help="default: 30")
    add("--threads", type=positive, help="default: all cores")
    drain = "after SIGTERM, go on serving this long while /readyz fails"
    add("--drain", type=positive, default=0, metavar="SECONDS", help=drain)
    add("--log-requests", action="store_true", help="log every request, and not just refused ones")
    _common.add_encoder_arguments(parser)


def _signing_key(arguments: argparse.Namespace) -> Path | None:
    if arguments.signing_key:
        return Path(arguments.signing_key)
    first = Path(arguments.key[0])
    path = (first if first.is_dir() else first.parent) / _SIGNING_KEY
    return path if path.exists() or os.access(path.parent, os.W_OK) else None


def run(arguments: argparse.Namespace) -> None:
    from wmrs.service import Limits, _server, create_app
    from wmrs.service._access import is_loopback
    from wmrs.service._telemetry import log

    is_local = not (arguments.tokens or arguments.public)
    if is_local and (arguments.proxy or not is_loopback(arguments.host)):
        raise Error("to serve other machines, give --tokens FILE, or --public to let anyone ask")
    if arguments.tls_key and not arguments.tls:
        raise Error("--tls-key needs --tls")
    limits = Limits(**given(arguments, "quota", "body_bytes", "batch", "read_seconds"))
    with _server.listen(arguments.host, arguments.port, limits.read_seconds) as listener:
        registry = None
        if arguments.registry:
            from wmrs.zero.registry import Registry

            options = _common.registry_options(arguments)
            registry = Registry(arguments.registry, arguments.registry_key, **options)
        options = given(arguments, "tokens", "public", "fpr", "threads")
        signing_key = _signing_key(arguments)
        options |= {"signing_key": signing_key, "registry": registry, "limits": limits}
        app = create_app(arguments.key, local=is_local, **options)

        _server.log_as_json(arguments.log_requests)
        if signing_key:
            log.info("results are signed with %s; publish %s.pub", signing_key, signing_key)
        else:
            log.warning(
                "results cannot be signed: the key's folder is read-only; see --signing-key"
            )
        if arguments.tokens and not (
            arguments.tls or arguments.proxy or is_loopback(arguments.host)
        ):
            log.warning("tokens and texts arrive unencrypted; see --tls and --proxy")
        tls = {"ssl_certfile": arguments.tls, "ssl_keyfile": arguments.tls_key}
        proxies = arguments.proxy or ()
        _server.run(app, listener, limits.read_seconds, proxies, arguments.drain, **tls)
