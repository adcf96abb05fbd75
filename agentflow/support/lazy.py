"""Libraries that are slow to import and that many runs never use. Each loads at its first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _LazyModule:
    """A stand-in for a module. `importlib.util.LazyLoader` is not safe for threads in 3.11."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = getattr(import_module(self._name), name)
        return value


if TYPE_CHECKING:
    import pydantic
    import pydantic_core
    import tenacity
else:
    pydantic, pydantic_core, tenacity = map(_LazyModule, ("pydantic", "pydantic_core", "tenacity"))

__all__ = ["pydantic", "pydantic_core", "tenacity"]
