"""A function as a node."""

from collections.abc import Callable, Iterable
from typing import Any, overload

from agentflow.errors import WorkflowBuildError
from agentflow.execution.retry import Retry
from agentflow.graph.executor import Executor
from agentflow.graph.handlers import HandlerTable, read_handler
from agentflow.support.signatures import Signature
from agentflow.support.stored_names import stored_as


@stored_as("FunctionExecutor")
class FunctionExecutor(Executor):
    """An executor whose one handler is `function`."""

    def __init__(self, function: Callable[..., Any], id: str | None, **policy: Any) -> None:
        self.function = function
        self._signature = Signature(function)
        self._table: HandlerTable | None = None
        super().__init__(self._signature.name.rpartition(".")[2] if id is None else id, **policy)

    def _handler_table(self) -> HandlerTable:
        if self._table is None:
            only = read_handler("function", self._signature, self._signature.parameters)
            self._table = HandlerTable(self.id, [only])
        return self._table


@overload
def executor(
    function: Callable[..., Any],
    /,
    *,
    id: str | None = None,
    retry: Retry | None = None,
    timeout: float | None = None,
    concurrency: int = 1,
    types: Iterable[Any] = (),
) -> Executor: ...
@overload
def executor(
    *,
    id: str | None = None,
    retry: Retry | None = None,
    timeout: float | None = None,
    concurrency: int = 1,
    types: Iterable[Any] = (),
) -> Callable[[Callable[..., Any]], Executor]: ...
def executor(
    function: Callable[..., Any] | None = None, /, *, id: str | None = None, **policy: Any
) -> Executor | Callable[[Callable[..., Any]], Executor]:
    """Turn a function into a node. Its id defaults to the function's name."""
    if function is None:
        return lambda decorated: FunctionExecutor(decorated, id, **policy)
    if not callable(function):
        raise WorkflowBuildError(f"executor takes a function. Did you mean id={function!r}?")
    return FunctionExecutor(function, id, **policy)
