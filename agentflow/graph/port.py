"""A node that hands its messages to the run's caller."""

from datetime import datetime
from typing import Any

from agentflow.errors import WorkflowBuildError
from agentflow.graph.executor import Executor
from agentflow.graph.handlers import Handler, HandlerTable
from agentflow.messages.requests import Lapsed, PortAnswer
from agentflow.support.clock import When, deadline
from agentflow.support.copies import copy_message
from agentflow.support.shapes import NOTHING, Shape
from agentflow.support.writes import ABSENT


class RequestPort(Executor):
    """A node that asks about each `request_type` it gets, and sends the answer along its edges.

    With no answer by `timeout`, it sends `default`, or if there is none, fails with `TimeoutError`.
    """

    def __init__(
        self,
        id: str,
        request_type: Any,
        response_type: Any,
        *,
        timeout: When | None = None,
        default: Any = ABSENT,
    ) -> None:
        super().__init__(id)
        if not (default is ABSENT or Shape.of(response_type).accepts(default)):
            raise WorkflowBuildError(
                f"The default of {id!r} is an answer, so it must be {Shape.of(response_type)}."
            )
        self._timeout, self._default = timeout, default
        self._deadline()
        self.request_type = request_type
        self.response_type = response_type
        # Only for its types: the runtime serves a port itself.
        declaration = Handler(
            attribute="",
            annotation=request_type,
            takes=Shape.of(request_type),
            sends=NOTHING,
            yields=NOTHING,
            returns=Shape.of(response_type),
            wants_context=False,
            is_async=True,
            hints=(request_type, response_type),
        )
        self._table = HandlerTable(id, [declaration])

    def _deadline(self) -> datetime | None:
        timeout = self._timeout
        return None if timeout is None else deadline(timeout, "timeout", WorkflowBuildError)

    def _settled(self, answer: PortAnswer) -> PortAnswer:
        if type(answer.value) is not Lapsed:
            return answer
        if self._default is ABSENT:
            raise TimeoutError("Nobody answered in time. Give the port a default.")
        return PortAnswer(copy_message(self._default))

    def _handler_table(self) -> HandlerTable:
        return self._table
