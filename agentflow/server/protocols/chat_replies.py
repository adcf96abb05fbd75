"""What a turn did, as the message and the usage of a chat completion."""

import json
from itertools import dropwhile, takewhile
from typing import Any

from agentflow.codec.event_json import request_fields
from agentflow.messages.message import MESSAGE_LIST
from agentflow.messages.response import AgentResponse, Usage
from agentflow.messages.texts import as_text
from agentflow.runtime.run import Run
from agentflow.status import RunStatus
from agentflow.support.secrets import without_keys

Json = dict[str, Any]


class Replier:
    """A maker of one turn's reply. It is made before the turn, to know what is new after it."""

    def __init__(self, run: Run) -> None:
        outputs = run.outputs
        self._usage, self._output_count = run.usage, len(outputs)
        self._old_ids = {m.id for last in outputs[-1:] if MESSAGE_LIST.accepts(last) for m in last}

    def reply(self, run: Run) -> Json:
        outputs = run.outputs[self._output_count :]
        text = without_keys("\n\n".join(filter(None, map(self._answer_in, outputs))))
        if not text and run.status is RunStatus.SLEEPING:
            text = f"(This conversation sleeps until {run.wakes_at:%Y-%m-%d %H:%M} UTC.)"
        calls = [_as_call(request_fields(request)) for request in run.pending_requests]
        message = {"role": "assistant", "content": text, **({"tool_calls": calls} if calls else {})}
        is_cut = any(isinstance(output, AgentResponse) and output.truncated for output in outputs)
        reason = "tool_calls" if calls else "length" if is_cut else "stop"
        return {
            "message": message,
            "finish_reason": reason,
            "usage": _spent(self._usage, run.usage),
        }

    def _answer_in(self, output: Any) -> str:
        """Of a conversation, what agents said after the last user's message, named if several."""
        if not (isinstance(output, list) and MESSAGE_LIST.accepts(output)):
            return as_text(output)
        spoken = dropwhile(lambda message: message.role == "user", reversed(output))
        since = [*takewhile(lambda message: message.role != "user", spoken)][::-1]
        said = [m for m in since if m.role == "assistant" and m.text and m.id not in self._old_ids]
        is_named = len({message.author_name for message in said}) > 1
        return "\n\n".join(f"{m.author_name}: {m.text}" if is_named else m.text for m in said)


def _as_call(request: Json) -> Json:
    name = "approve" if request["is_approval"] else "answer"
    arguments = {name: request[name] for name in ("port_id", "data", "response_schema")}
    return {
        "id": request["id"],
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(arguments)},
    }


def _spent(before: Usage, after: Usage) -> Json:
    return {
        "prompt_tokens": after.input_tokens - before.input_tokens,
        "completion_tokens": after.output_tokens - before.output_tokens,
        "total_tokens": after.total_tokens - before.total_tokens,
        "prompt_tokens_details": {"cached_tokens": after.cached_tokens - before.cached_tokens},
        "completion_tokens_details": {
            "reasoning_tokens": after.reasoning_tokens - before.reasoning_tokens
        },
    }
