"""A client for a model that runs inside the process, with no server and no key."""

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import takewhile

import anyio

from agentflow import ChatClient, ChatReply, ChatRequest, ModelError, TextContent, ToolCall, Usage
from providers.local import engine
from providers.local.prompt import NO_TOOL, answer_prompt, forces_a_tool, tool_prompt
from providers.options import check_options
from providers.unsupported import Unsupported

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_DEFAULT_MAX_TOKENS = 1024
_LACKING_SETTINGS = ("seed", "reasoning_effort", "extra_body")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


class LocalChatClient(ChatClient):
    """A client that runs `model`, a Hugging Face repository or folder, with the `local` extra."""

    provider = "mistral.rs"

    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        check_options(model=model)
        self.model = self._source = model
        self._unsupported = Unsupported("The embedded model", _LACKING_SETTINGS)

    def __repr__(self) -> str:
        return f"LocalChatClient({self.model!r})"

    def load(self) -> None:
        """Download and load the model now, rather than stall the process in the first call."""
        engine.load(self._source)

    async def complete(
        self, request: ChatRequest, write: Callable[[str], Awaitable[None]]
    ) -> ChatReply:
        max_tokens = request.max_output_tokens or _DEFAULT_MAX_TOKENS
        prompt = answer_prompt(request, longest_text=max_tokens)  # in characters, so about a third
        model = await anyio.to_thread.run_sync(engine.load, self._source, abandon_on_cancel=True)
        settings = replace(request.settings, max_output_tokens=max_tokens)
        lacking, is_forced = self._unsupported.warning_for(request), forces_a_tool(request)
        usage = Usage()
        if request.tools and settings.tool_choice != "none":
            choice = await model.generate(tool_prompt(request), replace(settings, stop=None))
            usage = choice.usage
            call = _read_choice(choice)
            if call is not None and (is_forced or not _was_just_made(call, request)):
                return ChatReply([call], usage, warning=lacking)
        answer = await model.generate(prompt, settings, write)
        contents = [TextContent(answer.text)] if answer.text else []
        warning = _cut_text_warning(answer.text, max_tokens) if request.output_schema else ""
        return ChatReply(
            contents, usage + answer.usage, answer.truncated, f"{lacking} {warning}".strip()
        )


def _cut_text_warning(reply: str, longest: int) -> str:
    if all(len(json.loads(text)) != longest for text in _JSON_STRING.findall(reply)):
        return ""
    return (
        f"The embedded model's typed reply has a text that was stopped at {longest} characters. "
        "Raise max_output_tokens, or give that field a max_length."
    )


def _read_choice(choice: engine.Generation) -> ToolCall | None:
    if choice.text == NO_TOOL:
        return None
    try:
        written = json.loads(choice.text)
    except ValueError:
        raise ModelError(
            "The embedded model ran out of tokens in the middle of a tool call. Raise "
            "max_output_tokens, or choose a larger model."
        ) from None
    return ToolCall(written["tool"], written["arguments"])


def _was_just_made(call: ToolCall, request: ChatRequest) -> bool:
    """A small model repeats a call for ever rather than use its result."""
    this_turn = takewhile(lambda message: message.role != "user", reversed(request.messages))
    made = (earlier for message in this_turn for earlier in message.tool_calls)
    return any((each.name, each.arguments) == (call.name, call.arguments) for each in made)
