"""Servers that stand in for vendors: each refuses what its vendor would, and replies in its shape.

The rules are from the vendors' documentation, their SDKs' types and their error messages.
"""

import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, pairwise

from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider

from providers import AnthropicClient, OpenAIChatClient, OpenAIResponsesClient, PydanticAIClient
from tests.wire import chunk

_serial = count()


@dataclass
class Asked:
    tools: list
    is_forced: bool
    is_typed: bool
    most_tokens: int | None


@dataclass
class Plan:
    text: str = ""
    calls: list = field(default_factory=list)  # of names and arguments
    is_cut: bool = False


def cooperate(asked):
    if asked.is_forced:
        return Plan(calls=[(asked.tools[-1], {"city": "Paris"})])
    if asked.is_typed:
        return Plan('{"city": "Paris"}')
    return Plan("Once upon a time.", is_cut=(asked.most_tokens or 99) <= 16)


def require(condition, rule):
    if not condition:
        raise ValueError(rule)


def pieces(text):
    return re.findall(r"(?s).{1,5}", text)


def secret(vendor):
    """What only that vendor may get back. Its length and letters suit base64."""
    return f"OWN{vendor}OF{next(_serial)}".ljust(32, "A")


def answered_in_order(calls, results):
    require(len(set(calls)) == len(calls), "ids of calls must be unique")
    require(sorted(calls) == sorted(results), "each call needs its result, in the next messages")


class Chat:
    """Chat Completions, as `name` has it."""

    def __init__(self, name):
        self.name = name
        self._ids = {"openai": ".{1,40}", "mistral": "[A-Za-z0-9]{9}"}.get(name, ".+")

    def read(self, body):
        messages, waiting = body["messages"], []
        for message in messages:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a result must follow its call")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, "each call needs its result")
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
            self._check(message)
        roles = [message["role"] for message in messages]
        require(
            not waiting and roles[-1] in ("user", "tool"), "the last must be a user's or a result"
        )
        if self.name != "openai":
            twice = {("user", "user"), ("assistant", "assistant"), ("tool", "user")}
            require(
                not twice & set(pairwise(roles)) and "system" not in roles[1:], "roles alternate"
            )
        tools, choice = (
            [t["function"]["name"] for t in body.get("tools", ())],
            body.get("tool_choice"),
        )
        require(tools or not {"tool_choice", "parallel_tool_calls"} & body.keys(), "needs tools")
        most = body.get("max_completion_tokens", body.get("max_tokens"))
        return Asked(tools, choice not in (None, "auto", "none"), "response_format" in body, most)

    def _check(self, message):
        calls = message.get("tool_calls") or ()
        for call in calls:
            require(re.fullmatch(self._ids, call["id"]), "an invalid id")
            require(re.fullmatch(r"[\w-]{1,64}", call["function"]["name"]), "an invalid name")
            require(
                isinstance(json.loads(call["function"]["arguments"]), dict), "invalid arguments"
            )
        if calls and self.name == "gemini":
            require(calls[0].get("extra_content"), "a call needs its thought_signature")
        if calls and self.name == "deepseek":
            require("reasoning_content" in message, "reasoning_content must be passed back")
        if self.name in ("openai", "mistral"):
            require(message.keys() <= {"role", "content", "tool_calls"}, "an unknown field")
        for part in message["content"] if isinstance(message.get("content"), list) else ():
            is_pdf = part.get("file", {}).get("file_data", "").startswith("data:application/pdf")
            require(part["type"] != "file" or is_pdf, "only PDF is taken")

    def write(self, plan, body):
        own = secret(self.name)
        yield chunk(
            **{
                "deepseek": {"reasoning_content": own},
                "mistral": {
                    "content": [{"type": "thinking", "thinking": [{"type": "text", "text": own}]}]
                },
                "openrouter": {"reasoning_details": [{"type": "reasoning.encrypted", "data": own}]},
            }.get(self.name, {"role": "assistant"})
        )
        yield from (chunk(content=piece) for piece in pieces(plan.text))
        for index, (name, arguments) in enumerate(plan.calls):
            number = next(_serial)
            ids = {"mistral": f"{number:09}", "openrouter": f"functions.{name}:{number}{'x' * 40}"}
            call = {"index": index, "id": ids.get(self.name, f"call_{number}"), "type": "function"}
            if self.name == "gemini" and not index:
                call["extra_content"] = {"google": {"thought_signature": own}}
            yield chunk(
                tool_calls=[call | {"function": {"name": name, "arguments": json.dumps(arguments)}}]
            )
        yield chunk("length" if plan.is_cut else "tool_calls" if plan.calls else "stop")
        yield {
            "choices": [],
            "usage": {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12},
        }


class Responses:
    name = "responses"

    def read(self, body):
        items = body["input"]
        calls, results = (
            [item["call_id"] for item in items if item.get("type") == kind]
            for kind in ("function_call", "function_call_output")
        )
        answered_in_order(calls, results)
        require(all(len(id) <= 64 for id in calls), "an id is too long")
        for item, following in pairwise([*items, {}]):
            if item.get("type") == "reasoning":
                require(item.get("encrypted_content") and following.get("id"), "needs its partner")
        tools, choice = [tool["name"] for tool in body.get("tools", ())], body.get("tool_choice")
        is_forced = choice not in (None, "auto", "none")
        return Asked(tools, is_forced, "text" in body, body.get("max_output_tokens"))

    def write(self, plan, body):
        items = [{"type": "reasoning", "summary": [], "encrypted_content": secret(self.name)}]
        if plan.text:
            text = {"type": "output_text", "text": plan.text}
            items.append({"type": "message", "role": "assistant", "content": [text]})
        for name, arguments in plan.calls:
            call = {
                "name": name,
                "arguments": json.dumps(arguments),
                "call_id": f"call_{next(_serial)}",
            }
            items.append({"type": "function_call", **call})
        yield from ({"type": "response.output_text.delta", "delta": p} for p in pieces(plan.text))
        for item in items:
            yield {"type": "response.output_item.done", "item": item | {"id": f"i{next(_serial)}"}}
        status, usage = (
            "incomplete" if plan.is_cut else "completed",
            {"input_tokens": 9, "output_tokens": 3},
        )
        yield {"type": f"response.{status}", "response": {"status": status, "usage": usage}}


class Messages:
    """Anthropic's. With `binds`, it always thinks, and a thought is bound to all before it."""

    def __init__(self, name, binds=False):
        self.name, self._binds, self._signed = name, binds, {}

    def read(self, body):
        turns, calls = body["messages"], []
        require(
            [turn["role"] for turn in turns]
            == ["user", "assistant"] * (len(turns) // 2) + ["user"],
            "roles alternate",
        )
        for index, turn in enumerate(turns):
            kinds = [block["type"] for block in turn["content"]]
            results = [b["tool_use_id"] for b in turn["content"] if b["type"] == "tool_result"]
            require(kinds and set(kinds[: len(results)]) <= {"tool_result"}, "results come first")
            answered_in_order(calls, results)
            calls = [block["id"] for block in turn["content"] if block["type"] == "tool_use"]
            for block in turn["content"]:
                self._check(block, body, index)
        tools, choice = (
            [tool["name"] for tool in body.get("tools", ())],
            body.get("tool_choice", {}),
        )
        require(tools or not choice, "tool_choice needs tools")
        require(
            json.dumps(body).count('"cache_control"') <= 4, "at most 4 blocks with cache_control"
        )
        is_forced, thinking = choice.get("type") in ("any", "tool"), body.get("thinking", {})
        if thinking.get("type") == "enabled":
            require(
                not self._binds and 1024 <= thinking["budget_tokens"] < body["max_tokens"], "budget"
            )
        if self._binds or thinking:
            require(not is_forced, "no tool can be forced beside thinking")
        require(not {"temperature", "top_p"} & body.keys(), "Extra inputs are not permitted")
        is_typed = "format" in body.get("output_config", {})
        is_nudged = "Call " in json.dumps(turns[-1]["content"][-1].get("text"))
        offered = [] if choice.get("type") == "none" else tools
        return Asked(offered, is_forced or is_nudged, is_typed, body["max_tokens"])

    def _check(self, block, body, index):
        match block["type"]:
            case "text":
                require(block["text"].strip(), "text must not be blank")
            case "tool_use":
                require(re.fullmatch(r"[A-Za-z0-9_-]+", block["id"]), "an invalid id")
            case "tool_result":
                require(block.get("content") or not block.get("is_error"), "an error needs content")
            case "document":
                require(block["source"]["media_type"] in ("application/pdf", "text/plain"), "type")
            case "thinking":
                thought, prefix = self._signed.get(block["signature"], ("", ""))
                require(thought == block["thinking"], "Invalid `signature` in `thinking` block")
                is_bound = not self._binds or prefix == self._prefix(body, index)
                require(is_bound, "The block is bound to a different conversation")

    def _prefix(self, body, end):
        text = json.dumps([body.get("system"), body.get("tools"), body["messages"][:end]])
        return hashlib.sha256(re.sub(r', "cache_control": {.*?}', "", text).encode()).digest()

    def write(self, plan, body):
        blocks = []
        if self._binds or "thinking" in body:
            self._signed[signature := secret(self.name)] = "Let me see.", self._prefix(body, None)
            deltas = [("thinking", "Let me "), ("thinking", "see."), ("signature", signature)]
            blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
        if plan.text:
            blocks.append(({"type": "text", "text": ""}, [("text", p) for p in pieces(plan.text)]))
        for name, arguments in plan.calls:
            call = {"type": "tool_use", "id": f"toolu_{next(_serial)}", "name": name, "input": {}}
            blocks.append((call, [("partial_json", p) for p in pieces(json.dumps(arguments))]))
        reason = "max_tokens" if plan.is_cut else "tool_use" if plan.calls else "end_turn"
        return messages_events(blocks, reason, model=body["model"])


def messages_events(blocks, reason="end_turn", model="m", **usage):
    """Each of `blocks` is its start and its deltas, which are a field and a value."""
    kinds = {"partial_json": "input_json", "citation": "citations"}
    usage = {"input_tokens": 9, "output_tokens": 1} | usage
    start = {"id": "msg", "type": "message", "role": "assistant", "content": [], "model": model}
    yield {"type": "message_start", "message": start | {"usage": usage}}
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for name, value in deltas:
            delta = {"type": f"{kinds.get(name, name)}_delta", name: value}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 3}}
    yield {"type": "message_stop"}


class Gemini:
    """Google's own API."""

    name = "google"

    def read(self, body):
        calls = []
        for turn in body["contents"]:
            require(turn["parts"], "parts must not be empty")
            results = [
                p["functionResponse"]["name"] for p in turn["parts"] if "functionResponse" in p
            ]
            require(
                sorted(calls) == sorted(results), "as many responses as calls, in the next turn"
            )
            made = [part for part in turn["parts"] if "functionCall" in part]
            require(not made or made[0].get("thoughtSignature"), "a call needs a thought_signature")
            calls = [part["functionCall"]["name"] for part in made]
        require(body["contents"][-1]["role"] == "user", "the last must be a user's")
        tools = [f["name"] for each in body.get("tools", ()) for f in each["functionDeclarations"]]
        mode = body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode")
        config = body.get("generationConfig", {})
        return Asked(
            tools, mode == "ANY", "responseJsonSchema" in config, config.get("maxOutputTokens")
        )

    def write(self, plan, body):
        calls = [{"functionCall": {"name": name, "args": given}} for name, given in plan.calls]
        for call in calls[:1]:
            call["thoughtSignature"] = secret(self.name)
        for part in [*({"text": piece} for piece in pieces(plan.text)), *calls]:
            yield {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
        ending = {
            "content": {"role": "model", "parts": []},
            "finishReason": "MAX_TOKENS" if plan.is_cut else "STOP",
        }
        yield {
            "candidates": [ending],
            "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 3},
        }


def _chat(name):
    return Chat(name), lambda url: OpenAIChatClient(
        "m", base_url=url, api_key="k", profile=name, retry=None
    )


def _claude(name, model, binds=False):
    return Messages(name, binds), lambda url: AnthropicClient(model, base_url=url, retry=None)


def _bridged(api, model, name, provider):
    return api, lambda url: PydanticAIClient(
        model(name, provider=provider(base_url=url, api_key="k")), retry=None
    )


VENDORS = {
    **{name: _chat(name) for name in ("openai", "mistral", "deepseek", "gemini", "openrouter")},
    "responses": (
        Responses(),
        lambda url: OpenAIResponsesClient(
            "m", base_url=url, api_key="k", profile="openai", retry=None
        ),
    ),
    "claude-3": _claude("haiku", "claude-3-5-haiku-latest"),
    "claude-4": _claude("sonnet", "claude-sonnet-4-5"),
    "claude-5": _claude("opus", "claude-opus-5-6", binds=True),
    "bridged-google": _bridged(Gemini(), GoogleModel, "gemini-3-flash-preview", GoogleProvider),
    "bridged-openai": _bridged(Chat("openai"), OpenAIChatModel, "gpt-4o", OpenAIProvider),
    "bridged-claude": _bridged(
        Messages("bridged"), AnthropicModel, "claude-sonnet-4-5", AnthropicProvider
    ),
}


def as_sse(events):
    def written(event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n"

    return "".join(map(written, events)).encode()


class Vendors(ThreadingHTTPServer):
    """All of them, each under its name. `decide` gives a `Plan`, or a status and a body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.decide, self.bodies, self.refusals = cooperate, [], []

    def client(self, name):
        return VENDORS[name][1](f"http://127.0.0.1:{self.server_port}/{name}")

    def answer(self, name, body):
        api = VENDORS[name][0]
        self.bodies.append(body)
        try:
            owners = set(re.findall(r"OWN([a-z]+)OF", json.dumps(body)))
            require(owners <= {api.name}, f"it was sent the data of {owners}")
            plan = self.decide(api.read(body))
        except ValueError as error:
            self.refusals.append(f"{name}: {error}")
            plan = 400, {"error": {"type": "invalid_request_error", "message": str(error)}}
        if isinstance(plan, Plan):
            return 200, "text/event-stream", as_sse(api.write(plan, body))
        return plan[0], "application/json", json.dumps(plan[1]).encode()

    def handle_error(self, *_):
        """A client that hangs up is no fault."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, kind, data = self.server.answer(self.path.split("/")[1], body)
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_): ...
