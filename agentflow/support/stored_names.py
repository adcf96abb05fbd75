"""The names by which classes are known in stored runs."""

import re
from collections.abc import Callable, Iterator
from typing import TypeVar, get_args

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
    if "[" not in cls.__name__:
        return str(vars(cls).get("__stored_name__", cls.__name__))
    # pydantic makes a class for each use of a generic model, with a name such as Box[Order].
    names = {part.__name__: class_name(part) for part in _generic_parts(cls)}
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), cls.__name__)


def _generic_parts(annotation: object) -> Iterator[type]:
    generic = getattr(annotation, "__pydantic_generic_metadata__", {})
    parts = [generic["origin"], *generic["args"]] if generic.get("origin") else get_args(annotation)
    for part in parts:
        yield from _generic_parts(part)
        if "[" not in (cls := part if isinstance(part, type) else type(part)).__name__:
            yield cls


def stored_name(cls: type) -> str:
    """With no module, so that the class can move. Ours are set apart from users' namesakes."""
    return "agentflow." * cls.__module__.startswith("agentflow.") + class_name(cls)
