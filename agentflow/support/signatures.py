"""Reading a user's function: its annotations, and how to call it."""

import functools
import inspect
import sys
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from types import FrameType, SimpleNamespace
from typing import Any

from typing_extensions import get_type_hints

from agentflow.errors import WorkflowBuildError


class Signature:
    """A function's parameters. Annotations resolve late, so they may name later classes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.definition = _definition_of(function)
        self.name: str = getattr(self.definition, "__qualname__", repr(function))
        self._local_names = _names_around(self.name)

    @functools.cached_property
    def parameters(self) -> list[inspect.Parameter]:
        try:
            return list(inspect.signature(self._function).parameters.values())
        except ValueError:  # some builtins, such as bool, publish none
            return [inspect.Parameter("value", inspect.Parameter.POSITIONAL_ONLY)]

    @functools.cached_property
    def hints(self) -> dict[str, Any]:
        hints = self.hints_of(None)
        self._local_names = {}
        return hints

    def hints_of(self, names: Container[str] | None) -> dict[str, Any]:
        """Of these parameters alone, as the others' types may exist only for a type checker."""
        definition, global_names = self.definition, None
        if inspect.isclass(definition):
            definition = definition if is_dataclass(definition) else definition.__init__
        if not (inspect.isfunction(definition) or inspect.isclass(definition)):
            return {}
        if names is not None and inspect.isfunction(definition):
            chosen = {k: v for k, v in inspect.get_annotations(definition).items() if k in names}
            global_names = inspect.unwrap(definition).__globals__
            type_params = getattr(definition, "__type_params__", ())
            definition = SimpleNamespace(__annotations__=chosen, __type_params__=type_params)
        try:
            return get_type_hints(definition, global_names, self._local_names, include_extras=True)
        except NameError as error:
            raise WorkflowBuildError(
                f"Can't read the annotations of {self.name}: {error}. They are used at run time, "
                "so define or import the type at the module's top, outside `if TYPE_CHECKING`."
            ) from None

    @functools.cached_property
    def bound_keywords(self) -> dict[str, Any]:
        """Those that a `partial` has filled."""
        partials = (f for f in layers_of(self._function) if isinstance(f, functools.partial))
        return {name: value for each in partials for name, value in each.keywords.items()}

    @property
    def returns(self) -> Any:
        """The result's type, as far as it can be told. Others' functions needn't be readable."""
        if isinstance(self.definition, type):
            return self.definition
        with suppress(WorkflowBuildError):
            return self.hints.get("return")
        return None

    @property
    def docstring(self) -> str:
        """A callable object's is that of its `__call__`, or else of its class."""
        if self.name.endswith(".__call__") and not self.definition.__doc__:
            return inspect.cleandoc(_without_partials(self._function).__doc__ or "")
        return inspect.getdoc(self.definition) or ""

    @property
    def is_async(self) -> bool:
        return any(map(inspect.iscoroutinefunction, (self._function, self.definition)))

    @property
    def is_generator(self) -> bool:
        function = self._function
        return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)

    def takes(self, count: int) -> bool:
        """Whether the function can be called with `count` positional arguments."""
        try:
            inspect.Signature(self.parameters).bind(*range(count))
        except TypeError:
            return False
        return True


def attribute_hints(cls: type, only: Container[str] | None = None) -> list[Any]:
    """The annotations of a class's attributes, leaving out any that can't be resolved."""
    hints: list[Any] = []
    for base in cls.__mro__:
        module_names = getattr(sys.modules.get(base.__module__), "__dict__", {})
        local_names = {base.__name__: base, **_names_around(base.__qualname__)}
        for name, annotation in inspect.get_annotations(base).items():
            if only is None or name in only:
                holder = type("Holder", (), {"__annotations__": {name: annotation}})
                with suppress(NameError, TypeError, AttributeError):
                    hints += get_type_hints(holder, module_names, local_names).values()
    return hints


def layers_of(function: Any) -> Iterator[Any]:
    """A function, and each that it wraps as a partial or a decorator."""
    while function is not None:
        yield function
        is_partial = isinstance(function, functools.partial)
        function = (
            function.func if is_partial else inspect.getattr_static(function, "__wrapped__", None)
        )


def _without_partials(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def _definition_of(function: Any) -> Any:
    """The `def` behind a partial, a decorator, a bound method or a callable object."""
    *_, function = layers_of(getattr(function, "__func__", function))
    if callable(function) and not (inspect.isroutine(function) or inspect.isclass(function)):
        function = type(function).__call__
    return getattr(function, "__func__", function)


def _names_around(qualified_name: str) -> dict[str, Any]:
    """The locals of the functions that enclose a definition, which string annotations may name."""
    names: dict[str, Any] = {}
    frame: FrameType | None = sys._getframe() if "<locals>" in qualified_name else None
    while frame is not None:
        if qualified_name.startswith(f"{frame.f_code.co_qualname}.<locals>."):
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    return names
