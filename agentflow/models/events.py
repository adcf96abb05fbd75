"""The event of a model call, which can't stand with the others as it holds a request."""

from agentflow.events import WorkflowEvent
from agentflow.models.model import ChatReply, ChatRequest
from agentflow.support.lazy_dataclasses import frozen


@frozen
class ModelCallEvent(WorkflowEvent):
    """A model was sent `request`, as middleware left it, and took `seconds` for `reply`."""

    executor_id: str
    author_name: str
    request: ChatRequest
    reply: ChatReply
    seconds: float
