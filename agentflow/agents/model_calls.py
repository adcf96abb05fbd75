"""A turn's calls to models: replayed from the journal, or made and recorded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile

from agentflow.agents.context import AgentContext
from agentflow.agents.transcript import Transcript
from agentflow.execution.journal import JournalPath
from agentflow.execution.scopes import warn
from agentflow.execution.token_sink import TokenSink
from agentflow.execution.turn_scope import TurnScope
from agentflow.messages.contents import Content, ToolCall
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import AgentResponse
from agentflow.models.metering import MeteredCall
from agentflow.models.model import ChatReply, ChatRequest, Model
from agentflow.support.ids import new_id
from agentflow.support.writes import ABSENT

_LONGEST_MALFORMED = 500


@dataclass(slots=True)
class ModelCalls:
    """The part of a turn that calls models, and adds their replies to its transcript."""

    scope: TurnScope
    transcript: Transcript
    last_reply_key: str = ""  # in the journal, where its tool calls' keys derive from it

    @property
    def context(self) -> AgentContext:
        scope = self.scope
        return AgentContext(
            agent_name=scope.agent_name,
            run_id=scope.run_id,
            metadata=dict(scope.metadata),
            deps=scope.deps,
            _transcript=self.transcript,
        )

    async def call(
        self, client: Model, request: ChatRequest, untrimmed: Sequence[ChatMessage]
    ) -> ChatMessage:
        """The record goes by `untrimmed`, since another process may count tokens differently."""
        self.transcript.finish_message()
        said = list(dropwhile(lambda message: message.role == "system", untrimmed))
        async with self.scope.attempt.child("model", said, request.output_schema) as path:
            self.last_reply_key = path.key
            if (record := await path.look_up(is_reply=True)) is ABSENT:
                reply = await self._make(client, request, path, self.transcript.sink)
                await path.record(record := await self._add(reply, untrimmed), is_reply=True)
            else:
                self.transcript.replay(record)
        self.scope.count(record.usage)
        message: ChatMessage = record.messages[0]
        return message

    async def call_aside(self, client: Model, request: ChatRequest) -> str:
        """A call that is counted and recorded, but is no part of the conversation."""
        async with self.scope.attempt.child("aside", request.messages[-1]) as path:
            if (record := await path.look_up()) is ABSENT:
                unheard = TokenSink(self.scope, None)
                unheard.is_heard = False
                reply = await self._make(client, request, path, unheard)
                record = ChatMessage("assistant", reply.contents).text, reply.usage
                await path.record(record)
        self.scope.count(record[1])
        return str(record[0])

    async def _make(
        self, client: Model, request: ChatRequest, path: JournalPath, sink: TokenSink
    ) -> ChatReply:
        try:
            reply = await MeteredCall(self.scope, sink).make(client, request)
        except Exception as error:
            path.excuse(error)
            raise
        if reply.warning:
            warn(reply.warning)
        return reply

    async def _add(self, reply: ChatReply, earlier: Sequence[ChatMessage]) -> AgentResponse:
        transcript = self.transcript
        transcript.is_truncated, transcript.ends_in_replay = reply.truncated, False
        if reply.truncated:
            warn(
                f"The reply of {transcript.name!r} was cut off at the model's token limit. Raise "
                "max_output_tokens, or ask for less."
            )
        contents = _with_sound_calls(reply.contents, earlier)
        calls = [n for n, part in enumerate(contents) if isinstance(part, ToolCall)]
        if reply.truncated and calls and isinstance(last := contents[calls[-1]], ToolCall):
            is_whole = bool(last.arguments) or last.malformed is not None
            contents[calls[-1]] = last if is_whole else replace(last, malformed="(cut off)")
        if not transcript.sink.pieces:  # the client doesn't stream
            await transcript.sink.write(ChatMessage("assistant", contents).text)
        message = transcript.add("assistant", contents)
        return AgentResponse([message], None, reply.usage, reply.truncated, "")


def _with_sound_calls(contents: Sequence[Content], earlier: Sequence[ChatMessage]) -> list[Content]:
    """Some servers give calls no id, or the same one each time. Rubbish is not sent back whole."""
    taken = {"", *(call.id for message in earlier for call in message.tool_calls)}
    unique: list[Content] = []
    for part in contents:
        if isinstance(part, ToolCall):
            part = replace(part, id=new_id()) if part.id in taken else part
            taken.add(part.id)
            if part.malformed is not None and len(part.malformed) > _LONGEST_MALFORMED:
                part = replace(part, malformed=f"{part.malformed[:_LONGEST_MALFORMED]}...")
        unique.append(part)
    return unique
