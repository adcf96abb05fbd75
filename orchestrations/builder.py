"""What the five builders share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from types import UnionType
from typing import Self

from agentflow import Middleware, Workflow, WorkflowBuilder, WorkflowBuildError
from orchestrations.participants import Participant, name_of

# How the ids of the nodes begin that stand for a participant, or beside one.
_IDS = ("", "before ", "after ", "last reply for ", "reply of ")


class OrchestrationBuilder(ABC):
    def __init__(self, name: str) -> None:
        check_type("name", name, str, "text")
        self._name = name
        self._middleware: tuple[Middleware, ...] = ()
        self._intermediate: list[str] = []
        self._renames: dict[str, str | None] = {}

    def with_intermediate_output_from(self, *participants: Participant | str) -> Self:
        """Also show each of these participants' turns to the caller, as an intermediate output."""
        self._intermediate += map(name_of, participants)
        return self

    def with_middleware(self, *middleware: Middleware) -> Self:
        """Wrap the calls of every agent in the workflow, at any depth, outside their own."""
        for each in middleware:
            check_type("middleware", each, Middleware, "instances of Middleware, each an argument")
        self._middleware += middleware
        return self

    def with_renames(self, renames: Mapping[str, str | None]) -> Self:
        """Let stored runs go on under new names, as `WorkflowBuilder.with_renames` does."""
        WorkflowBuilder("start").with_renames(renames)  # which checks them
        self._renames |= renames
        return self

    def build(self) -> Workflow:
        """An ordinary workflow. It takes text or messages, and outputs a list of them each turn."""
        builder = self._wire().with_middleware(*self._middleware)
        for old, new in self._renames.items():
            builder.with_renames({f"{start}{old}": new and f"{start}{new}" for start in _IDS})
        return builder.with_intermediate_output_from(*self._intermediate).build()

    @abstractmethod
    def _wire(self) -> WorkflowBuilder: ...

    def _check_team(self, team: Sequence[Participant], *others: Participant) -> None:
        """`others` speak too, as a manager does."""
        if not team:
            raise WorkflowBuildError(f"{self._name!r} has no participants. Give it one or more.")
        for participant in team:
            if isinstance(participant, str):
                raise WorkflowBuildError(f"A participant is an agent, not a name: {participant!r}.")
        [(name, count)] = Counter(map(name_of, [*team, *others])).most_common(1)
        if count > 1:
            raise WorkflowBuildError(
                f"Two participants of {self._name!r} are named {name!r}. Agents tell speakers "
                "apart by name, so give each its own."
            )


def check_limit(name: str, value: int, least: int) -> int:
    if not isinstance(value, int) or value < least:
        raise WorkflowBuildError(f"{name} must be an int >= {least}, not {value!r}.")
    return value


def check_type(name: str, value: object, expected: type | UnionType, what: str) -> None:
    if not isinstance(value, expected):
        raise WorkflowBuildError(f"{name} takes {what}, not {value!r:.80}.")


def check_function(name: str, value: object) -> None:
    if not (value is None or callable(value)):
        raise WorkflowBuildError(f"{name} takes a function, not {value!r:.80}.")
