"""Puts the service together."""

import os
from collections.abc import Iterable
from dataclasses import asdict
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import prometheus_client
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse

from wmrs import __version__
from wmrs._files import PathLike
from wmrs.service._access import Access, Authenticate
from wmrs.service._calls import Call, Gate, Operation, Plain
from wmrs.service._detection import Detection
from wmrs.service._keyring import Keyring, KeySource, watched_keyring
from wmrs.service._limits import Limits
from wmrs.service._messages import Info, KeyInfo
from wmrs.service._openapi import add_operations
from wmrs.service._telemetry import Metrics
from wmrs.service._watched import Watched
from wmrs.signed import Signer

if TYPE_CHECKING:
    from wmrs.zero.registry import Registry

_PAGE = {"/": "index.html", "/page.js": "page.js", "/page.css": "page.css"}
_MEDIA_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}
_SHOWN_LIMITS = ("body_bytes", "batch", "pool", "explained", "work_characters")


def create_app(
    keys: KeySource | Iterable[KeySource],
    *,
    tokens: PathLike | None = None,
    authenticate: Authenticate | None = None,
    public: bool = False,
    local: bool = False,
    signing_key: PathLike | None = None,
    registry: "Registry | PathLike | None" = None,
    fpr: float | None = None,
    limits: Limits | None = None,
    threads: int | None = None,
    trusted_origins: Iterable[str] = (),
) -> FastAPI:
    """The verifier as an ASGI app, to run or to mount.

    With no `tokens` or `authenticate`, whoever reaches it is an ordinary caller.

    Args:
        keys: Keys, key files, or folders of them. Files are reloaded when they change.
        tokens: A file from `wmrs token add`, which is reloaded too.
        authenticate: Gives a request's `Caller` by your own login, or None. It may be async.
        public: Also lets in callers whom those two do not know, as ordinary ones.
        local: Serves only this machine, whose user is an expert.
        signing_key: The PEM file of the key that signs results. A missing one is made.
        registry: Adds the routes of the zero-watermark.
        fpr: The false-positive rate to allow; by default each key's own.
        threads: The threads for detection; all cores by default.
        trusted_origins: Other sites whose pages may call, if your app's CORS rules let them.
    """
    limits = limits or Limits()
    gate = Gate(Access(tokens, authenticate, public, local, trusted_origins), limits, Metrics())
    keyring = watched_keyring(keys, fpr, threads)
    signer = None if signing_key is None else Signer(signing_key)
    detection = Detection(keyring, signer, limits, threads)
    operations = [
        Operation(gate, "/v1/detect", detection.detect),
        Operation(gate, "/v1/detect/batch", detection.batch),
        Operation(gate, "/v1/detect/pool", detection.pool),
        Operation(gate, "/v1/mark", detection.mark, "expert"),
        *_status_operations(gate, keyring, signer, registry is not None),
    ]
    lanes = [detection.lanes]
    if registry is not None:
        from wmrs.service._works import Works
        from wmrs.zero.registry import Registry

        is_path = isinstance(registry, str | os.PathLike)
        works = Works(Registry(registry) if is_path else registry, limits)  # type: ignore[arg-type]
        lanes.append(works.lanes)
        operations += [
            Operation(gate, "/v1/compare", works.compare),
            Operation(gate, "/v1/registry/check", works.check),
            Operation(gate, "/v1/registry/works", works.register, "name"),
            Operation(gate, "/v1/registry/receipts/{number}", works.receipt, "expert"),
            Operation(gate, "/v1/registry/head", works.head),
        ]
    watched: list[Watched[Any]] = [keyring, *filter(None, [gate.access.tokens])]
    gate.metrics.keys.set_function(lambda: len(keyring.value.detectors))
    gate.metrics.stale.set_function(lambda: any(it.is_stale for it in watched))
    gate.metrics.busy.set_function(lambda: sum(it.busy() for it in lanes))

    # FastAPI's pages of documentation load scripts from another site.
    app = FastAPI(title="wmrs verifier", version=__version__, docs_url=None, redoc_url=None)
    app.state.metrics, app.state.is_stopping = gate.metrics.registry, False
    add_operations(app, operations)
    _add_probes(app, watched)
    for path, name in _PAGE.items():
        _add_file(app, path, name)
    return app


def _status_operations(
    gate: Gate, keyring: Watched[Keyring], signer: Signer | None, has_registry: bool
) -> list[Operation]:
    async def info(call: Call) -> Info:
        """List the keys and limits, and the caller's role"""
        detectors = (await keyring.current()).detectors
        return Info(
            version=__version__,
            role="expert" if call.is_expert else "ordinary",
            quota=gate.quotas.of(call.caller) if call.caller else None,
            keys=[KeyInfo(id, it.key.scheme) for id, it in detectors.items()],
            limits={name: asdict(gate.limits)[name] for name in _SHOWN_LIMITS},
            public_key=signer.public_pem if signer else None,
            has_registry=has_registry,
        )

    async def metrics(_: Call) -> Plain:
        await keyring.current()
        content = prometheus_client.generate_latest(gate.metrics.registry)
        return Plain(content, b"text/plain; version=0.0.4; charset=utf-8")

    return [Operation(gate, "/v1/info", info), Operation(gate, "/metrics", metrics, "expert")]


def _add_probes(app: FastAPI, watched: list[Watched[Any]]) -> None:
    @app.get("/healthz", summary="Tell that the process answers")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    stopping: Any = {503: {"description": "Shutting down"}}

    @app.get("/readyz", summary="Tell whether to send requests here", responses=stopping)
    async def readiness() -> JSONResponse:
        if app.state.is_stopping:
            return JSONResponse({"status": "stopping"}, 503)
        for each in watched:
            await each.current()
        return JSONResponse({"status": "ready", "stale": any(it.is_stale for it in watched)})


def _add_file(app: FastAPI, path: str, name: str) -> None:
    content = (files("wmrs.service") / "page" / name).read_bytes()

    @app.get(path, include_in_schema=False)
    async def file() -> Response:
        return Response(content, 200, _PAGE_HEADERS, _MEDIA_TYPES[name.rpartition(".")[2]])
