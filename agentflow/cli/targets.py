"""Finding the workflow that a TARGET names."""

import importlib
import importlib.util
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from agentflow.cli.output import note
from agentflow.cli.parameters import MakeClient, Parameters
from agentflow.errors import InvalidInputError
from agentflow.execution.deps import MakeDeps
from agentflow.support.shapes import type_name
from agentflow.support.signatures import Signature
from agentflow.workflow.workflow import Workflow

_BESIDE_US = ("providers", "orchestrations")
OpenWorkflow: TypeAlias = AbstractAsyncContextManager[Workflow]


def load_workflow(target: str, settings: list[str]) -> Callable[[MakeClient], OpenWorkflow]:
    """A target's function may be an async context manager, to hold MCP servers open for a run."""
    found = _find(target)
    if isinstance(found, Workflow):
        if settings:
            raise InvalidInputError(f"{target} is a built workflow, so it has nothing to --set.")
        return lambda make_client: _opened(target, found)
    if not callable(found):
        raise InvalidInputError(
            f"{target} is a {type_name(found)}, not a workflow or a function that returns one."
        )
    parameters = Parameters(target, found, settings)
    return lambda make_client: _opened(target, found(**parameters.with_clients(make_client)))


def load_deps(name: str | None) -> MakeDeps | None:
    return load_function("--deps", name, "metadata")


def load_function(option: str, name: str | None, parameter: str) -> Callable[[Any], Any] | None:
    if name is None:
        return None
    if not (":" in name and callable(found := _find(name)) and Signature(found).takes(1)):
        raise InvalidInputError(
            f"{option} takes file.py:name or module:name, of a function of ({parameter})."
        )
    return found


@asynccontextmanager
async def _opened(target: str, made: object) -> AsyncIterator[Workflow]:
    async with (
        made if isinstance(made, AbstractAsyncContextManager) else nullcontext(made) as workflow
    ):
        if not isinstance(workflow, Workflow):
            raise InvalidInputError(f"{target} returned {type_name(workflow)}, not a workflow.")
        yield workflow


def _find(target: str) -> object:
    place, _, name = target.rpartition(":")
    if not place:
        _warn_of_hidden_packages()
        recipes = entry_points(group="agentflow.recipes")
        if target not in recipes.names:
            raise InvalidInputError(
                f"There is no recipe {target!r}. Choose from {', '.join(sorted(recipes.names))}, "
                "or name your own as file.py:name or module:name."
            )
        return recipes[target].load()
    module = _import_file(Path(place)) if place.endswith(".py") else _import_module(place)
    if not hasattr(module, name):
        raise InvalidInputError(f"{place} defines no {name!r}.")
    return getattr(module, name)


def _import_module(name: str) -> ModuleType:
    _import_first_from(Path.cwd())
    return importlib.import_module(name)


@cache  # a target and its deps may be in one file
def _import_file(path: Path) -> ModuleType:
    # Under its own name where that is free, so that its neighbours import the same module.
    is_taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names
    name = f"{path.stem}_target" if is_taken or "." in path.stem else path.stem
    spec = importlib.util.spec_from_file_location(name.replace(".", "_"), path)
    if spec is None or spec.loader is None or not path.is_file():
        raise InvalidInputError(f"There is no file {str(path)!r}.")
    _import_first_from(path.resolve().parent)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_first_from(folder: Path) -> None:
    """As Python does for a script, so that a target runs here as it does on its own."""
    sys.path.insert(0, str(folder))
    _warn_of_hidden_packages()
    for own in (folder / name for name in _BESIDE_US):
        if any(own.glob("*.py")) and not (own / "__init__.py").exists():  # which Python ranks last
            note(f"warning: agentflow's own `{own.name}` package hides {own}. Rename yours.")


def _warn_of_hidden_packages() -> None:
    installed_in = Path(__file__).resolve().parents[2]
    for name in _BESIDE_US:
        spec = importlib.util.find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parent != installed_in / name:
            note(f"warning: {spec.origin} hides agentflow's own `{name}` package. Rename yours.")
