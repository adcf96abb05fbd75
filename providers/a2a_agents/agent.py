"""Someone else's agent as one of ours."""

from collections.abc import Mapping
from copy import deepcopy
from itertools import count
from typing import Any
from urllib.parse import urlsplit

from agentflow import (
    AgentTurn,
    AIAgent,
    Approve,
    ChatMessage,
    ConfigurationError,
    ProviderContent,
    Refuse,
    ToolApprovalRequest,
)
from providers.a2a_agents.reply import Reply

_CARD = "/.well-known/agent-card.json"


class A2AAgent(AIAgent):
    """The A2A agent whose card is under `url`, which gets `headers`. Needs the `a2a` extra.

    It is sent what it has not yet heard, and its replies are recorded like a model's. A question
    of its own pauses the run. `name` is by default the end of the address.
    """

    _calls_tools = False

    def __init__(
        self,
        url: str,
        name: str | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        description: str = "",
    ) -> None:
        try:
            from providers.a2a_agents.exchange import Remote
        except ImportError as error:
            raise ConfigurationError(
                'A2AAgent needs agentflow\'s `a2a` extra: pip install ".[a2a]".'
            ) from error
        url = url.removesuffix(_CARD).rstrip("/") if isinstance(url, str) else ""
        if (address := urlsplit(url)).scheme not in ("http", "https") or not address.hostname:
            raise ConfigurationError("An A2AAgent's url starts with https:// or http://.")
        name = (address.path.rpartition("/")[2] or address.hostname) if name is None else name
        super().__init__(name, description=description)
        self._remote = Remote(url, dict(headers or {}), name)
        self._origin = f"a2a:{address.hostname}{address.path}"

    async def respond(self, turn: AgentTurn) -> None:
        reply, outgoing = self._news(turn.messages)

        async def send(number: int) -> Reply:
            message_id = f"{turn.idempotency_key}-{number}"
            return await self._remote.send(message_id, outgoing, deepcopy(reply), turn.write)

        for number in count():
            reply = await turn.once("a2a", send, number)
            if reply.question is None:
                break
            outgoing = await _answer(turn, reply, self.name)
        text = "\n\n".join(filter(None, reply.texts.values()))
        media = [each for parts in reply.media.values() for each in parts]
        mark = ProviderContent(self._origin, {"context_id": reply.context_id})
        turn.add("assistant", [*filter(None, [text]), *media, mark])

    def _news(
        self, messages: list[ChatMessage]
    ) -> tuple[Reply, list[ChatMessage] | dict[str, Any]]:
        """The remote context, and the messages since its last reply."""
        for index in reversed(range(len(messages))):
            match messages[index].contents[-1:]:
                case [ProviderContent(self._origin, {"context_id": context_id})] if context_id:
                    return Reply(context_id), messages[index + 1 :]
        return Reply(), messages


async def _answer(turn: AgentTurn, reply: Reply, name: str) -> list[ChatMessage] | dict[str, Any]:
    """A remote approval is one here too, so that only those who may approve can give it."""
    if (request := reply.request) is None:
        return [ChatMessage("user", await turn.ask(reply.question, str))]
    if not (request["is_approval"] and request["can_answer"]):
        return {"request_id": request["id"], "text": await turn.ask(reply.question, str)}
    call = request["data"]
    asked = ToolApprovalRequest(call["name"], call["arguments"], call["call_id"], name)
    value = verdict = await turn.ask(asked, bool)
    if isinstance(verdict, Approve):
        value = {"approve": True, "arguments": verdict.arguments}
    elif not isinstance(verdict, bool):  # a refusal, or its time has run out
        value = {"approve": False, "reason": verdict.reason if isinstance(verdict, Refuse) else ""}
    return {"request_id": request["id"], "value": value}
