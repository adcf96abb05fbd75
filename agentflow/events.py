"""What a run tells its caller. Events are frozen, and made for `match`."""

from typing import Any, Literal, TypeAlias

from agentflow.errors import RunError
from agentflow.messages.contents import ToolCall, ToolResult
from agentflow.messages.requests import ExternalRequest
from agentflow.messages.response import AgentResponse, AgentResponseUpdate
from agentflow.status import Checkpoint
from agentflow.support.lazy_dataclasses import frozen


class WorkflowEvent:
    """The base of every event. Subclass it for your own, and emit them with `ctx.add_event`."""

    __slots__ = ()


@frozen
class WorkflowStartedEvent(WorkflowEvent):
    """The first event of a run."""


@frozen
class WorkflowOutputEvent(WorkflowEvent):
    """An output, announced at the end of its step. Intermediate ones stay out of `run.outputs`."""

    executor_id: str
    data: Any
    intermediate: bool = False


@frozen
class WorkflowWarningEvent(WorkflowEvent):
    """Something was dropped or went wrong, and the run goes on. It is logged too."""

    message: str


@frozen
class WorkflowErrorEvent(WorkflowEvent):
    """The run failed. `error` is raised after this event."""

    error: RunError


@frozen
class SubworkflowWarningEvent(WorkflowWarningEvent):
    """A warning from inside the child at the path `subworkflow_id`."""

    subworkflow_id: str


@frozen
class SubworkflowErrorEvent(WorkflowErrorEvent):
    """The run failed inside the child at the path `subworkflow_id`."""

    subworkflow_id: str


@frozen
class RequestInfoEvent(WorkflowEvent):
    """The run asks something. It can be answered from now on."""

    request: ExternalRequest


@frozen
class RequestAnsweredEvent(WorkflowEvent):
    """The run has taken `response` as the answer to `request`."""

    request: ExternalRequest
    response: Any


@frozen
class RequestLapsedEvent(WorkflowEvent):
    """Nobody answered `request` before it expired."""

    request: ExternalRequest

    def __str__(self) -> str:
        return f"Request {self.request.id} of {self.request.port_id} lapsed with no answer"


@frozen
class ExecutorEvent(WorkflowEvent):
    """The base of the events about one handler call."""

    executor_id: str


@frozen
class ExecutorInvokedEvent(ExecutorEvent):
    """A handler is about to get the message `data`."""

    data: Any


@frozen
class ExecutorCompletedEvent(ExecutorEvent):
    """A handler returned `data`."""

    data: Any


@frozen
class ExecutorFailedEvent(ExecutorEvent):
    """A handler, hook or edge condition of the node raised `error`, with no retry left."""

    error: BaseException


@frozen
class MapProgressEvent(ExecutorEvent):
    """A map has begun, or one of its `total` items has ended. The counts hold across resumes."""

    done: int
    failed: int
    total: int


@frozen
class SuperStepEvent(WorkflowEvent):
    """The base of the events about a step. Steps count from 0."""

    step: int


@frozen
class SuperStepStartedEvent(SuperStepEvent):
    """Every node that has mail is about to run."""


@frozen
class SuperStepCompletedEvent(SuperStepEvent):
    """The step's effects are committed. `checkpoint` is None in a run with no store."""

    checkpoint: Checkpoint | None = None


@frozen
class AgentResponseEvent(WorkflowEvent):
    """An agent finished a turn inside the node `executor_id`."""

    executor_id: str
    response: AgentResponse


@frozen
class AgentResponseUpdateEvent(WorkflowEvent):
    """An agent wrote some text. Only streams carry these."""

    executor_id: str
    update: AgentResponseUpdate


@frozen
class ReasoningUpdateEvent(WorkflowEvent):
    """An agent's model thought aloud. Only streams carry these."""

    executor_id: str
    update: AgentResponseUpdate


TokenEvent: TypeAlias = AgentResponseUpdateEvent | ReasoningUpdateEvent
TOKEN_EVENTS = (AgentResponseUpdateEvent, ReasoningUpdateEvent)


@frozen
class AgentResponseDiscardedEvent(WorkflowEvent):
    """The updates of `message_id` are void: its call failed, or it was rejected or replaced."""

    executor_id: str
    message_id: str


@frozen
class ContextTrimmedEvent(WorkflowEvent):
    """A request was cut from `tokens_before` to `tokens_after`, to fit an agent's window."""

    executor_id: str
    author_name: str
    messages_left_out: int
    tokens_before: int
    tokens_after: int


@frozen
class ToolCallEvent(WorkflowEvent):
    """An agent is about to run a tool, as part of the response `response_id`."""

    executor_id: str
    call: ToolCall
    author_name: str
    response_id: str


@frozen
class ToolResultEvent(WorkflowEvent):
    """A call has its result, which may say that it failed, was invalid or was refused."""

    executor_id: str
    call: ToolCall
    result: ToolResult
    author_name: str


@frozen
class GuardrailEvent(WorkflowEvent):
    """A guardrail refused the "input" or the "output" of an agent, for `reason`."""

    executor_id: str
    author_name: str
    stage: Literal["input", "output"]
    reason: str

    def __str__(self) -> str:
        return f"A guardrail refused the {self.stage} of {self.author_name}: {self.reason}"
