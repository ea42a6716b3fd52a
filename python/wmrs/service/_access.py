"""Decides who is calling, from a request's head alone."""

import ipaddress
from collections.abc import Awaitable, Callable, Iterable
from functools import lru_cache
from inspect import isawaitable
from pathlib import Path

from starlette.requests import Request
from starlette.types import Scope

from wmrs import Error
from wmrs._files import PathLike
from wmrs.service._limits import Refusal
from wmrs.service._tokens import Caller, read_tokens, token_sha256
from wmrs.service._watched import Watched

Headers = dict[bytes, bytes]
Authenticate = Callable[[Request], Caller | Awaitable[Caller | None] | None]

_LOCAL_USER = Caller("local", "expert", "unlimited")
# No token's name has a space.
_ANONYMOUS = "address "
_PROXY_HEADERS = {b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip", b"via"}


@lru_cache(1024)
def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


@lru_cache(64)
def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _host_name(header: bytes) -> str:
    name = header[1:].partition(b"]")[0] if header[:1] == b"[" else header.partition(b":")[0]
    return name[:64].decode("latin-1")


def _is_direct(client: str, headers: Headers) -> bool:
    # A foreign name in Host is a page that pointed its own domain at this machine.
    is_local = is_loopback(client) and is_loopback(_host_name(headers.get(b"host", b"")))
    return is_local and _PROXY_HEADERS.isdisjoint(headers)


def _anonymous(client: str) -> Caller:
    address = _address(client)
    # One IPv6 subscriber has a whole /56.
    is_v6 = address is not None and address.version == 6
    return Caller(f"{_ANONYMOUS}{int(address or 0) >> 72 * is_v6}")


def is_anonymous(caller: Caller) -> bool:
    return caller.name.startswith(_ANONYMOUS)


class Access:
    def __init__(
        self,
        tokens: PathLike | None,
        authenticate: Authenticate | None,
        is_public: bool,
        is_local: bool,
        trusted_origins: Iterable[str],
    ) -> None:
        has_accounts = tokens is not None or authenticate is not None
        if is_local and (has_accounts or is_public):
            raise Error("`local` is for a server with no tokens, which is not public")
        if isinstance(trusted_origins, str):
            raise Error("`trusted_origins` is a list of origins")
        self.tokens: Watched[dict[str, Caller]] | None = None
        if tokens is not None:
            # Without the file nobody is let in, for it may have been removed to that end.
            path = Path(tokens).absolute()
            self.tokens = Watched("tokens", lambda: [path], lambda: read_tokens(path), failed={})
        self._authenticate, self._is_local = authenticate, is_local
        self._lets_anyone = is_public or not has_accounts
        self._trusted_origins = {origin.rstrip("/").encode() for origin in trusted_origins}

    def _refuse_other_sites(self, headers: Headers) -> None:
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site")
        if site is not None:
            is_own = site in (b"same-origin", b"none")
        else:
            is_own = origin is None or origin.partition(b"://")[2] == headers.get(b"host")
        if not is_own and origin not in self._trusted_origins:
            raise Refusal(403, "another site's page may not use this verifier")

    def _local_caller(self, scope: Scope, headers: Headers, client: str) -> Caller:
        if not _is_direct(client, headers):
            raise Refusal(403, "this verifier serves its own machine; see --tokens and --public")
        # Some proxies add no header, and give themselves away only by their old protocol.
        return _anonymous(client) if scope["http_version"] == "1.0" else _LOCAL_USER

    async def caller(self, scope: Scope, headers: Headers) -> Caller:
        self._refuse_other_sites(headers)
        client = str((scope.get("client") or ("",))[0])
        if self._is_local:
            return self._local_caller(scope, headers, client)
        # From here on an address grants nothing: behind a proxy, every caller may look local.
        if self._authenticate:
            found = self._authenticate(Request(scope))
            if caller := await found if isawaitable(found) else found:
                return caller
        kind, _, token = headers.get(b"authorization", b"").partition(b" ")
        if self.tokens and kind.lower() == b"bearer":
            if caller := (await self.tokens.current()).get(token_sha256(token.strip())):
                return caller
            raise Refusal(401, "this access token is unknown or revoked")
        if not self._lets_anyone:
            raise Refusal(401, "this verifier needs an access token: Authorization: Bearer TOKEN")
        return _anonymous(client)
