"""The conversation as one turn finds it, and what the turn adds."""

from collections.abc import Callable, Iterable
from dataclasses import field, replace
from typing import Any

from agentflow.agents.view import view_for
from agentflow.execution.token_sink import TokenSink
from agentflow.messages.contents import Content, ProviderContent, ToolResult
from agentflow.messages.message import ChatMessage, Role
from agentflow.messages.refusals import refusal_mark
from agentflow.messages.response import AgentResponse
from agentflow.support.lazy_dataclasses import mutable

SUMMARY = "summary for "  # with an agent's name, the key of its notes among `memories`


class RefusedError(Exception):
    """A guardrail's way to end the turn with `reply`."""

    def __init__(self, reply: str, mark: ProviderContent) -> None:
        self.reply, self.mark = reply, mark


@mutable
class Transcript:
    """The messages of one agent's turn: `earlier` ones, and those it has `added`.

    `memories` are what agents keep beside messages, by name. `on_progress`, which only an agent's
    own node gives, is told of `added` each time that a tool has run.
    """

    name: str
    earlier: list[ChatMessage]
    memories: dict[str, Any]
    sink: TokenSink
    reassign: bool = True
    on_progress: Callable[[list[ChatMessage]], None] | None = None
    all_names: tuple[str, ...] = ()  # today's, and those that the agent has had
    added: list[ChatMessage] = field(default_factory=list)
    instructions: list[ChatMessage] | None = None  # once they are worked out
    has_reply: bool = False  # from a model, past any input guardrail
    is_aside: bool = False  # the call under way is no part of the conversation
    is_truncated: bool = False
    ends_in_replay: bool = False
    _results: dict[str, ChatMessage] = field(default_factory=dict)
    _rejected: set[str] = field(default_factory=set)

    def view(self) -> list[ChatMessage]:
        return view_for(self.name, self.earlier + self.added, self.reassign, self.all_names)

    def accepted(self) -> list[ChatMessage]:
        return [message for message in self.added if message.id not in self._rejected]

    def add(self, role: Role, contents: str | Content | Iterable[str | Content]) -> ChatMessage:
        if role != "assistant":
            self.finish_message()
        message = ChatMessage(role, contents, author_name=self.name, id=self.sink.message_id)
        self.added.append(message)
        self.sink.start_next_message()
        return message

    def finish_message(self) -> None:
        if self.sink.pieces:
            self.add("assistant", "".join(self.sink.pieces))

    def replay(self, record: AgentResponse) -> None:
        self.added += record.messages
        self.is_truncated, self.ends_in_replay = record.truncated, True
        for message in record.messages:
            self.sink.repeat_to_reader(message)

    def note_result(self, result: ToolResult, is_replayed: bool) -> None:
        """A call has ended. Progress only ever grows at its end, which a store keeps cheaply."""
        self._results[result.call_id] = ChatMessage("tool", result, author_name=self.name)
        if not is_replayed:
            self.ends_in_replay = False
            if self.on_progress is not None:
                self.on_progress([*self.added, *self._results.values()])

    def add_results(self, results: list[ToolResult]) -> None:
        """Those of the last reply's calls, in the calls' order."""
        for result in results:
            made = self._results.pop(result.call_id, None)
            self.added.append(made or ChatMessage("tool", result, author_name=self.name))

    def mark_interrupted(self) -> None:
        """So that no later agent acts before it has heard the person's message."""
        last = self.added[-1]
        self.added[-1] = replace(last, contents=(*last.contents, refusal_mark("call")))

    def reject_last(self, correction: str) -> None:
        """The agent remembers its bad reply and the correction. Nobody else gets them."""
        bad = [message for message in self.added[-1:] if message.role == "assistant"]
        for message in bad:  # the run's caller was told of a replayed one the first time
            (self.sink.tell_reader_to_discard if self.ends_in_replay else self.sink.void)(
                message.id
            )
        self._rejected.update(message.id for message in (*bad, self.add("user", correction)))
