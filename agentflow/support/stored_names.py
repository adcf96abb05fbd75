"""The names by which classes are known in stored runs."""

from collections.abc import Callable
from typing import TypeVar

from agentflow.errors import WorkflowBuildError

Class = TypeVar("Class", bound=type)


def stored_as(name: str) -> Callable[[Class], Class]:
    """A decorator that fixes a class's name in stored runs, so that Python's name can change."""
    if not (isinstance(name, str) and name.isidentifier()):
        raise WorkflowBuildError(f'stored_as takes a name, such as "Order", not {name!r}.')

    def mark(cls: Class) -> Class:
        type.__setattr__(cls, "__stored_name__", name)
        return cls

    return mark


def class_name(cls: type) -> str:
    """The one from `stored_as`, which subclasses don't inherit, or else Python's."""
    return str(vars(cls).get("__stored_name__", cls.__name__))


def stored_name(cls: type) -> str:
    """With no module, so that the class can move. Ours are set apart from users' namesakes."""
    return "agentflow." * cls.__module__.startswith("agentflow.") + class_name(cls)
