"""A workflow as an agent."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from agentflow.agents.agent import AIAgent
from agentflow.agents.transcript import Transcript
from agentflow.agents.turn import AgentTurn, parts_of
from agentflow.agents.view import view_for
from agentflow.codec.decoder import unseal
from agentflow.codec.sealed import Sealed
from agentflow.events import (
    AgentResponseDiscardedEvent,
    AgentResponseEvent,
    AgentResponseUpdateEvent,
    ReasoningUpdateEvent,
    ToolCallEvent,
    ToolResultEvent,
    WorkflowEvent,
)
from agentflow.execution.journal import JournalPath
from agentflow.execution.scopes import warn
from agentflow.graph.plan import Plan
from agentflow.messages.contents import CitationContent, Media, TextContent
from agentflow.messages.message import MESSAGE_LIST, ChatMessage, closing_messages, media_in
from agentflow.messages.refusals import marks_in
from agentflow.messages.response import AgentResponse
from agentflow.messages.texts import as_text
from agentflow.models.events import ModelCallEvent
from agentflow.runtime.arrivals import address_input, input_from_messages
from agentflow.runtime.checkpoints.packing import Packer
from agentflow.runtime.checkpoints.unpacking import Unpacker
from agentflow.runtime.nested import NestedScope, run_nested
from agentflow.runtime.state import RunState
from agentflow.support.shapes import Shape

_AS_IT_GOES = (
    AgentResponseUpdateEvent,
    AgentResponseDiscardedEvent,
    ToolCallEvent,
    ToolResultEvent,
    ReasoningUpdateEvent,
)
_CONTENTS = Shape.of(TextContent | Media | list[TextContent | Media])


class WorkflowAgent(AIAgent):
    """An agent whose turn gives a run the new messages, and replies with its new outputs.

    The run's state is a memory of the conversation, so the agent itself holds nothing.
    """

    _calls_tools = False

    def __init__(self, plan: Plan, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self._plan = plan

    async def respond(self, turn: AgentTurn) -> None:
        _, transcript, models, _ = parts_of(turn)
        if models.settings is not None:
            warn(f"The settings did nothing, as {self.name!r} is a workflow and has no model.")
        unpacker = Unpacker(self._plan)
        state, heard, unheard = self._restore(transcript, unpacker)
        for warning in unpacker.changes.warnings(state):
            warn(warning)
        start, said = (
            self._plan.start,
            view_for(self.name, unheard, transcript.reassign, transcript.all_names),
        )
        envelope = address_input(start, input_from_messages(start, said), take_turn=True)
        state.inbox.append(envelope)
        if MESSAGE_LIST.accepts(envelope.payload):
            heard |= {m.id: None for m in envelope.payload if m.role == "assistant"}
        streamed: set[str] = set()
        async with parts_of(turn).scope.attempt.child("run") as path:
            await run_nested(self._scope(turn, path, streamed), state)
        for message in _answers_in(state.outputs):
            if message.id not in heard:
                heard[message.id] = None
                await _say(message, transcript, is_streamed=message.id in streamed)
        state.outputs, transcript.has_reply = [], True
        last = next((m.id for m in reversed(transcript.added or transcript.earlier)), "")
        memory = {
            "last": last,
            "heard": list(heard),
            "slots": unpacker.changes.unclaimed | Packer(self._plan.names).at_rest(state),
        }
        transcript.memories[self.name] = Sealed(memory, self._plan.names())

    @property
    def types(self) -> list[Any]:
        return [*super().types, *self._plan.named_types()]

    def _restore(
        self, transcript: Transcript, unpacker: Unpacker
    ) -> tuple[RunState, dict[str, None], list[ChatMessage]]:
        """The run, the ids of the answers it has seen, and the messages it has not."""
        conversation = [*transcript.earlier, *transcript.added]
        if self.name in transcript.memories:
            what = f"the state of {self.name!r}"
            memory = unseal(transcript.memories[self.name], self._plan.names(), what)
            unheard = list(takewhile(lambda m: m.id != memory["last"], reversed(conversation)))
            if len(unheard) < len(conversation):  # or else the conversation was replaced
                state = unpacker.state(memory["slots"])
                return state, dict.fromkeys(memory["heard"]), unheard[::-1]
        return RunState(lineage=""), {}, conversation

    def _scope(self, turn: AgentTurn, path: JournalPath, streamed: set[str]) -> NestedScope:
        outer, transcript, _, _ = parts_of(turn)

        def lets_out(event: WorkflowEvent) -> bool:
            if isinstance(event, AgentResponseUpdateEvent):
                streamed.add(event.update.message_id)
                if transcript.sink.reader is not None:
                    transcript.sink.reader.put(event.update)
            if isinstance(event, AgentResponseDiscardedEvent):
                transcript.sink.tell_reader_to_discard(event.message_id)
            if isinstance(event, _AS_IT_GOES):
                return outer.emits_updates
            return outer.emits_responses or not isinstance(
                event, AgentResponseEvent | ModelCallEvent
            )

        node, is_own_node = outer.node, transcript.on_progress is not None
        prefix = self.name if node is None else node.id if is_own_node else f"{node.id}/{self.name}"
        scope = NestedScope(
            self._plan,
            node.run if node else None,
            prefix,
            path,
            lets_out,
            outer.count,
            transcript.on_progress,
        )
        scope.deps, scope.metadata, scope.middleware = outer.deps, outer.metadata, outer.middleware
        scope.connections = outer.connections
        scope.reader = node.run.reader if node else transcript.sink.reader  # to wait for room in
        return scope


def _answers_in(outputs: list[Any]) -> Iterator[ChatMessage]:
    for output in outputs:
        if isinstance(output, ChatMessage):
            yield output
        elif isinstance(output, AgentResponse) or (output and MESSAGE_LIST.accepts(output)):
            messages = output.messages if isinstance(output, AgentResponse) else output
            yield from (message for message in messages if message.role == "assistant")
            if messages and messages[-1].role == "tool":
                yield from closing_messages(messages)
        elif output and _CONTENTS.accepts(output):
            yield ChatMessage("assistant", output)
        else:
            yield ChatMessage("assistant", as_text(output))


async def _say(message: ChatMessage, transcript: Transcript, is_streamed: bool) -> None:
    """Without its calls and reasoning, which are the workflow's own business."""
    media = media_in(message)
    if not (message.text.strip() or media):
        return
    transcript.sink.message_id = message.id  # so that a reader can tell that it has seen it
    # An inner agent's tokens reached the run when they were made, unless it was told to be quiet.
    if not is_streamed and (message.author_name is None or transcript.sink.reader is not None):
        await transcript.sink.write(message.text)
    text = [TextContent(message.text)] if message.text else []
    sources = [part for part in message.contents if isinstance(part, CitationContent)]
    transcript.add("assistant", [*text, *media, *sources, *marks_in(message)])
