"""Any output as text or as JSON, for a person or a model to read."""

import json
from typing import Any

from agentflow.errors import describe_error
from agentflow.messages.document import Document
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import AgentResponse
from agentflow.support.lazy import pydantic_core
from agentflow.support.secrets import without_secrets


def text_of(output: object) -> str:
    """The text of a string, a document, a response or a list's last message. Others have none."""
    if isinstance(output, list) and output and isinstance(output[-1], ChatMessage):
        output = output[-1]
    if isinstance(output, AgentResponse | ChatMessage | Document):
        return output.text
    return output if isinstance(output, str) else ""


def is_a_reply(output: object) -> bool:
    """Whether it ends in an agent's message, which stands for its turn even if it is empty."""
    messages = output.messages if isinstance(output, AgentResponse) else output
    last = messages[-1] if isinstance(messages, list) and messages else None
    return isinstance(last, ChatMessage) and last.role == "assistant"


def as_text(output: object) -> str:
    if isinstance(output, Document) and has_own_str(output):
        return str(output)
    if isinstance(output, str) or text_of(output):
        return text_of(output)
    return str(output) if has_own_str(output) else as_json(output)


def has_own_str(value: object) -> bool:
    """A class that wrote its own __str__ knows best how it reads."""
    author = next(cls for cls in type(value).__mro__ if "__str__" in vars(cls))
    return author.__module__.partition(".")[0] not in ("builtins", "pydantic")


def as_json(value: object) -> str:
    return json.dumps(jsonable(value), ensure_ascii=False)


def jsonable(value: object) -> Any:
    try:
        return pydantic_core.to_jsonable_python(
            value, bytes_mode="base64", inf_nan_mode="null", fallback=_describe
        )
    except ValueError:  # it refers to itself
        return repr(value)


def _describe(value: object) -> str:
    return (
        without_secrets(describe_error(value)) if isinstance(value, BaseException) else repr(value)
    )
