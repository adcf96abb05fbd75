"""A turn's updates as the deltas of a chat completion, and as the message that they add up to."""

import json
from collections.abc import Iterator
from typing import Literal, TypeAlias

from agentflow.messages.response import Usage
from agentflow.server.protocols import wording
from agentflow.server.protocols.context import Json
from agentflow.server.service.updates import Discard, End, Output, Said, Update, Words
from agentflow.workflow.speakers import Speakers

ChatStyle: TypeAlias = Literal["tools", "plain"]

_TAKEN_BACK = "(That was cut off, and is void.)"


class Reply:
    """One reply. The words of `speakers` are content as they come, and all others are reasoning.

    `earlier` are replies that the client has, which hold what agents said before they asked.
    """

    def __init__(self, speakers: Speakers, style: ChatStyle, earlier: list[str]) -> None:
        self._speakers, self._style, self._earlier = speakers, style, earlier
        self._content: list[str] = []
        self._told: dict[str, str] = {}  # the authors of the messages that are in the content
        self._heard: set[str] = set()  # all that were streamed in this turn
        self._writing = self._thinking = ""  # which message each is at
        self._calls: list[Json] = []
        self.end: End | None = None

    def deltas(self, update: Update) -> Iterator[Json]:
        match update:
            case Words():
                self._heard.add(update.message_id)
                is_answer = self._speakers.by_node.get(update.node) == update.author
                yield (
                    self._say(update)
                    if is_answer and not update.is_reasoning
                    else self._think(update)
                )
            case Discard(id) if self._told.pop(id, None) is not None:
                yield from self._paragraph(_TAKEN_BACK)
            case Output(said):
                yield from self._paragraph(wording.joined(self._untold(said)))
            case End():
                self.end = update
                if error := wording.error_in(update):
                    raise error
                yield from self._finish(update)

    @property
    def message(self) -> Json:
        calls = {"tool_calls": self._calls} if self._calls else {}
        return {"role": "assistant", "content": "".join(self._content), **calls}

    @property
    def finish_reason(self) -> str:
        is_cut = self.end is not None and self.end.is_truncated
        return "tool_calls" if self._calls else "length" if is_cut else "stop"

    @property
    def usage(self) -> Json:
        usage = self.end.usage if self.end else Usage()
        return {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.total_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        }

    def _say(self, words: Words) -> Json:
        head = ""
        if words.message_id != self._writing:
            is_named = self._speakers.are_several or set(self._told.values()) - {words.author}
            head = "\n\n" * bool(self._content) + f"{words.author}: " * bool(is_named)
            self._writing, self._told[words.message_id] = words.message_id, words.author
        self._content.append(head + words.text)
        return {"content": self._content[-1]}

    def _think(self, words: Words) -> Json:
        head = ""
        if words.message_id != self._thinking:
            head = "\n\n" * bool(self._thinking) + f"{words.author}: "
            self._thinking = words.message_id
        return {"reasoning_content": head + words.text}

    def _paragraph(self, text: str) -> Iterator[Json]:
        if text:
            self._content.append("\n\n" * bool(self._content) + text)
            self._writing = ""
            yield {"content": self._content[-1]}

    def _untold(self, said: list[Said]) -> list[Said]:
        def is_in_earlier_reply(each: Said) -> bool:
            is_older = each.was_streamed and each.message_id not in self._heard
            return is_older and any(each.text.strip() in reply for reply in self._earlier)

        new = [m for m in said if m.message_id not in self._told and not is_in_earlier_reply(m)]
        self._told |= {each.message_id: each.author for each in new}
        return new

    def _finish(self, end: End) -> Iterator[Json]:
        yield from self._paragraph(wording.joined(self._untold(end.unfinished)))
        if not self._content:
            yield from self._paragraph(wording.sleep_in(end))
        if end.requests and self._style == "plain":
            yield from self._paragraph(wording.question_in(end.requests))
        elif end.requests:
            self._calls = list(map(_as_call, end.requests))
            yield from ({"tool_calls": [{"index": n, **c}]} for n, c in enumerate(self._calls))


def _as_call(request: Json) -> Json:
    name = "approve" if request["is_approval"] else "answer"
    arguments = {name: request[name] for name in ("port_id", "data", "response_schema")}
    return {
        "id": request["id"],
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(arguments)},
    }
