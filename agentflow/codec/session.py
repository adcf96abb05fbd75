"""A conversation that the caller keeps."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from agentflow.codec.decoder import decode
from agentflow.codec.encoder import Encoder
from agentflow.codec.names import TypeNames
from agentflow.codec.value_pool import ValuePool
from agentflow.errors import InvalidInputError, SerializationError
from agentflow.messages.message import ChatMessage
from agentflow.support.arguments import checked

_FORMAT = 1


@checked(InvalidInputError)
@dataclass(slots=True)
class AgentSession:
    """A conversation that goes on over several calls. A turn that fails adds nothing to it."""

    messages: list[ChatMessage] = field(default_factory=list)
    # What each agent, by name, keeps beside the messages: for a workflow, its run's state.
    _memories: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def to_json(self) -> str:
        """The session in the stored format, with all that its agents remember."""
        pool = ValuePool()
        parts = Encoder(pool, TypeNames([ChatMessage])).encode(
            [list(self.messages), self._memories]
        )
        return json.dumps({"format": _FORMAT, "session": parts, "values": pool.unsaved})

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """The session that `to_json` wrote. Anything else raises `SerializationError`."""
        try:
            stored = json.loads(text)
            if stored["format"] > _FORMAT:
                raise SerializationError("That session is from a newer agentflow. Upgrade.")
            pool = ValuePool(stored["values"])
            messages, memories = decode(
                stored["session"], pool, TypeNames([ChatMessage]), "the session"
            )
        except (LookupError, TypeError, ValueError):
            raise SerializationError(f"That text is no session's JSON: {text!r:.80}") from None
        session = cls(messages)
        session._memories = memories
        return session
