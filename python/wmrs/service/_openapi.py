"""Describes the operations to FastAPI, from their hints."""

from collections.abc import Sequence
from typing import Any, get_args, get_origin, get_type_hints

import msgspec
from fastapi import FastAPI
from fastapi.routing import APIRoute

from wmrs import Error
from wmrs.service._calls import Operation, Plain
from wmrs.service._messages import Problem

_ALWAYS = {
    401: "An access token is needed",
    403: "Not allowed for this caller",
    404: "No such key or entry",
    429: "The quota is used up",
    503: "Busy",
}
_WITH_A_BODY = {
    400: "The body was cut short",
    408: "The body took too long",
    413: "Over a limit of size",
    415: "Not JSON",
    422: "Not a valid request",
}
_NUMBER = {"name": "number", "in": "path", "required": True, "schema": {"type": "integer"}}


def _answer_type(operation: Operation) -> Any:
    """Of a union, the first member is the documented one."""
    hint = get_type_hints(operation.handler)["return"]
    return hint if get_origin(hint) in (None, dict) else get_args(hint)[0]


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _not_mounted() -> None:
    """`include_router` copies a route's function, and leaves behind the app that serves it."""
    raise Error("add the verifier to your app with `mount`, and not with `include_router`")


def add_operations(app: FastAPI, operations: Sequence[Operation]) -> None:
    types = [Problem, *map(_answer_type, operations), *(it.body_type for it in operations)]
    types = [it for it in types if it not in (None, Plain)]
    schemas, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schema_of = dict(zip(types, schemas, strict=True))

    for operation in operations:
        body, answer = operation.body_type, _answer_type(operation)
        problems = _ALWAYS | (_WITH_A_BODY if body else {})
        responses = {
            str(status): {"description": meaning, **_json(schema_of[Problem])}
            for status, meaning in problems.items()
        }
        extra: dict[str, Any] = {"responses": responses, "security": [{"token": []}, {}]}
        if answer is not Plain:
            responses["200"] = _json(schema_of[answer])
        if body:
            extra["requestBody"] = {"required": True, **_json(schema_of[body])}
        if "{number}" in operation.path:
            extra["parameters"] = [_NUMBER]
        route = APIRoute(
            operation.path,
            _not_mounted,
            methods=["POST" if body else "GET"],
            operation_id=operation.handler.__name__,
            summary=operation.handler.__doc__,
            include_in_schema=answer is not Plain,
            openapi_extra=extra,
        )
        route.app = operation
        app.router.routes.append(route)

    describe = app.openapi
    token = {"token": {"type": "http", "scheme": "bearer"}}
    shared = {"components": {"schemas": components, "securitySchemes": token}}
    app.openapi = lambda: describe() | shared  # type: ignore[method-assign]
