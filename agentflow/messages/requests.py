"""What a run asks of a person."""

from dataclasses import dataclass, field
from typing import Any

from agentflow.support.stored_names import stored_as


@dataclass(frozen=True, slots=True)
class ExternalRequest:
    """The node `port_id` waits for a `response_type`, given under this `id`."""

    id: str
    port_id: str
    data: Any
    response_type: Any


@dataclass(frozen=True, slots=True)
class ToolApprovalRequest:
    """An agent wants to call the tool `name`. Answer True to let it."""

    name: str
    arguments: dict[str, Any] = field(hash=False)


@stored_as("PortAnswer")
@dataclass(frozen=True, slots=True)
class PortAnswer:
    """An answer on its way back to the port that asked."""

    value: Any
