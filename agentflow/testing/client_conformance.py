"""What every model client must do, as tests that its author can run."""

import anyio
import anyio.lowlevel
from pydantic import BaseModel

from agentflow.clients.client import ChatClient
from agentflow.messages.contents import (
    CitationContent,
    ProviderContent,
    ReasoningContent,
    ToolCall,
    ToolResult,
)
from agentflow.messages.message import ChatMessage
from agentflow.models.model import ChatReply, ChatRequest
from agentflow.models.retries import with_model_retries
from agentflow.models.settings import ModelSettings
from agentflow.testing.plain_tests import given
from agentflow.tools.tool import tool

_STORY, _ROOM = "Tell a long story about a lighthouse.", 60


class _Capital(BaseModel):
    city: str


@tool(name="get_weather")
def _get_weather(city: str) -> str:
    """Get the weather in a city."""
    return f"It is sunny in {city}."


_check = given(lambda suite: suite.make_client())


class ClientConformance:
    """A client's test suite. Subclass it under a name `Test...`, and implement `make_client`.

    It makes about 15 short calls, which any model that can call tools can answer. Have that model
    think as little as it can, since replies are limited to a few tokens.
    """

    def make_client(self) -> ChatClient:
        """A new client, on a real model or on a server that stands in for one."""
        raise NotImplementedError

    @_check
    async def test_what_it_streams_is_its_reply(self, client: ChatClient) -> None:
        """And its tokens are counted."""
        pieces, reply = await _complete(client, _asking("Name a colour, in one sentence."))
        assert "".join(pieces) == ChatMessage("assistant", reply.contents).text != ""
        assert min(reply.usage.input_tokens, reply.usage.output_tokens) > 0

    @_check
    async def test_a_reply_at_its_limit_says_so(self, client: ChatClient) -> None:
        """By `truncated`."""
        assert (await _complete(client, _asking(_STORY, 16)))[1].truncated

    @_check
    async def test_a_tool_is_called_and_its_result_goes_back(self, client: ChatClient) -> None:
        """With `tool_choice`, and then with no tools on offer."""
        settings = ModelSettings(tool_choice=_get_weather.name, max_output_tokens=_ROOM)
        question = ChatMessage("user", "What is the weather in Paris?")
        _, reply = await _complete(
            client, ChatRequest([question], [_get_weather], settings=settings)
        )
        calls = (message := ChatMessage("assistant", reply.contents)).tool_calls
        assert {(call.name, *call.arguments) for call in calls} == {(_get_weather.name, "city")}
        results = [ChatMessage("tool", ToolResult(call.id, "Sunny.")) for call in calls]
        request = ChatRequest([question, message, *results], max_output_tokens=_ROOM)
        assert (await _complete(client, request))[1].contents

    @_check
    async def test_a_typed_reply_fits_its_schema(self, client: ChatClient) -> None:
        """Within an agent's retries."""
        agent = client.as_agent(output_type=_Capital, max_output_tokens=_ROOM)
        assert (await agent.run("What is the capital of France?")).value.city

    @_check
    async def test_it_takes_over_another_clients_conversation(self, client: ChatClient) -> None:
        """With that one's ids, reasoning and own data, and an empty and a failed result."""
        ids = "functions.weather:0", "call_" + "x" * 80
        calls = [ToolCall(_get_weather.name, {"city": "Zürich"}, id) for id in ids]
        foreign = ProviderContent("another vendor", {"items": 1, "blocks": 1, "message": 1})
        messages = [
            ChatMessage("system", "Be brief."),
            ChatMessage("user", "What is the weather in Zürich?"),
            ChatMessage("assistant", [ReasoningContent("I will look."), *calls, foreign]),
            ChatMessage("tool", ToolResult(ids[0], "")),
            ChatMessage("tool", ToolResult(ids[1], "Error: no such city.", is_error=True)),
            ChatMessage("user", "Never mind."),
            ChatMessage("assistant", ["Fine.", CitationContent("https://example.com")]),
            ChatMessage("user", "Say hello."),
            ChatMessage("user", "In one word."),
        ]
        for tools in ([_get_weather], []):
            request = ChatRequest(messages, tools, max_output_tokens=_ROOM)
            assert (await _complete(client, request))[1].contents

    @_check
    async def test_calls_at_once_all_finish(self, client: ChatClient) -> None:
        """Each with its own text."""

        async def ask(thing: str) -> None:
            pieces, reply = await _complete(client, _asking(f"Name a {thing}.", 16))
            assert "".join(pieces) == ChatMessage("assistant", reply.contents).text != ""

        async with anyio.create_task_group() as tasks:
            for thing in ("bird", "fruit", "city"):
                tasks.start_soon(ask, thing)

    @_check
    async def test_it_works_after_it_was_stopped_or_closed(self, client: ChatClient) -> None:
        """What `write` raises comes out as it is, and a cancellation ends a call."""

        async def fail(text: str) -> None:
            raise failure

        async def cancel(text: str) -> None:
            scope.cancel()
            await anyio.lowlevel.checkpoint()

        failure, raised = KeyError("the caller's own"), None
        try:
            await with_model_retries(client.retry, lambda: client.complete(_asking(_STORY), fail))
        except Exception as error:
            raised = error
        assert raised is failure
        with anyio.CancelScope() as scope:
            await with_model_retries(client.retry, lambda: client.complete(_asking(_STORY), cancel))
        assert scope.cancelled_caught
        await client.aclose()
        assert (await _complete(client, _asking("Name a colour.", 16)))[1].contents


def _asking(text: str, most_tokens: int = _ROOM) -> ChatRequest:
    return ChatRequest([ChatMessage("user", text)], max_output_tokens=most_tokens)


async def _complete(client: ChatClient, request: ChatRequest) -> tuple[list[str], ChatReply]:
    async def write(text: str) -> None:
        pieces.append(text)

    async def attempt() -> ChatReply:
        pieces.clear()
        return await client.complete(request, write)

    pieces: list[str] = []
    return pieces, await with_model_retries(client.retry, attempt)
