"""One turn of an agent, while it is being made."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import Any

from agentflow.agents.output import OutputFormat
from agentflow.agents.view import view_for
from agentflow.errors import ContractError
from agentflow.events import AgentResponseEvent, ToolCallEvent
from agentflow.execution.connections import Connections
from agentflow.execution.journal import Journal, JournalPath, JournalRoot, Question
from agentflow.execution.scopes import current_call, warn
from agentflow.execution.token_sink import TokenSink
from agentflow.execution.tracing import current_tracer
from agentflow.messages.contents import Content, ToolCall, ToolResult
from agentflow.messages.message import ChatMessage, Role
from agentflow.messages.response import AgentResponse, AgentResponseUpdate, Usage
from agentflow.models.metering import MeteredCall
from agentflow.models.model import ChatReply, ChatRequest, Model
from agentflow.support.channel import Channel
from agentflow.support.ids import new_id
from agentflow.support.writes import ABSENT
from agentflow.tools.tool import Tool


class AgentTurn:
    """Given to `AIAgent.respond`: read `messages`, then `write` the reply or `add` messages.

    Inside a workflow it also streams into the run, spends the run's budget, and is journalled.
    """

    def __init__(
        self,
        agent_name: str,
        transcript: Sequence[ChatMessage],
        memories: Mapping[str, Any],
        *,
        tools: Sequence[Tool] = (),
        output: OutputFormat | None = None,
        reassign: bool = True,
        reader: Channel[AgentResponseUpdate] | None = None,
        on_progress: Callable[[list[ChatMessage]], None] | None = None,
    ) -> None:
        self.tools = tools  # those that the agent's node offers beside the agent's own
        self._name = agent_name
        self._transcript = transcript
        self._memories = dict(memories)
        self._output = output
        self._reassign = reassign
        self._on_progress = on_progress  # only an agent's own node gives one
        self._added: list[ChatMessage] = []
        self._rejected: set[str] = set()
        self._usage = Usage()
        self._truncated = self._ended_in_replay = False
        self._tracer = current_tracer()
        self._last_reply_key = ""

        call = current_call.get()
        if call is not None and call.has_failed:
            raise ContractError(
                f"{agent_name!r} was called by a task that outlived its handler, which has parked "
                "or failed. Use a task group, which ends with the handler, not asyncio.gather."
            )
        call = call if call is not None and call.is_open else None
        self._node = call.node if call else None
        if call and not call.node.run.on_event_loop:
            raise ContractError(f"{agent_name!r} can't stream in a thread. Use an `async def`.")
        self._emits_responses = bool(call and call.emit_responses and not call.node.quiet)
        self._own_connections = Connections()
        caller = call.path if call else JournalRoot(Journal(), "")
        self._path = caller.child("turn", agent_name, transcript, self.output_schema)
        self._attempt: JournalPath = self._path  # of the `respond` that is under way
        is_heard = bool(call and call.emit_updates and not call.node.quiet)
        self._sink = TokenSink(agent_name, self._path.unique_key, self._node, reader, is_heard)

    @property
    def messages(self) -> list[ChatMessage]:
        """The conversation as this agent should see it, with what the turn has added so far."""
        return view_for(self._name, [*self._transcript, *self._added], self._reassign)

    @property
    def output_schema(self) -> dict[str, Any] | None:
        """The JSON schema that the turn's last message should fit, if it has an output type."""
        return None if self._output is None else self._output.schema

    async def write(self, text: str) -> None:
        """Stream the next piece of the assistant message that is being made."""
        await self._sink.write(text)

    def add(self, role: Role, contents: str | Content | Iterable[str | Content]) -> ChatMessage:
        """Add a finished message. An assistant's takes the place of the text written so far."""
        if role != "assistant":
            self._finish_message()
        message = ChatMessage(role, contents, author_name=self._name, id=self._sink.message_id)
        self._added.append(message)
        self._sink.start_next_message()
        return message

    async def call_model(self, client: Model, request: ChatRequest) -> ChatMessage:
        """Make one model call within the run's limits, stream its text, and add its message.

        A call that the run has already recorded is replayed instead.
        """
        return await self._call_model(client, request, request.messages)

    async def _call_model(
        self, client: Model, request: ChatRequest, untrimmed: Sequence[ChatMessage]
    ) -> ChatMessage:
        """The record goes by `untrimmed`, since another process may count tokens differently."""
        self._finish_message()
        said = list(dropwhile(lambda message: message.role == "system", untrimmed))
        async with self._attempt.child("model", said, request.output_schema) as path:
            self._last_reply_key = path.key
            if (record := await path.look_up(is_reply=True)) is ABSENT:
                reply = await self._call_for_real(client, request, path, self._sink)
                record = await self._take_reply(reply, untrimmed)
                await path.record(record, is_reply=True)
            else:
                self._replay(record)
        self._count(record.usage)
        message: ChatMessage = record.messages[0]
        return message

    async def _call_aside(self, client: Model, request: ChatRequest) -> str:
        """A call that is counted and recorded, but is no part of the conversation."""
        async with self._attempt.child("aside", request.messages[-1]) as path:
            if (record := await path.look_up()) is ABSENT:
                unheard = TokenSink(self._name, "", self._node, None, is_heard=False)
                reply = await self._call_for_real(client, request, path, unheard)
                await path.record(
                    record := (ChatMessage("assistant", reply.contents).text, reply.usage)
                )
        text, usage = record
        self._count(usage)
        return str(text)

    async def _call_for_real(
        self, client: Model, request: ChatRequest, path: JournalPath, sink: TokenSink
    ) -> ChatReply:
        self._hold(client)
        call = MeteredCall(self._name, self._node, path.root.journal, sink, self._tracer)
        try:
            reply = await call.make(client, request)
        except Exception as error:
            path.excuse(error)
            raise
        if reply.warning:
            warn(reply.warning)
        return reply

    async def _take_reply(self, reply: ChatReply, earlier: Sequence[ChatMessage]) -> AgentResponse:
        self._truncated, self._ended_in_replay = reply.truncated, False
        if reply.truncated:
            warn(
                f"The reply of {self._name!r} was cut off at the model's token limit. Raise "
                "max_output_tokens, or ask for less."
            )
        contents = _with_unique_call_ids(reply.contents, earlier)
        calls = [n for n, part in enumerate(contents) if isinstance(part, ToolCall)]
        if reply.truncated and calls and isinstance(last := contents[calls[-1]], ToolCall):
            is_whole = bool(last.arguments) or last.malformed is not None
            contents[calls[-1]] = last if is_whole else replace(last, malformed="(cut off)")
        if not self._sink.pieces:  # the client doesn't stream
            await self.write(ChatMessage("assistant", contents).text)
        return AgentResponse(
            [self.add("assistant", contents)], None, reply.usage, reply.truncated, ""
        )

    def _hold(self, client: Model) -> None:
        for inner in client._wrapped:
            self._hold(inner)
        if not client._wrapped:
            self._connections.hold(client)

    @property
    def _connections(self) -> Connections:
        return self._own_connections if self._node is None else self._node.run.connections

    @property
    def _run_id(self) -> str | None:
        return None if self._node is None else self._node.run.id

    def _replay(self, record: AgentResponse) -> None:
        self._added += record.messages
        self._truncated, self._ended_in_replay = record.truncated, True
        for message in record.messages:
            self._sink.repeat_to_reader(message)

    def _count(self, usage: Usage) -> None:
        self._usage += usage
        if self._node is not None:
            self._node.run.note_usage(usage)

    def _finish_message(self) -> None:
        if self._sink.pieces:
            self.add("assistant", "".join(self._sink.pieces))

    def _question(self, data: object, response_type: Any) -> Question:
        asker = self._name if self._node is None else self._node.run.full_id(self._node.id)
        return Question(asker, data, response_type)

    def _announce(self, call: ToolCall) -> None:
        if self._node is not None and self._sink.is_heard:
            self._node.run.emit(
                ToolCallEvent(self._node.id, call, self._name, self._sink.response_id)
            )

    def _note_progress(self, results: list[ToolResult]) -> None:
        """`results` are those of the last reply's calls, as they stand."""
        self._ended_in_replay = False
        if self._on_progress is not None:
            answers = [ChatMessage("tool", result, author_name=self._name) for result in results]
            self._on_progress(self._added + answers)

    def _reject_last(self, correction: str) -> None:
        """The agent remembers its bad reply and the correction. Nobody else gets them."""
        bad = [message for message in self._added[-1:] if message.role == "assistant"]
        self._rejected.update(message.id for message in (*bad, self.add("user", correction)))

    def _respond_with(self, value: object) -> AgentResponse:
        messages = [message for message in self._added if message.id not in self._rejected]
        response = AgentResponse(
            messages, value, self._usage, self._truncated, self._sink.response_id
        )
        if self._node is not None and self._emits_responses and not self._ended_in_replay:
            self._node.run.emit(AgentResponseEvent(self._node.id, response))
        return response


def _with_unique_call_ids(
    contents: Sequence[Content], earlier: Sequence[ChatMessage]
) -> list[Content]:
    """Some servers give calls no id, or the same one each time."""
    taken = {"", *(call.id for message in earlier for call in message.tool_calls)}
    unique: list[Content] = []
    for part in contents:
        if isinstance(part, ToolCall):
            part = replace(part, id=new_id()) if part.id in taken else part
            taken.add(part.id)
        unique.append(part)
    return unique
