"""The routes as a table, and the OpenAPI document that is made from it."""

import re
from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.responses import Response

from agentflow.status import RunStatus

Json = dict[str, Any]

_TEXT = {"type": "string"}
_ERROR_FIELDS = {"type": "object", "properties": {"message": _TEXT, "type": _TEXT, "code": _TEXT}}
_ERROR = {"type": "object", "required": ["error"], "properties": {"error": _ERROR_FIELDS}}
_COUNT = {"type": "integer", "minimum": 0}
_PARAMETERS: dict[str, list[Json]] = {
    "events": [
        {"name": "Last-Event-ID", "in": "header", "schema": _COUNT},
        {"name": "follow", "in": "query", "schema": {"type": "boolean"}},
    ],
    "list_runs": [{"name": "last", "in": "query", "schema": _COUNT}],
    "delete_old": [
        {"name": "older_than", "in": "query", "required": True, "schema": _COUNT},
        {"name": "workflow", "in": "query", "schema": _TEXT},
        {"name": "status", "in": "query", "schema": {"enum": [each.value for each in RunStatus]}},
    ],
    "show": [{"name": "last_outputs", "in": "query", "schema": _COUNT}],
}


class Operation(NamedTuple):
    """One method of one route."""

    method: str
    path: str
    endpoint: Callable[..., Awaitable[Response]]
    body: type[BaseModel] | None = None
    status: int = 200
    media_types: Sequence[str] = ("application/json",)


def document(operations: Sequence[Operation], workflows: Sequence[str], root: str) -> Json:
    models = list(dict.fromkeys(each.body for each in operations if each.body))
    references, definitions = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/components/schemas/{model}"
    )
    schemas = definitions["$defs"]
    for body, field in (("NewRun", "workflow"), ("Completion", "model")):
        schemas[body]["properties"][field]["enum"] = list(workflows)
    paths: dict[str, Json] = {}
    for each in operations:
        names = re.findall(r"{(\w+)", each.path)
        parameters = [
            {"name": name, "in": "path", "required": True, "schema": _TEXT} for name in names
        ]
        described: Json = {
            "operationId": each.endpoint.__name__,
            "summary": each.endpoint.__doc__,
            "parameters": parameters + _PARAMETERS.get(each.endpoint.__name__, []),
            "responses": {
                str(each.status): {
                    "description": "Done.",
                    "content": {m: {} for m in each.media_types},
                },
                "default": {
                    "description": "An error.",
                    "content": {"application/json": {"schema": _ERROR}},
                },
            },
        }
        if each.body:
            schema = references[each.body, "validation"]
            described["requestBody"] = {"content": {"application/json": {"schema": schema}}}
        methods = paths.setdefault(each.path.replace(":path", ""), {})
        methods[each.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "agentflow", "version": version("agentflow")},
        "servers": [{"url": root or "/"}],
        "security": [{}, {"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
