"""A `ChatRequest` as a Messages request body."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agentflow import ChatMessage, ChatRequest
from providers.anthropic_api.messages import THINKING, system_and_turns
from providers.anthropic_api.models import Traits
from providers.api.repairs import UNNAMED_CHOICES, with_schema_in_prompt, with_valid_ids
from providers.api.strict_schema import strict_form
from providers.api.titles import without_needless_titles

Json = dict[str, Any]

_CALL_ID = "[A-Za-z0-9_-]+"
_CACHED = {"cache_control": {"type": "ephemeral"}}
_BUDGETS = {
    "minimal": 1024,
    "low": 2048,
    "medium": 8192,
    "high": 16_000,
    "xhigh": 24_000,
    "max": 24_000,
}
_LEAST_BUDGET = 1024
_MOST_UNIONS = 16  # in a schema that constrains the reply
_SAMPLING = ("temperature", "top_p", "seed")  # none of which version 2026-10-21 of the API takes
_FORCED = ("any", "tool")


@dataclass
class MessagesRequest:
    """The `body` for `request`, and the names of the settings that had to be `left_out`.

    A model that takes no schema gives a typed reply by calling `answer_tool`, if it can be made to.
    """

    request: ChatRequest
    traits: Traits
    origin: str
    hosted_tools: Sequence[Json]
    caches: bool
    with_thinking: bool = True  # that of earlier replies
    answer_tool: str = ""
    left_out: list[str] = field(default_factory=list)
    body: Json = field(init=False)

    def __post_init__(self) -> None:
        tokens = self.request.max_output_tokens or self.traits.default_tokens
        self.body = {"max_tokens": tokens, "tools": [*self._own_tools(), *self.hosted_tools]}
        self._add_choice()
        self._add_schema()
        self._add_messages()
        self._add_thinking()
        self._add_stops()
        self._add_used_tools()
        if self.caches:
            self._mark_for_cache()
        self.body = {name: part for name, part in self.body.items() if part not in ([], {})}

    def _own_tools(self) -> list[Json]:
        return [_tool(t.name, t.description, t.parameters) for t in self.request.tools]

    def _add_choice(self) -> None:
        settings, request = self.request.settings, self.request
        if not self.body["tools"]:
            return
        name = settings.tool_choice
        kind = (
            {None: "auto", "required": "any"}.get(name, name) if name in UNNAMED_CHOICES else "tool"
        )
        if kind in _FORCED and not self.traits.can_force_tool:
            which = f"the tool {name}" if kind == "tool" else "one of your tools"
            nudge = ChatMessage("user", f"Call {which} now.")
            self.request, kind = replace(request, messages=[*request.messages, nudge]), "auto"
        choice: Json = {"type": kind, "name": name} if kind == "tool" else {"type": kind}
        if settings.parallel_tool_calls is False and kind != "none":
            choice["disable_parallel_tool_use"] = True
        self.body["tool_choice"] = choice

    def _add_schema(self) -> None:
        if (schema := without_needless_titles(self.request.output_schema)) is None:
            return
        if self.traits.takes_schema and (constraint := _as_constraint(schema)):
            self.body["output_config"] = {"format": {"type": "json_schema", "schema": constraint}}
        elif self.traits.can_force_tool and not self._effort:
            self._add_answer_tool(schema)
        else:
            self.request = with_schema_in_prompt(self.request)

    def _add_answer_tool(self, schema: Json) -> None:
        self.answer_tool, choice = "final_answer", self.body.get("tool_choice", {"type": "none"})
        while any(tool["name"] == self.answer_tool for tool in self.body["tools"]):
            self.answer_tool += "_"
        if choice["type"] == "none":
            self.body["tool_choice"] = {"type": "tool", "name": self.answer_tool}
        elif choice["type"] == "auto":
            choice["type"] = "any"
        elif choice["type"] == "any":  # one of the agent's own must come first
            return
        self.body["tools"].append(_tool(self.answer_tool, "Give your final answer.", schema))

    def _add_messages(self) -> None:
        self.body["system"], self.body["messages"] = system_and_turns(
            with_valid_ids(self.request.messages, _CALL_ID),
            self.origin,
            with_thinking=self.with_thinking,
            cites=self.request.output_schema is None,  # the two can't be had together
        )

    @property
    def _effort(self) -> str | None:
        effort = self.request.settings.reasoning_effort
        return None if effort == "none" else effort

    def _add_thinking(self) -> None:
        if self.traits.thinks_unasked and self.request.settings.reasoning_effort == "none":
            self.body.setdefault("output_config", {})["effort"] = "low"
            self.left_out.append("reasoning_effort='none' (it thinks as little as it can)")
        if (effort := self._effort) is None:
            return
        budget = min(_BUDGETS.get(effort, 0), self.body["max_tokens"] * 3 // 4)
        if self.traits.thinking == "adaptive":
            nearest = {"minimal": "low", "xhigh": "xhigh" if self.traits.has_xhigh else "max"}
            self.body["thinking"] = {"type": "adaptive", "display": "summarized"}
            self.body.setdefault("output_config", {})["effort"] = nearest.get(effort, effort)
        elif self.traits.thinking == "none" or budget < _LEAST_BUDGET:
            self.left_out.append("reasoning_effort")
        elif self.body.get("tool_choice", {}).get("type") not in _FORCED and self._began_thinking():
            self.body["thinking"] = {"type": "enabled", "budget_tokens": budget}

    def _began_thinking(self) -> bool:
        """Thinking on a budget can't start in the middle of a round of tool calls."""
        turns, start = self.body["messages"], None
        for index in range(len(turns) - 1, 0, -2):
            if turns[index]["content"][0]["type"] != "tool_result":
                break
            start = turns[index - 1]
        return start is None or start["content"][0]["type"] in THINKING

    def _add_stops(self) -> None:
        settings = self.request.settings
        self.left_out += [name for name in _SAMPLING if getattr(settings, name) is not None]
        stop = [settings.stop] if isinstance(settings.stop, str) else list(settings.stop or ())
        self.body["stop_sequences"] = [each for each in stop if each.strip()]
        self.left_out += ["stop"] * (self.body["stop_sequences"] != stop)

    def _add_used_tools(self) -> None:
        """Some hosts refuse calls in a conversation that declares no tools."""
        blocks = (block for turn in self.body["messages"] for block in turn["content"])
        used = dict.fromkeys(block["name"] for block in blocks if block["type"] == "tool_use")
        if used and not self.body["tools"]:
            self.body["tools"] = [_tool(name, "No longer offered.", {}) for name in used]
            self.body["tool_choice"] = {"type": "none"}

    def _mark_for_cache(self) -> None:
        """The instructions, for other conversations, and all of this one, for its next request."""
        for blocks in (
            self.body["system"] or self.body["tools"],
            self.body["messages"][-1]["content"],
        ):
            if blocks and blocks[-1].get("type") not in THINKING:
                blocks[-1] = blocks[-1] | _CACHED


def _tool(name: str, description: str, schema: Json) -> Json:
    schema = {"type": "object"} | without_needless_titles(schema)
    return {"name": name, "description": description, "input_schema": schema}


def _as_constraint(schema: Json) -> Json | None:
    """None if the API can't hold a reply to it."""
    import anthropic

    strict = strict_form(schema)
    if (
        strict is None
        or _is_recursive(strict)
        or json.dumps(strict).count('"anyOf"') > _MOST_UNIONS
    ):
        return None
    return anthropic.transform_schema(strict)


def _is_recursive(schema: Json) -> bool:
    texts = {name: json.dumps(part) for name, part in schema.get("$defs", {}).items()}
    while leaves := [n for n, t in texts.items() if not any(f'/{other}"' in t for other in texts)]:
        texts = {name: text for name, text in texts.items() if name not in leaves}
    return bool(texts) or '"$ref": "#"' in json.dumps(schema)
