"""Refusing a wrong argument at the call that was given it, by the function's own annotations."""

import inspect
from collections.abc import Callable
from functools import cache, partial, wraps
from itertools import chain, repeat
from numbers import Real
from typing import Any, TypeVar, Unpack, cast, get_args, get_origin

from typing_extensions import get_type_hints

from agentflow.errors import AgentflowError
from agentflow.support.shapes import Shape, type_name

Function = TypeVar("Function", bound=Callable[..., Any])


def checked(error: type[AgentflowError], *unchecked: str) -> Callable[[Function], Function]:
    """A decorator for a function or a dataclass. The `unchecked` get a better message inside."""

    def decorate(function: Any) -> Any:
        if isinstance(function, type):
            cls: Any = function
            cls.__init__ = decorate(cls.__init__)
            return cls
        checker = cache(partial(_Checker, function, error, unchecked))  # at the first call

        @wraps(function)
        def call(*args: object, **kwargs: object) -> Any:
            checker().check(args, kwargs)
            return function(*args, **kwargs)

        @wraps(function)
        async def call_async(*args: object, **kwargs: object) -> Any:
            return await call(*args, **kwargs)

        return call_async if inspect.iscoroutinefunction(function) else call

    return decorate


class _Checker:
    """One function's parameters, with the shapes of those that have a narrow one."""

    def __init__(
        self, function: Callable[..., Any], error: type[AgentflowError], unchecked: tuple[str, ...]
    ) -> None:
        self._error = error
        self._owner = function.__qualname__.removesuffix(".__init__")
        parameters = inspect.signature(function).parameters.values()
        self._positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "")
        self._may_be_none = {p.name for p in parameters if not p.default}
        hints = get_type_hints(inspect.unwrap(function))
        for hint in [hint for hint in hints.values() if cast(object, get_origin(hint)) is Unpack]:
            options = get_type_hints(get_args(hint)[0])
            hints, self._may_be_none = hints | options, self._may_be_none | {*options}
        # Whatever is true or false will do for a flag.
        narrow = (name for name in hints if name not in unchecked and hints[name] is not bool)
        self._shapes = {name: Shape.of(hints[name]) for name in narrow}

    def check(self, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        for name, value in (
            *zip(chain(self._positional, repeat(self._rest)), args, strict=False),
            *kwargs.items(),
        ):
            shape = self._shapes.get(name)
            if (
                shape is None
                or shape.accepts(value)
                or (value is None and name in self._may_be_none)
            ):
                continue
            if not _is_number_for(shape, value):
                raise self._error(f"{self._owner} takes {shape} as {name}, not {type_name(value)}.")


def _is_number_for(shape: Shape, value: object) -> bool:
    """Such as NumPy's, or 1e6 or infinity for a limit."""
    if not isinstance(value, Real):
        return False
    return shape.names(float) or (shape.names(int) and not abs(float(value)) % 1 > 0)
