"""The signals of the chat protocol, and a turn as it is routed."""

from collections.abc import Callable

from agentflow.messages.message import ChatMessage
from agentflow.messages.response import AgentResponse
from agentflow.support.copies import immutable
from agentflow.support.lazy_dataclasses import frozen
from agentflow.support.stored_names import stored_as
from agentflow.support.writes import ABSENT


@immutable
@frozen
class TurnToken:
    """A chat node's signal to speak. `emit_events=False` silences agents for the whole turn."""

    emit_events: bool = True


@frozen
class ResetTranscript:
    """A message that makes an agent node forget everything that reached it before."""


@stored_as("Turn")
@frozen
class Turn:
    """A chat node's messages of one turn. Targets and conditions each get one view of it."""

    messages: list[ChatMessage]
    response: AgentResponse | None = None

    def view(self, fits: Callable[[object], bool]) -> object:
        """The first view that fits, or ABSENT."""
        if self.response is None:
            return self.messages if fits(self.messages) else ABSENT
        value = self.response.value
        views = [value, self.response, self.messages, self.response.text]
        # An empty list fits list[ChatMessage] too, but is not what that asks for.
        if value is None or (value == [] and fits(self.messages) and not fits([object()])):
            del views[0]
        return next(filter(fits, views), ABSENT)


def default_view(message: object) -> object:
    """A message as outputs, events and unannotated conditions see it."""
    return (message.response or message.messages) if isinstance(message, Turn) else message
