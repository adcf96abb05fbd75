"""Our own words to an agent, which no input guardrail takes for a user's."""

import os

from agentflow import ChatMessage

PROMPT = "-prompt"  # ends such a message's id


def as_prompt(text: str, author_name: str | None = None) -> ChatMessage:
    return ChatMessage("user", text, author_name=author_name, id=os.urandom(12).hex() + PROMPT)
