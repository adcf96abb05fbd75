"""The help that the embedded model needs to work at a support desk."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from agentflow import AgentflowError, ChatClient, ChatMessage, ChatReply, ChatRequest
from orchestrations.example_routing import ExampleRouting

NO_TOOL = "no tool"
_LONGEST_REPLY = 120  # tokens
_REPEATING = [
    ChatMessage("system", "Repeat each message."),
    ChatMessage("user", "Your parcel left today."),
    ChatMessage("assistant", "Your parcel left today."),
]


class GuidedClient(ChatClient):
    """A client that shows a small model only the latest message, and the tool that it matches.

    After a tool it only relays the result. Given more, it mixes up the messages, takes the first
    tool whatever was asked, and answers with the customer's own words.
    """

    def __init__(self, client: ChatClient, tools_by_example: ExampleRouting) -> None:
        self._client = client
        self._tools_by_example = tools_by_example
        self.model, self.provider = client.model, client.provider

    async def complete(
        self, request: ChatRequest, write: Callable[[str], Awaitable[None]]
    ) -> ChatReply:
        return await self._client.complete(await self._guided(request), write)

    async def _guided(self, request: ChatRequest) -> ChatRequest:
        system, last = request.messages[0], request.messages[-1]
        if last.tool_results:
            results = " ".join(result.text for result in last.tool_results)
            return ChatRequest(
                [*_REPEATING, ChatMessage("user", results)], max_output_tokens=_LONGEST_REPLY
            )
        customers = (
            m for m in reversed(request.messages) if m.role == "user" and not m.author_name
        )
        message, name = next(customers, last), None
        with suppress(AgentflowError):  # routing has warned that the embedder fails
            name = await self._tools_by_example.match(message.text)
        tools = [tool for tool in request.tools if tool.name == name] or request.tools
        offered = () if name == NO_TOOL else tools
        return ChatRequest([system, message], offered, max_output_tokens=_LONGEST_REPLY)
