"""Takes a request from its head to its answer: access, quota, body, work and accounting."""

import asyncio
import logging
import math
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, get_type_hints

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from wmrs import Error, _core
from wmrs.service._access import Access, Headers, is_anonymous
from wmrs.service._lanes import AT_ONCE
from wmrs.service._limits import Limits, Refusal, overloaded
from wmrs.service._messages import Problem
from wmrs.service._quotas import Quotas
from wmrs.service._telemetry import Metrics, described, log
from wmrs.service._tokens import Caller

BYTES_A_VERDICT = 32 << 10
"""A long request costs as much of the quota as one verdict for each this many bytes."""
_JSON = b"application/json"
_HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_encode = msgspec.json.Encoder().encode


class Gate:
    """What all routes share."""

    def __init__(self, access: Access, limits: Limits, metrics: Metrics) -> None:
        self.access, self.limits, self.metrics = access, limits, metrics
        self.quotas = Quotas(limits.quota)
        self.held_bytes = 0


@dataclass(slots=True)
class Call:
    gate: Gate
    scope: Scope
    caller: Caller | None = None
    is_expert: bool = False
    size: int = 0
    """Of the body."""
    held: int = 0
    cost: int = 0

    def charge(self, verdicts: int) -> None:
        if self.caller and verdicts > self.cost:
            anonymous = is_anonymous(self.caller)
            self.gate.quotas.charge(self.caller, verdicts, self.cost, is_anonymous=anonymous)
            self.cost = verdicts

    def require_expert(self, what: str) -> None:
        if not self.is_expert:
            raise Refusal(403, f"{what} needs a token with the expert role")

    def hold(self, size: int) -> None:
        """Counts a large body against the memory for all of them."""
        if size > AT_ONCE:
            self.gate.held_bytes += size - self.held
            self.held = size
            if self.gate.held_bytes > max(self.gate.limits.held_bytes, size):
                raise overloaded()


class Plain(msgspec.Struct):
    """An answer that is not JSON, or is already encoded."""

    content: bytes
    media_type: bytes = _JSON


def encoded(answer: object) -> Plain:
    return Plain(_encode(answer))


def _without_input(error: msgspec.DecodeError, fields: tuple[str, ...]) -> str:
    if not isinstance(error, msgspec.ValidationError):
        return "the body is not valid JSON"
    if re.match("Object contains unknown field", str(error)):
        return f"the body has an unknown field; its fields are {', '.join(fields)}"
    return str(error).replace("$.", "")


def _has_more_parts(json: str, most: int) -> bool:
    """Counts strings and lists, since building millions of them would hold up every request."""
    if len(json) < 5 * most or json.count("[") + json.count('"') // 2 <= most:
        return False
    pieces = json.replace("\\\\", "").replace('\\"', "").split('"', 2 * most + 2)
    return len(pieces) // 2 + sum(it.count("[") for it in pieces[::2]) > most


class Operation:
    """An ASGI app around `handler(call)` or `handler(call, body)`, whose hints give its schema.

    FastAPI's own wrapper would take longer than a detection, and quotes bad input in its errors.
    """

    def __init__(
        self,
        gate: Gate,
        path: str,
        handler: Callable[..., Awaitable[object]],
        needs: Literal["anyone", "name", "expert"] = "anyone",
    ) -> None:
        self._gate, self.path, self.handler, self._needs = gate, path, handler, needs
        # Series that start at 0 suit Prometheus, and spare the first request making them.
        gate.metrics.requests(path, 200)
        gate.metrics.seconds(path)
        self.body_type: Any = get_type_hints(handler).get("body")
        self._decoder: Any = self.body_type and msgspec.json.Decoder(self.body_type)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, call, status, headers = time.perf_counter(), Call(self._gate, scope), 200, _HEADERS
        try:
            answer = await self._answer(call, receive)
        except Refusal as refusal:
            status, answer = refusal.status, Problem(refusal.message)
            if refusal.retry_after is not None:
                headers = [*headers, (b"retry-after", b"%d" % math.ceil(refusal.retry_after))]
            if status == 401:
                headers = [*headers, (b"www-authenticate", b"Bearer")]
        except HTTPException as refusal:
            # The way in which a host's login refuses a caller.
            status, answer = refusal.status_code, Problem(str(refusal.detail))
            headers = [*headers, *Response(headers=refusal.headers, status_code=204).raw_headers]
        except Exception as error:
            status, answer = 500, Problem("the verifier failed; its log says where")
            log.error("%s failed", self.path, extra={"fields": described(error)})
        finally:
            self._gate.held_bytes -= call.held
        plain = answer if isinstance(answer, Plain) else encoded(answer)
        own = (b"content-type", plain.media_type), (b"content-length", b"%d" % len(plain.content))
        await send({"type": "http.response.start", "status": status, "headers": [*headers, *own]})
        await send({"type": "http.response.body", "body": plain.content})
        self._account(call, status, time.perf_counter() - started)

    def _account(self, call: Call, status: int, seconds: float) -> None:
        self._gate.metrics.requests(self.path, status).inc()
        self._gate.metrics.seconds(self.path).observe(seconds)
        level = logging.DEBUG if status == 200 else logging.INFO
        if log.isEnabledFor(level):
            name = None if not call.caller or is_anonymous(call.caller) else call.caller.name
            fields = {"route": self.path, "status": status, "caller": name, "bytes": call.size}
            fields["ms"] = round(1000 * seconds, 2)
            log.log(level, "%s %d", self.path, status, extra={"fields": fields})

    async def _answer(self, call: Call, receive: Receive) -> object:
        headers: Headers = dict(call.scope["headers"])
        call.caller = caller = await self._gate.access.caller(call.scope, headers)
        call.is_expert = caller.role == "expert"
        if self._needs == "name" and is_anonymous(caller):
            raise Refusal(401, "this route needs an access token")
        if self._needs == "expert":
            call.require_expert("this route")
        if self._decoder is None:
            return await self.handler(call)
        # No page can send this type to another site without that site's consent.
        if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != _JSON:
            raise Refusal(415, "send JSON, with the header Content-Type: application/json")
        call.charge(1)
        body = await self._body(call, headers, receive)
        call.charge(call.size // BYTES_A_VERDICT)
        return await self.handler(call, self._parsed(body))

    def _parsed(self, body: bytes) -> Any:
        try:
            text, most = _core.decode(body), max(self._gate.limits.pool, self._gate.limits.batch)
            if _has_more_parts(text, most + 2 * len(self.body_type.__struct_fields__)):
                raise Refusal(413, f"the request is over the limit of {most:,} documents")
            return self._decoder.decode(text)
        except msgspec.DecodeError as error:
            fields = self.body_type.__struct_fields__
            raise Refusal(422, _without_input(error, fields)) from None
        except Error as error:
            raise Refusal(422, f"the body is {error}") from None

    async def _body(self, call: Call, headers: Headers, receive: Receive) -> bytes:
        limits, parts = self._gate.limits, list[bytes]()
        stated = headers.get(b"content-length", b"")[:18]
        most_known = int(stated) if stated.isdigit() else 0
        deadline = time.monotonic() + limits.read_seconds
        while max(most_known, call.size) <= limits.body_bytes:
            call.hold(call.size)
            # Waiting for the first part holds no memory, and a timer would slow every request.
            message = await (_by(deadline, receive) if parts else receive())
            if message["type"] == "http.disconnect":
                raise Refusal(400, "the body was cut short")
            parts.append(message.get("body", b""))
            call.size += len(parts[-1])
            if not message.get("more_body") and call.size <= limits.body_bytes:
                call.hold(call.size)
                return b"".join(parts)
        raise Refusal(413, f"the body is over the limit of {limits.body_bytes:,} bytes")


async def _by(deadline: float, receive: Receive) -> Any:
    try:
        return await asyncio.wait_for(receive(), deadline - time.monotonic())
    except asyncio.TimeoutError:
        raise Refusal(408, "the body took too long to arrive") from None
