"""What each release offered is still offered. Adding to it passes, and narrowing it fails."""

import pkgutil
from pathlib import Path

import pytest

from agentflow.stores import MemoryStore
from tests.compatibility import scenarios, surface
from tests.compatibility.conftest import released

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/surface.json"))
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
BY_NAME = ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def offered(request):
    found = released("surface", request.param)
    found["names"]["agentflow.StreamingRun"].pop("parameters", None)  # no manual offered them
    return found


def broken_calls(then, now):
    """Parameters are lists of a name, a kind and a default."""
    for position, (name, kind, default) in enumerate(then):
        found = [each for each in now if each[1] == kind] if kind.startswith("VAR_") else None
        if kind in BY_POSITION:
            found = [each for each in now[position : position + 1] if each[1] in BY_POSITION]
        if kind in BY_NAME:
            found = [each for each in (now if found is None else found) if each[0] == name]
            found = [each for each in found if each[1] in BY_NAME]
        if not found:
            yield f"{name} can't be passed as before"
        elif default not in ("required", found[0][2]):
            yield f"{name} has lost its default"
    known = [name for name, _, _ in then]
    for position, (name, kind, default) in enumerate(now):
        is_renamed = position < len(then) and then[position][1] == "POSITIONAL_ONLY"
        if default == "required" and not (name in known or is_renamed or kind.startswith("VAR_")):
            yield f"{name} is newly required"


def narrowed_names(then, now):
    for path, old in then.items():
        if (new := now.get(path)) is None:
            yield f"{path} is gone"
            continue
        problems = (
            [*broken_calls(old["parameters"], new.get("parameters", []))]
            if "parameters" in old
            else []
        )
        problems += [
            f"{key} changed"
            for key in ("is_async", "value")
            if key in old and old[key] != new.get(key)
        ]
        problems += [
            f"it is no {base}" for base in {*old.get("bases", ())} - {*new.get("bases", ())}
        ]
        abstract = {*new.get("abstract", ())} - {*old.get("abstract", ())}
        problems += [f"a subclass now needs {name}" for name in abstract]
        yield from (f"{path}: {problem}" for problem in problems)


def narrowed_inputs(then, now):
    """Both map a command or route to its inputs, and those to whether they are required."""
    for name, inputs in then.items():
        if name not in now:
            yield f"{name} is gone"
            continue
        yield from (f"{name} lacks {each}" for each in inputs.keys() - now[name].keys())
        required = (each for each, is_required in now[name].items() if is_required)
        yield from (f"{name} needs {each}" for each in required if not inputs.get(each))


def test_names_and_signatures(offered):
    assert not [*narrowed_names(offered["names"], surface.names())]


def test_commands_and_flags(offered):
    assert not [*narrowed_inputs(offered["commands"], surface.commands())]


async def test_routes_and_their_fields(offered):
    async with scenarios.served(MemoryStore()) as http:
        assert not [*narrowed_inputs(offered["routes"], await surface.routes(http))]
        assert not {*offered["replies"]} - {*await surface.reply_fields(http)}


def test_what_the_manual_examples_and_notebooks_imported(offered):
    assert all(pkgutil.resolve_name(path) is not None for path in offered["imports"])


@pytest.mark.parametrize(
    ("later", "is_narrower"),
    [
        (lambda a, b=1, *, c=None: None, False),
        (lambda a=0, b=1, c=None, *, d=2: None, False),
        (lambda x, b=1, *, c=None: None, True),
        (lambda a, d=0, b=1, *, c=None: None, True),
        (lambda a, *, b=1, c=None: None, True),
        (lambda a, /, b=1, *, c=None: None, True),
        (lambda a, b=2, *, c=None: None, True),
        (lambda a, b=1, *, c: None, True),
        (lambda a, b=1, *, c=None, d: None, True),
        (lambda a, b=1: None, True),
    ],
)
def test_the_comparison_tells_adding_from_narrowing(later, is_narrower):
    then = {"f": surface.describe(lambda a, b=1, *, c=None: None)}
    assert any(narrowed_names(then, {"f": surface.describe(later)})) is is_narrower
