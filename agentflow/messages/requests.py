"""What a run asks of a person."""

from collections.abc import Mapping
from dataclasses import field
from datetime import datetime
from typing import Any

from agentflow.errors import InvalidInputError
from agentflow.support.lazy_dataclasses import frozen
from agentflow.support.stored_names import stored_as


@frozen
class ExternalRequest:
    """The node `port_id` waits for a `response_type`, given under this `id` before it `expires`."""

    id: str
    port_id: str
    data: Any
    response_type: Any
    expires: datetime | None = None


@frozen
class ToolApprovalRequest:
    """An agent's wish to call the tool `name`. Answer True, False, `Approve` or `Refuse`.

    `arguments` are those that will run: validated, and with defaults.
    """

    name: str
    arguments: dict[str, Any] = field(hash=False)
    call_id: str = field(default="", compare=False)
    agent_name: str = field(default="", compare=False)


@frozen
class Approve:
    """An answer that lets a call run, with all its `arguments` replaced if any are given."""

    arguments: Mapping[str, Any] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if not isinstance(self.arguments, Mapping | None):
            raise InvalidInputError(
                f"arguments maps names to values, unlike {self.arguments!r:.80}."
            )


@frozen
class Refuse:
    """An answer that refuses a call. The model is told the `reason`."""

    reason: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str):
            raise InvalidInputError(f"reason is text, unlike {self.reason!r:.80}.")

    def __bool__(self) -> bool:
        return False


@stored_as("Interruption")
@frozen
class Interruption(Refuse):
    """A refusal that came with a new message, whose text is `words`."""

    words: str = ""


@stored_as("Lapsed")
@frozen
class Lapsed:
    """What stands for an answer once its deadline has passed."""


@stored_as("PortAnswer")
@frozen
class PortAnswer:
    """An answer on its way back to the port that asked."""

    value: Any
