"""Ready-made ways for agents to work together, built from agentflow's public names alone."""

from orchestrations.chat_nodes import MessageInjectingExecutor, OutputMessagesExecutor
from orchestrations.concurrent import ConcurrentBuilder
from orchestrations.endings import EndReason, TurnEndedEvent
from orchestrations.group_chat import (
    AgentGroupChatManager,
    GroupChatBuilder,
    GroupChatManager,
    RoundRobinGroupChatManager,
)
from orchestrations.handoff import HandoffBuilder
from orchestrations.handoff_person import HandBack
from orchestrations.handoff_router import HandoffEvent
from orchestrations.magentic.builder import MagenticBuilder
from orchestrations.magentic.ledgers import (
    MagenticOrchestratorEvent,
    MagenticPlanCreatedEvent,
    MagenticProgressEvent,
    MagenticReplannedEvent,
    ProgressLedger,
    TaskLedger,
)
from orchestrations.magentic.prompts import MagenticPrompts
from orchestrations.participants import HumanParticipant
from orchestrations.sequential import SequentialBuilder, Step

__all__ = [
    "AgentGroupChatManager",
    "ConcurrentBuilder",
    "EndReason",
    "GroupChatBuilder",
    "GroupChatManager",
    "HandBack",
    "HandoffBuilder",
    "HandoffEvent",
    "HumanParticipant",
    "MagenticBuilder",
    "MagenticOrchestratorEvent",
    "MagenticPlanCreatedEvent",
    "MagenticProgressEvent",
    "MagenticPrompts",
    "MagenticReplannedEvent",
    "MessageInjectingExecutor",
    "OutputMessagesExecutor",
    "ProgressLedger",
    "RoundRobinGroupChatManager",
    "SequentialBuilder",
    "Step",
    "TaskLedger",
    "TurnEndedEvent",
]
