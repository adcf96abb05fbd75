"""All that a program can be written against, as plain data. This runs on every release."""

import ast
import dataclasses
import enum
import importlib
import inspect
import json
import re

import typer.main

from agentflow.cli.commands import app

MODULES = [
    *("agentflow", "agentflow.console", "agentflow.stores", "agentflow.testing"),
    *("agentflow.evals", "agentflow.server", "agentflow.temporal", "orchestrations", "providers"),
    *("orchestrations.recipes.translate", "orchestrations.recipes.triage"),
]
PACKAGES = ("agentflow", "orchestrations", "providers")


def names():
    """Each exported name and public member, with what it takes."""
    modules = map(importlib.import_module, MODULES)
    exported = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    found = {}
    for path, value in exported.items():
        found[path] = describe(value)
        if inspect.isclass(value):
            bases = [base for base in value.__mro__[1:] if base in exported.values()]
            found[path]["bases"] = sorted(base.__name__ for base in bases)
            found[path]["abstract"] = sorted(getattr(value, "__abstractmethods__", ()))
            for name in _members(value):
                found[f"{path}.{name}"] = describe(inspect.getattr_static(value, name, None))
    return found


def describe(value):
    value = getattr(value, "__func__", value)
    if not (inspect.isfunction(value) or inspect.isclass(value)) or isinstance(
        value, enum.EnumType
    ):
        return {"value": value.value} if isinstance(value, enum.Enum) else {}
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # an error with no constructor of its own
        return {}
    return {
        "is_async": inspect.iscoroutinefunction(value),
        "parameters": [[p.name, p.kind.name, _default(p.default)] for p in parameters],
    }


def commands(group=None, path="agentflow"):
    """Each command's arguments and flags, with whether they are required."""
    group = group or typer.main.get_command(app)
    found = {}
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            found |= commands(command, f"{path} {name}")
            continue
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        options = [p for p in command.params if p not in arguments]
        found[f"{path} {name}"] = {
            **{f"argument {n}": each.required for n, each in enumerate(arguments)},
            **{flag: each.required for each in options for flag in each.opts},
        }
    return found


async def routes(http):
    """Each route's parameters and body fields, with whether they are required."""
    document = (await http.get("/openapi.json")).json()
    found = {}
    for path, methods in document["paths"].items():
        for method, route in methods.items():
            given = [each for each in route.get("parameters", ()) if each["in"] != "path"]
            fields = {each["name"].lower(): each.get("required", False) for each in given}
            if body := route.get("requestBody"):
                name = body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
                schema = document["components"]["schemas"][name]
                required = schema.get("required", ())
                fields |= {field: field in required for field in schema.get("properties", ())}
            found[f"{method.upper()} {re.sub('{.*?}', '{}', path)}"] = fields
    return found


async def reply_fields(http):
    """The fields that the routes answer with, as paths, for a run that waits and then ends."""
    found = set()

    async def call(route, path, body=None):
        response = await http.request(route.split()[0], path, json=body)
        reply = response.json() if response.content else None
        found.update(f"{route} {response.status_code} {field}" for field in _paths(reply))
        return reply

    async def follow():
        lines = (await http.get("/runs/r/events")).text.splitlines()
        for event in (json.loads(line[6:]) for line in lines if line.startswith("data: ")):
            found.update(f"{event['type']} {field}" for field in _paths(event))

    await call("POST /runs", "/runs", {"workflow": "handoff", "input": "One.", "id": "r"})
    await follow()
    [request] = (await call("GET /runs/{}", "/runs/r"))["requests"]
    answer = {"request_id": request["id"], "value": True}
    await call("POST /runs/{}/responses", "/runs/r/responses", answer)
    await follow()
    await call("GET /runs/{}/checkpoints/{}", "/runs/r/checkpoints/0")
    await call("POST /runs/{}/fork", "/runs/r/fork", {"checkpoint": 0})
    for path in ("/runs", "/workflows", "/v1/models", "/runs/none"):
        await call(f"GET {path}", path)
    chat = {"model": "handoff", "messages": [{"role": "user", "content": "One."}]}
    await call("POST /v1/chat/completions", "/v1/chat/completions", chat)
    return sorted(found)


def imports(root):
    """What the manual, the examples and the notebooks under `root` import of ours."""
    pages = [root / "README.md", *root.glob("docs/*.md")]
    programs = [
        code for p in pages for code in re.findall(r"```python\n(.*?)```", p.read_text(), re.S)
    ]
    programs += [path.read_text() for path in root.glob("examples/*.py")]
    cells = [
        c for path in root.glob("notebooks/*.ipynb") for c in json.loads(path.read_text())["cells"]
    ]
    programs += ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    statements = (node for program in programs for node in ast.walk(ast.parse(program)))
    return sorted(
        {
            f"{node.module}:{alias.name}"
            for node in statements
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] in PACKAGES
            for alias in node.names
        }
    )


def _members(cls):
    """With the attributes that its methods set."""
    found = set()
    for owner in (each for each in cls.__mro__ if each.__module__.partition(".")[0] in PACKAGES):
        found |= {*vars(owner), *inspect.get_annotations(owner), *getattr(owner, "__members__", ())}
        found |= set(re.findall(r"self\.(\w+)(?=[\w., ]* = |: )", inspect.getsource(owner)))
    is_model = hasattr(cls, "model_fields") and not dataclasses.is_dataclass(cls)
    return sorted(n for n in found if not n.startswith(("_", "test_", *["model_"] * is_model)))


def _default(value):
    if value is inspect.Parameter.empty:
        return "required"
    return repr(value) if isinstance(value, bool | int | float | None) else "optional"


def _paths(value, path=""):
    """Into the fields that we name, and not into users' own values."""
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in ("data", "message", "outputs", "state", "response_schema", "arguments"):
                yield from _paths(item, f"{path}.{key}")
