"""Taking one call through a turn's middleware, from the outside in."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Generic, TypeVar

from agentflow.errors import ContractError
from agentflow.execution.tracing import OFF, current_tracer
from agentflow.support.lazy_dataclasses import mutable
from agentflow.support.shapes import type_name

Given = TypeVar("Given")
Result = TypeVar("Result")

# An agent that middleware calls, such as a guardrail's judge, must not meet that middleware again.
in_middleware = ContextVar("agentflow_in_middleware", default=False)


@mutable
class Chain(Generic[Given, Result]):
    """The `method` of each of `middleware`, around `innermost`."""

    middleware: Sequence[Any]
    method: str
    innermost: Callable[[Given], Awaitable[Result]]
    result_type: type[Result]
    context: object

    async def call(self, given: Given) -> Result:
        return await self._from(0, type(given), in_middleware.get(), given)

    async def _from(self, index: int, given_type: type, was_inside: bool, given: Given) -> Result:
        if not isinstance(given, given_type):
            raise ContractError(f"call_next takes a {given_type.__name__}, not {type_name(given)}.")
        if index == len(self.middleware):
            with _marking(was_inside):
                return await self.innermost(given)
        each, call_next = (
            self.middleware[index],
            partial(self._from, index + 1, given_type, was_inside),
        )
        method = getattr(each, self.method)
        is_inherited = getattr(method, "__qualname__", "") == f"Middleware.{self.method}"
        # A guardrail's span is around its check.
        tracer = OFF if is_inherited or hasattr(each, "_stage") else current_tracer()
        with _marking(True), tracer.span("middleware", f"{type(each).__name__}.{self.method}"):
            result = await method(given, call_next, self.context)
        if not isinstance(result, self.result_type):
            raise ContractError(
                f"{type(each).__name__}.{self.method} must return a {self.result_type.__name__}, "
                f"not {type_name(result)}."
            )
        return result


@contextmanager
def _marking(is_inside: bool) -> Iterator[None]:
    previous = in_middleware.set(is_inside)
    try:
        yield
    finally:
        in_middleware.reset(previous)
