"""The node that gives an agent its turns and keeps its transcript."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from agentflow.agents.output import output_format
from agentflow.agents.progress import merged_progress
from agentflow.agents.responding import Agent, complete_turn
from agentflow.agents.turn import AgentTurn, parts_of
from agentflow.errors import ContentFilterError, GuardrailError, underlying
from agentflow.execution.context import WorkflowContext
from agentflow.execution.record_keys import IF_ABANDONED
from agentflow.execution.scopes import warn
from agentflow.graph.chat_executor import ChatProtocolExecutor
from agentflow.graph.handlers import handler
from agentflow.graph.state_field import state_field
from agentflow.messages.message import ChatMessage, each_once
from agentflow.messages.refusals import refusal_mark
from agentflow.messages.response import AgentResponse
from agentflow.messages.turn import ResetTranscript, Turn
from agentflow.support.shapes import NOTHING, Shape
from agentflow.support.stored_names import stored_as
from agentflow.tools.tool import Tool, ToolLike, as_tools

_REFUSALS = (ContentFilterError, GuardrailError)
_VIEWS = Shape.of(AgentResponse | list[ChatMessage] | str)


class NodeOptions(NamedTuple):
    """The options of `bind_as_executor`."""

    forward: bool
    reassign: bool
    emit_updates: bool
    emit_responses: bool
    tools: tuple[Tool, ...] | Callable[[WorkflowContext], Iterable[ToolLike]]
    keep_transcript: bool


@stored_as("AgentExecutor")
class AgentExecutor(ChatProtocolExecutor):
    """An agent as a chat node."""

    _transcript: list[ChatMessage] = state_field(default_factory=list, stored_as="_transcript")
    # Of an abandoned turn.
    _unsent: list[ChatMessage] = state_field(default_factory=list, stored_as="_unsent")
    _memories: dict[str, Any] = state_field(default_factory=dict, stored_as="_memories")

    def __init__(self, id: str, agent: Agent, options: NodeOptions, **policy: Any) -> None:
        super().__init__(id, **policy)
        self._agent, self._options = agent, options
        self._output = output_format(agent.output_type)

    @handler
    async def forget(self, _: ResetTranscript) -> None:
        self._transcript, self._messages_for_turn, self._memories = [], [], {}
        self._unsent = []

    async def take_turn(self, messages: list[ChatMessage], ctx: WorkflowContext[None]) -> Turn:
        agent, options, call = self._agent, self._options, ctx._call
        call.emit_updates, call.emit_responses = options.emit_updates, options.emit_responses
        transcript = each_once(self._transcript + messages)
        incoming, self._unsent = each_once(self._unsent + messages), []
        if messages and messages[-1].role == "user" and len(transcript) == len(self._transcript):
            warn(
                f"{self.id!r} was sent only messages that it already holds, so it didn't hear them "
                "again. To repeat one, send its text or a new ChatMessage."
            )

        refused = messages[-1].refused if messages else None
        if refused == "input" or (refused == "call" and self._output is None):  # nothing to answer
            self._transcript = transcript if options.keep_transcript else []
            refusal = AgentResponse(messages[-1:])
            return Turn(incoming if options.forward else refusal.messages, refusal)

        def kept_so_far() -> list[ChatMessage]:
            record = root.journal.records.get(IF_ABANDONED)
            return list(record["_transcript"][len(transcript) :]) if record else []

        def keep_if_abandoned(earlier: list[ChatMessage], added: list[ChatMessage]) -> None:
            """If the user moves on from this turn, the agent must still know which tools ran."""
            if root.outer is not None:
                call.node.run.note_progress(added)
                return
            if earlier and (added := merged_progress(earlier, added)) == earlier:
                return
            kept = transcript + added if options.keep_transcript else []
            unsent = incoming + added if options.forward and options.keep_transcript else []
            root.journal.put(IF_ABANDONED, call.fields | {"_transcript": kept, "_unsent": unsent})

        root = call.path.root
        turn = AgentTurn(
            agent.name,
            transcript,
            self._memories,
            tools=as_tools(options.tools(ctx)) if callable(options.tools) else options.tools,
            output=self._output,
            reassign=options.reassign,
            on_progress=partial(keep_if_abandoned, kept_so_far()),  # by earlier attempts
            middleware=agent._middleware,
        )
        added = parts_of(turn).transcript.added
        try:
            response = await complete_turn(agent, turn)
        except BaseException as error:
            is_new = IF_ABANDONED not in root.journal.records
            if is_new and root.outer is None and isinstance(underlying(error), _REFUSALS):
                root.journal.put(IF_ABANDONED, call.fields | self._without(messages))
            elif not isinstance(error, Exception) or (added and added[-1].tool_results):
                keep_if_abandoned(kept_so_far(), added)
            raise
        if options.keep_transcript:
            self._transcript, self._memories = (
                transcript + added,
                parts_of(turn).transcript.memories,
            )
        keep_if_abandoned(kept_so_far(), added)
        return Turn((incoming if options.forward else []) + response.messages, response)

    def _without(self, refused: list[ChatMessage]) -> dict[str, Any]:
        """A transcript that hides these, since a team would send them again at every turn."""
        hidden = each_once(self._transcript + refused)[len(self._transcript) :]
        mark = ChatMessage("assistant", refusal_mark(None, hidden), author_name=self._agent.name)
        kept = [*self._transcript, *hidden, mark] if self._options.keep_transcript else []
        return {"_transcript": kept, "_unsent": self._unsent}

    def _sent_types(self) -> Shape:
        value = NOTHING if self._output is None else Shape.of(self._agent.output_type)
        return Shape.union([value, _VIEWS])

    def _returned_types(self) -> Shape:
        return self._sent_types()

    def _named_types(self) -> list[Any]:
        fixed = () if callable(self._options.tools) else self._options.tools
        offered = [hint for tool in fixed for hint in tool._types]
        return [*super()._named_types(), *self._agent.types, *offered]
