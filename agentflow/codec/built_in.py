"""The classes of ours that any run may store."""

from agentflow.codec.names import TypeNames
from agentflow.codec.session import AgentSession
from agentflow.messages.message import ChatMessage
from agentflow.messages.requests import (
    Approve,
    Interruption,
    Lapsed,
    PortAnswer,
    Refuse,
    ToolApprovalRequest,
)
from agentflow.messages.response import AgentResponse
from agentflow.messages.turn import ResetTranscript, TurnToken

BUILT_IN = TypeNames(
    [
        *(ChatMessage, AgentResponse, AgentSession),
        *(TurnToken, ResetTranscript, ToolApprovalRequest, PortAnswer),
        *(Approve, Refuse, Interruption, Lapsed),
    ]
)
