"""A turn's calls to models: replayed from the journal, or made and recorded."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile

from agentflow.agents.call_reports import announce_calls, keep_calls, text_of
from agentflow.agents.context import AgentContext
from agentflow.agents.transcript import Transcript
from agentflow.errors import ContractError
from agentflow.execution.journal import JournalPath
from agentflow.execution.middleware_chain import Chain
from agentflow.execution.scopes import warn
from agentflow.execution.token_sink import TokenSink
from agentflow.execution.turn_scope import TurnScope
from agentflow.messages.contents import Content, ReasoningContent, ToolCall
from agentflow.messages.message import ChatMessage
from agentflow.messages.refusals import UNCHECKED
from agentflow.messages.response import AgentResponse, Usage
from agentflow.messages.texts import as_json
from agentflow.models.events import ModelCallEvent
from agentflow.models.metering import MeteredCall
from agentflow.models.model import ChatReply, ChatRequest, Model
from agentflow.models.settings import UNNAMED_CHOICES, ModelSettings, merged
from agentflow.support.ids import new_id
from agentflow.support.lazy_dataclasses import mutable
from agentflow.support.writes import ABSENT
from agentflow.tools.calls import was_invalid
from agentflow.tools.parameters import InvalidCallError
from agentflow.tools.tool import Tool

_LONGEST_MALFORMED, _LONGEST_INVALID = 500, 50_000
_WITHHELD = "-withheld"  # ends the key of a record beside a reply's


@mutable
class ModelCalls:
    """The part of a turn that calls models, and adds their replies to its transcript."""

    scope: TurnScope
    transcript: Transcript
    settings: ModelSettings | None = None  # of this one run
    last_reply_key: str = ""  # in the journal, where its tool calls' keys derive from it
    withheld: Sequence[str] = ()  # the tools that the last reply's model was not let call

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

    def with_settings(self, request: ChatRequest) -> ChatRequest:
        """Those of this run, and no more forcing of a tool that has had its call."""
        settings = merged(request.settings, self.settings)
        if (choice := settings.tool_choice) not in (None, "auto", "none"):
            offered = [tool.name for tool in request.tools]
            if not offered or choice not in (*UNNAMED_CHOICES, *offered):
                raise ContractError(
                    f"tool_choice is {choice!r}, but the tools of {self.transcript.name!r} are "
                    f"{offered}."
                )
            added = self.transcript.added
            invalid = {r.call_id for m in added for r in m.tool_results if was_invalid(r)}
            called = [call.name for m in added for call in m.tool_calls if call.id not in invalid]
            if choice in called or (called and choice == "required"):
                settings = replace(settings, tool_choice=None)
        return request if settings is request.settings else replace(request, settings=settings)

    async def call(
        self, client: Model, request: ChatRequest, untrimmed: Sequence[ChatMessage]
    ) -> ChatMessage:
        """The record goes by `untrimmed`, since another process may count tokens differently."""
        self.transcript.finish_message()
        said = list(dropwhile(lambda message: message.role == "system", untrimmed))
        async with self.scope.attempt.child("model", said, request.output_schema) as path:
            self.last_reply_key = path.key
            if (record := await path.look_up(is_reply=True)) is ABSENT:
                reply, calls = await self._make(client, request, path, self.transcript.sink)
                contents = [_cut_if_rubbish(part, request.tools) for part in reply.contents]
                record = await self._add(replace(reply, contents=contents), untrimmed)
                keep_calls(self.scope, calls, record.messages[0])
                await path.record(record, is_reply=True)
            else:
                self.transcript.replay(record)
            self.withheld = path.root.journal.records.get(path.key + _WITHHELD, ())
        self.scope.count(record.usage)
        message: ChatMessage = record.messages[0]
        self.transcript.has_reply |= UNCHECKED not in message.contents
        return message

    async def call_aside(self, client: Model, request: ChatRequest) -> str:
        """A call that is counted and recorded, but is no part of the conversation."""
        async with self.scope.attempt.child("aside", request.messages[-1]) as path:
            if (record := await path.look_up()) is ABSENT:
                unheard = TokenSink(self.scope, None)
                unheard.is_held = self.transcript.is_aside = True
                try:
                    reply, calls = await self._make(client, request, path, unheard)
                finally:
                    self.transcript.is_aside = False
                keep_calls(self.scope, calls, None)
                record = text_of(reply), reply.usage
                await path.record(record)
        self.scope.count(record[1])
        return str(record[0])

    async def _make(
        self, client: Model, request: ChatRequest, path: JournalPath, sink: TokenSink
    ) -> tuple[ChatReply, list[ModelCallEvent]]:
        scope, made, reply, tools = self.scope, list[MeteredCall](), None, request.tools

        async def call_model(request: ChatRequest) -> ChatReply:
            if made:  # middleware wants another reply, and may yet choose between them
                sink.hold()
            made.append(call := MeteredCall(scope, sink))
            answer = await call.make(client, request)
            _warn_of(answer, request, scope.agent_name)
            _note_withheld(path, tools, request)
            return answer

        try:
            if scope.middleware:
                chain = Chain(
                    scope.middleware, "wrap_model_call", call_model, ChatReply, self.context
                )
                reply = await chain.call(request)
            else:
                reply = await call_model(request)
        except Exception as error:
            path.excuse(error)
            scope.count(sum((call.usage for call in made), Usage()))
            raise
        finally:
            was_held = sink.is_held and not self.transcript.is_aside
            calls = announce_calls(scope, made, reply, was_held)
            if reply is None:
                keep_calls(scope, calls, None)
            if reply is None or sink.is_held or (scope.middleware and _differs(reply, sink)):
                sink.release()
        if scope.is_guarded and not made:
            reply = replace(reply, contents=[*reply.contents, UNCHECKED])
        return replace(reply, usage=sum((call.usage for call in made), Usage())), calls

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
        sink = transcript.sink
        if not sink.pieces:  # the client doesn't stream, or its tokens were held back
            for part in () if sink.has_reasoned else contents:
                await sink.write_reasoning(part.text if isinstance(part, ReasoningContent) else "")
            await sink.write(text_of(reply))
        message = transcript.add("assistant", contents)
        return AgentResponse([message], None, reply.usage, reply.truncated, "")


def _differs(reply: ChatReply, sink: TokenSink) -> bool:
    return bool(sink.pieces) and "".join(sink.pieces).split() != text_of(reply).split()


def _note_withheld(path: JournalPath, tools: Sequence[Tool], sent: ChatRequest) -> None:
    """In the journal, since a replay runs no middleware."""
    journal, key = path.root.journal, path.key + _WITHHELD
    offered = () if sent.settings.tool_choice == "none" else [tool.name for tool in sent.tools]
    withheld = [tool.name for tool in tools if tool.name not in offered]
    if withheld or key in journal.records:
        journal.reach(key)
        journal.put(key, withheld)


def _warn_of(reply: ChatReply, request: ChatRequest, name: str) -> None:
    if reply.warning:
        warn(reply.warning)
    if (choice := request.settings.tool_choice) not in (None, "auto"):
        called = [part.name for part in reply.contents if isinstance(part, ToolCall)]
        if not {"none": not called, "required": called}.get(choice, choice in called):
            warn(f"The model of {name!r} did not keep to tool_choice={choice!r}.")


def _cut_if_rubbish(part: Content, tools: Sequence[Tool]) -> Content:
    """Arguments that no tool takes are not sent back whole."""
    if not isinstance(part, ToolCall):
        return part
    if part.malformed is None and len(text := as_json(part.arguments)) > _LONGEST_INVALID:
        try:
            next(tool for tool in tools if tool.name == part.name)._parameters.validate(
                part.arguments
            )
        except (StopIteration, InvalidCallError) as error:
            part = replace(part, arguments={}, malformed=f"({str(error)[:200]}) {text}")
    if part.malformed is not None and len(part.malformed) > _LONGEST_MALFORMED:
        return replace(part, malformed=f"{part.malformed[:_LONGEST_MALFORMED]}...")
    return part


def _with_sound_calls(contents: Sequence[Content], earlier: Sequence[ChatMessage]) -> list[Content]:
    """Some servers give calls no id, or the same one each time."""
    if not any(isinstance(part, ToolCall) for part in contents):
        return list(contents)
    taken = {"", *(call.id for message in earlier for call in message.tool_calls)}
    unique: list[Content] = []
    for part in contents:
        if isinstance(part, ToolCall):
            part = replace(part, id=new_id()) if part.id in taken else part
            taken.add(part.id)
        unique.append(part)
    return unique
