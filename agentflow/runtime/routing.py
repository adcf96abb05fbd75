"""The sender's side of an edge: who gets a message, and in what form."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

from agentflow.errors import ContractError
from agentflow.execution.scopes import current_call
from agentflow.graph.edges import Chooser, Edge, EdgeGroup
from agentflow.graph.node import Node
from agentflow.messages.message import ChatMessage, as_messages, is_chat_input
from agentflow.messages.response import AgentResponse
from agentflow.messages.turn import Turn, TurnToken, default_view
from agentflow.runtime.state import Cue, Envelope
from agentflow.support.copies import copy_message
from agentflow.support.shapes import type_name
from agentflow.support.writes import ABSENT

_NOT_ASKED = range(0)


class Routing:
    """One message's way through its sender's edges."""

    __slots__ = (
        "_cue",
        "_message",
        "_messages",
        "_sender",
        "chose_none",
        "has_taker",
        "turned_away",
    )

    def __init__(self, sender: Node, message: Any, cue: Cue) -> None:
        self._sender = sender
        self._message = message
        self._cue = max(cue, cue_of(message)) if isinstance(message, TurnToken) else cue
        self._messages: list[ChatMessage] | None = None
        self.has_taker = False  # some target handles the type, whatever its condition says
        self.chose_none = False  # a selector did
        self.turned_away: str | None = None  # a target that was chosen, but can't take the type

    async def follow(self, target_id: str | None) -> list[Envelope]:
        sender = self._sender
        envelopes: list[Envelope] = []
        for group in sender.groups if target_id is None else [sender.group_by_target[target_id]]:
            edges = await self._select(group, group.selector) if group.selector else group.edges
            for edge in edges:
                envelope = self._address(edge)
                if envelope is None:
                    if group.selector or (group.is_switch and edge.condition is None):
                        self.turned_away = edge.target
                    continue
                if edge.condition is None or await self._ask(edge.condition):
                    if target_id in (None, edge.target):
                        envelopes.append(envelope)
                    if group.is_switch:
                        break
        return envelopes

    def _address(self, edge: Edge) -> Envelope | None:
        sender, message = self._sender, self._message
        target = sender.targets[edge.target]
        join = None if edge.join is None else sender.first_join + edge.join
        envelope = Envelope(sender.id, target.id, message, self._cue, join)
        if target.takes_tokens and not target.is_chat and target.boundary is not sender.boundary:
            envelope.with_token = self._brings_token  # as it would if that workflow ran alone
        if target.is_chat and (isinstance(message, Turn) or is_chat_input(message)):
            envelope.with_token = self._brings_token
            if isinstance(message, Turn) or target.buffers(message):
                envelope.payload, envelope.is_conversation = self._as_messages(), True
        elif isinstance(message, Turn):
            view = message.view(lambda view: _fits(view, target, edge))
            if view is ABSENT:
                return None
            envelope.payload = view
            envelope.is_conversation = view is message.messages and target.takes(view)
        elif not _fits(message, target, edge):
            return None
        self.has_taker = True
        return envelope

    @property
    def _brings_token(self) -> bool:
        return self._cue is not Cue.BUFFER and not self._sender.runs_turns

    def _as_messages(self) -> list[ChatMessage]:
        """Made once, so that text fanned out to several agents is one message when they meet."""
        if self._messages is None:
            message = self._message
            self._messages = message.messages if isinstance(message, Turn) else as_messages(message)
        return self._messages

    async def _ask(self, chooser: Chooser, *arguments: object, otherwise: object = False) -> Any:
        message = self._message
        if chooser.sees is None:
            view = default_view(message)
        elif isinstance(message, Turn):
            view = message.view(chooser.sees.accepts)
        else:
            view = message if chooser.sees.accepts(message) else ABSENT
        if view is ABSENT:
            return otherwise
        try:
            answer = chooser.function(copy_message(view), *arguments)
            return await answer if inspect.isawaitable(answer) else answer
        except Exception as error:
            hint = ", whose .value is the typed output" * isinstance(view, AgentResponse)
            place = f"in {chooser.name} on its edges, given {type_name(view)}{hint}"
            if (call := current_call.get()) is not None:
                call.node.note_place(error, place)
            raise

    async def _select(self, group: EdgeGroup, selector: Chooser) -> Sequence[Edge]:
        if not any(map(self._address, group.edges)):
            return ()
        edges = {edge.target: edge for edge in group.edges}
        answer = await self._ask(selector, list(edges), otherwise=_NOT_ASKED)
        is_list = isinstance(answer, Iterable) and not isinstance(answer, str)
        chosen = list(answer) if is_list else answer
        if not is_list or not all(isinstance(id, str) and id in edges for id in chosen):
            raise ContractError(
                f"The selector after {self._sender.id!r} returned {chosen!r}. It must return a "
                f"list of ids from {list(edges)}."
            )
        self.chose_none = not chosen and answer is not _NOT_ASKED
        return [edges[target] for target in dict.fromkeys(chosen)]


def _fits(payload: object, target: Node, edge: Edge) -> bool:
    return target.takes(payload) or (edge.join is not None and target.takes([payload]))


def cue_of(token: TurnToken) -> Cue:
    return Cue.SPEAK if token.emit_events else Cue.SPEAK_QUIETLY
