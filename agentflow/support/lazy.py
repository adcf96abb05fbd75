"""Modules that are slow to import and that many runs never use. Each loads at its first use."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from types import ModuleType
from typing import TYPE_CHECKING, Any


class LazyModule:
    """A stand-in for a module. `importlib.util.LazyLoader` is not safe for threads in 3.11."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = getattr(_load(self._name), name)
        return value


def lazy_names(
    package: dict[str, Any], *paths: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, given its globals. A path is `MODULE[:NAME]`."""
    by_name = {path.replace(":", ".").rpartition(".")[2]: path for path in paths}

    def get(name: str) -> Any:
        if name not in by_name:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        module, _, member = by_name[name].partition(":")
        found = _load(module)
        return package.setdefault(name, getattr(found, member) if member else found)

    return get, lambda: sorted({*package, *by_name})


def _load(name: str) -> ModuleType:
    """The process's own module, also in a user's Temporal workflow, whose sandbox would copy it."""
    unsafe = getattr(sys.modules.get("temporalio.workflow"), "unsafe", None)
    with unsafe.imports_passed_through() if unsafe else nullcontext():
        return __import__(name, fromlist=["__name__"])  # the sandbox misses `import_module`


if TYPE_CHECKING:
    import decimal
    import hashlib
    import uuid

    import pydantic
    import pydantic_core
    import tenacity
else:
    decimal, hashlib, uuid = map(LazyModule, ("decimal", "hashlib", "uuid"))
    pydantic, pydantic_core, tenacity = map(LazyModule, ("pydantic", "pydantic_core", "tenacity"))

__all__ = [
    "LazyModule",
    "decimal",
    "hashlib",
    "lazy_names",
    "pydantic",
    "pydantic_core",
    "tenacity",
    "uuid",
]
