"""A node that hands its messages to the run's caller."""

from typing import Any

from agentflow.graph.executor import Executor
from agentflow.graph.handlers import Handler, HandlerTable
from agentflow.support.shapes import NOTHING, Shape


class RequestPort(Executor):
    """A node that asks about each `request_type` it gets, and sends the answer along its edges."""

    def __init__(self, id: str, request_type: Any, response_type: Any) -> None:
        super().__init__(id)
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

    def _handler_table(self) -> HandlerTable:
        return self._table
