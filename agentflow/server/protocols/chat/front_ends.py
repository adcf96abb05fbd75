"""What chat front ends send that no user wrote. These are the forms that Open WebUI 0.12 uses."""

import json
import re

from agentflow.server.protocols.chat.bodies import WireMessage

_TASK = "### Task:"
_OTHER_TASKS = (
    "Your task is to reflect the speaker's",
    "You have been provided with a set of resp",
)
_TOOL_CHOICE = "Available Tools:"
_FIRST_WORDS = re.compile(r"<chat_history>\s*(?:USER:\s*)?(.{0,60})")


def housekeeping_reply(messages: list[WireMessage]) -> str | None:
    """For a request for a title, tags or the like, which quotes the chat and must not act on it.

    A title is the start of that chat. For the rest, an empty object says that there are none.
    """
    first, text = messages[0], messages[-1].text.lstrip()
    if messages[-1].role != "user" or any(each.role == "assistant" for each in messages):
        return None
    if first.is_system and first.text.startswith(_TOOL_CHOICE) and "Query: " in text:
        return json.dumps({"tool_calls": []})
    instructions, has_history, _ = text.partition("<chat_history>")
    if not (text.startswith(_TASK) and has_history and "</context>" not in instructions):
        return "{}" if text.startswith(_OTHER_TASKS) else None
    words = _FIRST_WORDS.search(text)
    return json.dumps({"title": words[1].strip()} if words and '"title"' in instructions else {})


def own_words(text: str) -> str:
    """Without the passages that were retrieved for it, which its later history doesn't have."""
    return (text.rpartition("</context>")[2] if text.startswith(_TASK) else text).strip()
