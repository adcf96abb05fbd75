"""The tools by which agents hand over, and reading them back out of a reply."""

from __future__ import annotations  # so that pydantic's parts load at first use

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias
from zlib import crc32

import pydantic

from agentflow import (
    AgentflowError,
    ChatMessage,
    Content,
    ProviderContent,
    ReasoningContent,
    Tool,
    ToolCall,
    ToolContext,
    ToolResult,
    WorkflowBuildError,
    tool,
)

History: TypeAlias = Callable[[list[ChatMessage]], list[ChatMessage] | Awaitable[list[ChatMessage]]]

_NO_PARAMETERS = {"additionalProperties": False}


class Transfer(NamedTuple):
    """A transfer that was made, with the JSON or the note that came with it."""

    target: str
    given: str


class TransferInput:
    """The type whose fields a model fills as a transfer's arguments."""

    def __init__(self, type: Any) -> None:
        def takes_it(data: object) -> None: ...

        takes_it.__annotations__ = {"data": type}
        tool(takes_it, name="input_type")  # which refuses what JSON can't express
        self.type = type
        self.adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(type)
        self.schema = self.adapter.json_schema()
        if "properties" not in self.schema:
            raise WorkflowBuildError(
                f"input_type takes a dataclass, a model or a TypedDict, not {type!r:.80}."
            )
        self.schema.pop("title", None)

    def checked(self, arguments: dict[str, Any]) -> str:
        """The arguments as JSON, if they are valid."""
        written = pydantic.TypeAdapter(dict[str, Any]).dump_json(arguments).decode()
        try:
            self.adapter.validate_json(written)
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise AgentflowError(f"invalid arguments. {'; '.join(problems)}") from None
        return written


@dataclass(frozen=True, slots=True)
class Route:
    """One agent's way to another. `description` tells its model when to take it."""

    description: str
    input: TransferInput | None = None
    history: History | None = None


def transfer_names(agents: Collection[str]) -> dict[str, str]:
    """Each agent's tool. Names that servers can't take, and that would clash, get a checksum."""
    plain = {name: f"transfer_to_{re.sub(r'[^A-Za-z0-9_-]', '_', name)}"[:64] for name in agents}
    uses = Counter(plain.values())
    return {
        name: f"{tool_name[:55]}_{crc32(ascii(name).encode()):08x}"
        if uses[tool_name] > 1 and tool_name != f"transfer_to_{name}"
        else tool_name
        for name, tool_name in plain.items()
    }


def transfer_tools(routes: Mapping[str, Route], names: Mapping[str, str]) -> list[Tool]:
    rivals = {names[target] for target in routes}
    return [_transfer_tool(target, names[target], routes[target], rivals) for target in routes]


def _transfer_tool(target: str, name: str, route: Route, rivals: Collection[str]) -> Tool:
    async def transfer(_context: ToolContext, /, **arguments: Any) -> str:
        first = next(call for call in _context.calls if call.name in rivals)
        if first.id != _context.call_id:
            raise AgentflowError(f"One reply can make one transfer, and {first.name} came first.")
        return taken_over(target, route.input.checked(arguments) if route.input else "")

    is_named = name == transfer_names([target])[target] or target in route.description
    return tool(
        transfer,
        name=name,
        description=route.description if is_named else f"{target}: {route.description}",
        parameters=route.input.schema if route.input else _NO_PARAMETERS,
        ends_turn=True,
    )


def taken_over(target: str, given: str) -> str:
    """A transfer's result, from which `split_off_transfer` reads what was given."""
    return f"{' '.join(target.splitlines())} has taken over.\n{given}".removesuffix("\n")


def guardrail_marks(message: ChatMessage) -> list[ProviderContent]:
    """They keep refused input out of later requests, so they must travel on."""
    own = (part for part in message.contents if isinstance(part, ProviderContent))
    return [part for part in own if part.origin == "agentflow.guardrail" and part.data["hides"]]


def split_off_transfer(
    reply: list[ChatMessage], targets: Mapping[str, str]
) -> tuple[list[ChatMessage], Transfer | None]:
    """The reply as others should see it, and the transfer in it. `targets` are by tool name."""
    calls = {c.id: targets[c.name] for m in reply for c in m.tool_calls if c.name in targets}
    made = (r for m in reply for r in m.tool_results if r.call_id in calls and not r.is_error)
    transfer = next((Transfer(calls[r.call_id], r.text.partition("\n")[2]) for r in made), None)

    def is_plumbing(part: Content) -> bool:
        if isinstance(part, ToolCall):
            return part.id in calls
        return isinstance(part, ToolResult) and part.call_id in calls

    visible = []
    for message in reply:
        kept = tuple(part for part in message.contents if not is_plumbing(part))
        if kept == message.contents:  # even an empty reply, which says that the agent spoke
            visible.append(message)
        elif guardrail_marks(message) or not all(
            isinstance(part, ReasoningContent | ProviderContent) for part in kept
        ):
            visible.append(replace(message, contents=kept))
    return visible, transfer
