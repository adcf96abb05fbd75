"""What a remote agent has replied, as it is recorded."""

from dataclasses import dataclass, field
from typing import Any

from agentflow import FileContent, ImageContent, stored_as


@stored_as("A2AReply")
@dataclass
class Reply:
    """A task as one message left it. `texts` and `media` are its artifacts', by id.

    With a `question`, it waits for input. `request` is that as an agentflow server describes it.
    """

    context_id: str = ""
    task_id: str = ""
    texts: dict[str, str] = field(default_factory=dict)
    media: dict[str, list[ImageContent | FileContent]] = field(default_factory=dict)
    question: str | None = None
    request: dict[str, Any] | None = None
