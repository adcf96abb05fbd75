"""Which recorded replies assemble rightly: python -m benchmarks.recorded FOLDER.

A file is the body of a streamed reply, named `VENDOR.API.*.sse`, where API is chat, responses or
anthropic. What is right comes from the vendor's own SDK, which assembles the same bytes. Each file
is served whole, a byte at a time, and cut at seeded random places.
"""

import asyncio
import json
import random
import sys
from collections.abc import AsyncIterator, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import anthropic
import httpx2
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from agentflow import ChatClient, ChatMessage, ChatRequest, ModelError
from providers import AnthropicClient, OpenAIChatClient, OpenAIResponsesClient

CUTTINGS = 20
ASKED: Any = [{"role": "user", "content": "Hi"}]


class Outcome(NamedTuple):
    text: str  # without white space, since we put a gap between a reply's parts
    calls: list[tuple[str, Any]]
    is_cut: bool
    tokens: tuple[int, int]


def outcome(text: str, calls: list[tuple[str, Any]], is_cut: bool, *tokens: int) -> Outcome:
    return Outcome("".join(text.split()), calls, is_cut, (tokens[0], tokens[1]))


def sdk_for(api: str, pieces: list[bytes]) -> Any:
    async def body() -> AsyncIterator[bytes]:
        for piece in pieces:
            yield piece

    def respond(request: httpx2.Request) -> httpx2.Response:
        return httpx2.Response(200, content=body(), headers={"content-type": "text/event-stream"})

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(respond))
    kind: Any = anthropic.AsyncAnthropic if api == "anthropic" else openai.AsyncOpenAI
    return kind(base_url="http://127.0.0.1/v1", api_key="none", http_client=http)


async def ours(api: str, pieces: list[bytes]) -> Outcome | str:
    async def write(text: str) -> None:
        streamed.append(text)

    kinds: Any = {"chat": OpenAIChatClient, "responses": OpenAIResponsesClient}
    client: ChatClient = kinds.get(api, AnthropicClient)("m", client=sdk_for(api, pieces))
    streamed: list[str] = []
    try:
        reply = await client.complete(ChatRequest([ChatMessage("user", "Hi")]), write)
    except ModelError as error:
        return type(error).__name__
    message, usage = ChatMessage("assistant", reply.contents), reply.usage
    assert "".join(streamed) == message.text
    calls = [(call.name, call.arguments) for call in message.tool_calls]
    return outcome(message.text, calls, reply.truncated, usage.input_tokens, usage.output_tokens)


async def by_chat_sdk(sdk: Any) -> Outcome | str:
    state = ChatCompletionStreamState[Any]()
    usage: Any = None
    try:
        async for chunk in await sdk.chat.completions.create(
            model="m", messages=ASKED, stream=True
        ):
            for delta in (choice.delta for choice in chunk.choices):
                if isinstance(
                    parts := delta.content, list
                ):  # Mistral's, which this SDK doesn't know
                    delta.content = "".join(p["text"] for p in parts if p["type"] == "text")
                delta.model_extra.clear()
            state.handle_chunk(chunk)
            usage = chunk.usage or usage
    except openai.APIError as error:
        if not (written := getattr(error.body, "get", {}.get)("failed_generation")):
            return "ModelError"
        call = json.loads(written)  # which Groq refused, and which we check and answer ourselves
        return outcome("", [(call["name"], call["arguments"])], False, 0, 0)
    whole: Any = state.current_completion_snapshot
    [choice] = whole.choices
    calls = [
        (c.function.name, json.loads(c.function.arguments)) for c in choice.message.tool_calls or ()
    ]
    tokens = usage.prompt_tokens, usage.completion_tokens
    return outcome(choice.message.content or "", calls, choice.finish_reason == "length", *tokens)


async def by_responses_sdk(sdk: Any) -> Outcome:
    events = [event async for event in await sdk.responses.create(model="m", stream=True)]
    whole = events[-1].response
    calls = [(i.name, json.loads(i.arguments)) for i in whole.output if i.type == "function_call"]
    tokens = whole.usage.input_tokens, whole.usage.output_tokens
    return outcome(whole.output_text, calls, whole.status == "incomplete", *tokens)


async def by_anthropic_sdk(sdk: Any) -> Outcome:
    async with sdk.beta.messages.stream(model="m", max_tokens=1, messages=ASKED) as stream:
        whole = await stream.get_final_message()
    text = "".join(block.text for block in whole.content if block.type == "text")
    calls = [(block.name, block.input) for block in whole.content if block.type == "tool_use"]
    usage = whole.usage
    read = (
        usage.input_tokens
        + (usage.cache_read_input_tokens or 0)
        + (usage.cache_creation_input_tokens or 0)
    )
    return outcome(text, calls, whole.stop_reason == "max_tokens", read, usage.output_tokens)


def cuttings(data: bytes) -> Iterator[list[bytes]]:
    yield [data]
    yield [bytes([byte]) for byte in data]
    for chance in map(random.Random, range(CUTTINGS)):
        cuts = sorted(chance.choices(range(len(data)), k=chance.choice([1, 10, 100])))
        yield [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]


async def check(api: str, data: bytes) -> tuple[bool, str]:
    by_sdk = {"chat": by_chat_sdk, "responses": by_responses_sdk, "anthropic": by_anthropic_sdk}[
        api
    ]
    right = await by_sdk(sdk_for(api, [data]))
    for pieces in cuttings(data):
        if (found := await ours(api, pieces)) != right:
            return False, f"In {len(pieces)} pieces: {found!r:.200}, not {right!r:.200}"
    if isinstance(right, str):
        return True, right
    return True, f"{len(right.text)} characters, {len(right.calls)} calls, tokens {right.tokens}"


def main(folder: Path) -> int:
    results = {
        file.name: asyncio.run(check(file.name.split(".")[1], file.read_bytes()))
        for file in sorted(folder.glob("*.sse"))
    }
    for name, (is_right, detail) in results.items():
        print(f"{'right' if is_right else 'WRONG'}  {name}  {detail}")
    count = sum(is_right for is_right, _ in results.values())
    print(f"{count} of {len(results)} are right.")
    return int(not results or count < len(results))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
