"""Typed multi-agent LLM workflows.

The public names are those here, and in `agentflow.console`, `.evals`, `.server`, `.stores`,
`.temporal` and `.testing`. Every other module is private.
"""

from typing import TYPE_CHECKING

from agentflow.codec.session import AgentSession
from agentflow.errors import (
    AgentflowError,
    AuthenticationError,
    ConfigurationError,
    ContentFilterError,
    ContextOverflowError,
    ContractError,
    EngineError,
    ExecutorError,
    GuardrailError,
    InvalidInputError,
    InvalidOutputError,
    LimitExceededError,
    ModelError,
    ModelNotFoundError,
    ModelUnavailableError,
    QuotaExceededError,
    RunBusyError,
    RunError,
    RunNotFoundError,
    RunStateError,
    SerializationError,
    StoreError,
    WorkflowBuildError,
)
from agentflow.events import (
    AgentResponseDiscardedEvent,
    AgentResponseEvent,
    AgentResponseUpdateEvent,
    ContextTrimmedEvent,
    ExecutorCompletedEvent,
    ExecutorEvent,
    ExecutorFailedEvent,
    ExecutorInvokedEvent,
    GuardrailEvent,
    MapProgressEvent,
    ReasoningUpdateEvent,
    RequestAnsweredEvent,
    RequestInfoEvent,
    RequestLapsedEvent,
    SubworkflowErrorEvent,
    SubworkflowWarningEvent,
    SuperStepCompletedEvent,
    SuperStepEvent,
    SuperStepStartedEvent,
    ToolCallEvent,
    ToolResultEvent,
    WorkflowErrorEvent,
    WorkflowEvent,
    WorkflowOutputEvent,
    WorkflowStartedEvent,
    WorkflowWarningEvent,
)
from agentflow.execution.context import WorkflowContext
from agentflow.execution.retry import Retry
from agentflow.graph.chat_executor import ChatProtocolExecutor
from agentflow.graph.edges import Case
from agentflow.graph.executor import Executor
from agentflow.graph.function_executor import executor
from agentflow.graph.handlers import handler
from agentflow.graph.port import RequestPort
from agentflow.graph.state_field import state_field
from agentflow.limits import Limits
from agentflow.messages.contents import (
    CitationContent,
    Content,
    FileContent,
    ImageContent,
    ProviderContent,
    ReasoningContent,
    TextContent,
    ToolCall,
    ToolResult,
)
from agentflow.messages.document import Document
from agentflow.messages.message import ChatMessage
from agentflow.messages.requests import Approve, ExternalRequest, Refuse, ToolApprovalRequest
from agentflow.messages.response import AgentResponse, AgentResponseUpdate, Usage
from agentflow.messages.turn import ResetTranscript, TurnToken
from agentflow.runtime.run import Run, StreamingRun
from agentflow.status import Checkpoint, RunStatus, RunSummary
from agentflow.support.lazy import lazy_names
from agentflow.support.stored_names import stored_as
from agentflow.workflow.builder import WorkflowBuilder
from agentflow.workflow.workflow import Workflow

if TYPE_CHECKING:
    from agentflow.agents.agent import AIAgent
    from agentflow.agents.chat_agent import ChatAgent
    from agentflow.agents.context import AgentContext
    from agentflow.agents.function_agent import FunctionAgent
    from agentflow.agents.guardrails import InputGuardrail, OutputGuardrail
    from agentflow.agents.middleware import Middleware
    from agentflow.agents.turn import AgentTurn
    from agentflow.clients.client import ChatClient
    from agentflow.clients.discovery import load_client
    from agentflow.clients.fallback import FallbackClient
    from agentflow.models.embedder import Embedder
    from agentflow.models.events import ModelCallEvent
    from agentflow.models.model import ChatReply, ChatRequest
    from agentflow.models.settings import ModelSettings
    from agentflow.tools.context import ToolContext
    from agentflow.tools.tool import Tool, tool
else:  # a graph with no agent or store starts sooner without these
    __getattr__, __dir__ = lazy_names(
        globals(),
        "agentflow.agents.agent:AIAgent",
        "agentflow.agents.chat_agent:ChatAgent",
        "agentflow.agents.context:AgentContext",
        "agentflow.agents.function_agent:FunctionAgent",
        "agentflow.agents.guardrails:InputGuardrail",
        "agentflow.agents.guardrails:OutputGuardrail",
        "agentflow.agents.middleware:Middleware",
        "agentflow.agents.turn:AgentTurn",
        "agentflow.clients.client:ChatClient",
        "agentflow.clients.discovery:load_client",
        "agentflow.clients.fallback:FallbackClient",
        "agentflow.models.embedder:Embedder",
        "agentflow.models.events:ModelCallEvent",
        "agentflow.models.model:ChatReply",
        "agentflow.models.model:ChatRequest",
        "agentflow.models.settings:ModelSettings",
        "agentflow.tools.context:ToolContext",
        "agentflow.tools.tool:Tool",
        "agentflow.tools.tool:tool",
        "agentflow.stores",
    )

__all__ = [
    "AIAgent",
    "AgentContext",
    "AgentResponse",
    "AgentResponseDiscardedEvent",
    "AgentResponseEvent",
    "AgentResponseUpdate",
    "AgentResponseUpdateEvent",
    "AgentSession",
    "AgentTurn",
    "AgentflowError",
    "Approve",
    "AuthenticationError",
    "Case",
    "ChatAgent",
    "ChatClient",
    "ChatMessage",
    "ChatProtocolExecutor",
    "ChatReply",
    "ChatRequest",
    "Checkpoint",
    "CitationContent",
    "ConfigurationError",
    "Content",
    "ContentFilterError",
    "ContextOverflowError",
    "ContextTrimmedEvent",
    "ContractError",
    "Document",
    "Embedder",
    "EngineError",
    "Executor",
    "ExecutorCompletedEvent",
    "ExecutorError",
    "ExecutorEvent",
    "ExecutorFailedEvent",
    "ExecutorInvokedEvent",
    "ExternalRequest",
    "FallbackClient",
    "FileContent",
    "FunctionAgent",
    "GuardrailError",
    "GuardrailEvent",
    "ImageContent",
    "InputGuardrail",
    "InvalidInputError",
    "InvalidOutputError",
    "LimitExceededError",
    "Limits",
    "MapProgressEvent",
    "Middleware",
    "ModelCallEvent",
    "ModelError",
    "ModelNotFoundError",
    "ModelSettings",
    "ModelUnavailableError",
    "OutputGuardrail",
    "ProviderContent",
    "QuotaExceededError",
    "ReasoningContent",
    "ReasoningUpdateEvent",
    "Refuse",
    "RequestAnsweredEvent",
    "RequestInfoEvent",
    "RequestLapsedEvent",
    "RequestPort",
    "ResetTranscript",
    "Retry",
    "Run",
    "RunBusyError",
    "RunError",
    "RunNotFoundError",
    "RunStateError",
    "RunStatus",
    "RunSummary",
    "SerializationError",
    "StoreError",
    "StreamingRun",
    "SubworkflowErrorEvent",
    "SubworkflowWarningEvent",
    "SuperStepCompletedEvent",
    "SuperStepEvent",
    "SuperStepStartedEvent",
    "TextContent",
    "Tool",
    "ToolApprovalRequest",
    "ToolCall",
    "ToolCallEvent",
    "ToolContext",
    "ToolResult",
    "ToolResultEvent",
    "TurnToken",
    "Usage",
    "Workflow",
    "WorkflowBuildError",
    "WorkflowBuilder",
    "WorkflowContext",
    "WorkflowErrorEvent",
    "WorkflowEvent",
    "WorkflowOutputEvent",
    "WorkflowStartedEvent",
    "WorkflowWarningEvent",
    "executor",
    "handler",
    "load_client",
    "state_field",
    "stored_as",
    "tool",
]
