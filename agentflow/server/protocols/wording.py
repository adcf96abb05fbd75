"""Requests and outcomes in words, for a client that shows a person only text."""

import json

from agentflow.messages.answer_hints import how_to_answer
from agentflow.server.protocols.context import Json
from agentflow.server.service.failures import ServiceError
from agentflow.server.service.updates import End, Said
from agentflow.status import RunStatus


def what_is_asked(request: Json) -> str:
    """A call's arguments are indented, so that Markdown shows them as they are."""
    if not request["is_approval"]:
        return str(request["text"])
    data = request["data"]
    arguments = json.dumps(data["arguments"], ensure_ascii=False)
    asker = data["agent_name"] or request["port_id"]
    return f"{asker} wants to call:\n\n    {data['name']} {arguments}"


def question_in(requests: list[Json]) -> str:
    """The first that the caller can answer. Its id shows later which one they were asked."""
    first = next((each for each in requests if each["can_answer"]), None)
    if first is None:
        waiting = f"That waits for someone's approval. (Request {requests[0]['id']})"
        return f"{what_is_asked(requests[0])}\n\n{waiting}"
    more = f", the first of {len(requests)}" if len(requests) > 1 else ""
    how = "Do you approve? Answer yes or no." if first["is_approval"] else how_to_answer(first)
    return f"{what_is_asked(first)}\n\n" + f"{how} (Request {first['id']}{more})".lstrip()


def sleep_in(end: End) -> str:
    if end.status is not RunStatus.SLEEPING:
        return ""
    return f"(This conversation sleeps until {end.wakes_at:%Y-%m-%d %H:%M} UTC.)"


def joined(said: list[Said]) -> str:
    """With their authors' names, if there are several."""
    is_named = len({each.author for each in said if each.author}) > 1
    return "\n\n".join(f"{m.author}: {m.text}" if is_named and m.author else m.text for m in said)


def error_in(end: End) -> ServiceError | None:
    if end.status in (RunStatus.CANCELLED, RunStatus.RUNNING):
        return ServiceError("cancelled", "The run was cancelled.")
    return end.error
