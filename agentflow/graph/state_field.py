"""Executor attributes whose value belongs to the run."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from agentflow.errors import ContractError, WorkflowBuildError
from agentflow.execution.scopes import NodeScope, current_call
from agentflow.support.arguments import checked
from agentflow.support.copies import are_immutable, copy_state
from agentflow.support.working_copy import WorkingCopy
from agentflow.support.writes import ABSENT

T = TypeVar("T")

_LONG_LIST = 16


class StateField:
    """The descriptor behind `state_field`. In its node's activation it gives the run's value.

    The first value lives in the instance's `__dict__`, so `__init__` can set it.
    """

    def __init__(
        self, make_default: Callable[[], Any], default_type: object, stored_as: str
    ) -> None:
        self.stored_as = self._given_name = stored_as
        self.default_type = default_type
        self._make_default = make_default
        self.name = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.stored_as = name, self._given_name or name

    def __get__(self, executor: Any, owner: type | None = None) -> Any:
        if executor is None:
            return self
        call = current_call.get()
        if call is None or call.node.executor is not executor:
            return self._get_outside(executor, in_other_node=call is not None)
        if self.stored_as not in call.fields:
            call.fields[self.stored_as] = self._copy_for(call.node)
        return call.fields[self.stored_as]

    def __set__(self, executor: Any, value: object) -> None:
        call = current_call.get()
        if call is not None and call.node.executor is executor:
            call.fields[self.stored_as] = value
        elif executor._in_graph:
            raise self._out_of_reach(executor)
        else:
            vars(executor)[self.name] = value

    def _get_outside(self, executor: Any, in_other_node: bool) -> Any:
        if not executor._in_graph:
            return vars(executor).setdefault(self.name, self._make_default())
        if in_other_node:
            raise self._out_of_reach(executor)
        return self.value_in(executor, {})

    def _copy_for(self, node: NodeScope) -> Any:
        name, committed = self.stored_as, node.committed_fields.get(self.stored_as)
        working = node.run.working_copies.pop((node.id, name), None)
        if working is None or working.committed is not committed:
            if type(committed) is list and are_immutable(committed):
                return committed.copy()
            value = self.value_in(node.executor, node.committed_fields)
            if type(committed) is not list or len(committed) < _LONG_LIST:
                return value
            working = WorkingCopy(committed, value)
        node.working_copies[name] = working
        return working.items

    def value_in(self, executor: Any, committed: Any) -> Any:
        """A copy of the one among `committed`, or else of its first."""
        value = committed.get(self.stored_as, vars(executor).get(self.name, ABSENT))
        if value is ABSENT:
            return self._make_default()
        try:
            return copy_state(value)
        except TypeError as error:
            raise ContractError(
                f"State field {self.name!r} must hold data that can be copied ({error}). Keep "
                "clients and locks in ordinary attributes."
            ) from error

    def _out_of_reach(self, executor: Any) -> ContractError:
        return ContractError(
            f"State field {self.name!r} belongs to a run, and only the handlers of "
            f"{executor.id!r} can use it. Send that node a message, or use a named scope."
        )


@overload
def state_field(default: T, *, stored_as: str = "") -> T: ...
@overload
def state_field(*, default_factory: Callable[[], T], stored_as: str = "") -> T: ...
@checked(WorkflowBuildError)
def state_field(
    default: Any = ABSENT, *, default_factory: Callable[[], Any] | None = None, stored_as: str = ""
) -> Any:
    """Declare an executor attribute of which each run has its own value.

    `stored_as` fixes its name in stored runs, so that the attribute's name can change.
    """
    if (default is ABSENT) == (default_factory is None):
        raise WorkflowBuildError("state_field takes either a default or a default_factory.")
    if default_factory is not None:
        return StateField(default_factory, default_factory, stored_as)
    return StateField(lambda: copy_state(default), type(default), stored_as)
