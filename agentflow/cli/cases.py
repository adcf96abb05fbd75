"""A stored run as a case for `agentflow eval`."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from agentflow.codec.model_calls import read_call
from agentflow.codec.readable import plain, readable
from agentflow.errors import InvalidInputError
from agentflow.messages.document import Document
from agentflow.messages.texts import jsonable
from agentflow.stores.history import History

Case = dict[str, Any]

_FIRST_ITEM = re.compile(r"^cases:.*\n(?:\s*(?:#.*)?\n)*( *)-", re.MULTILINE)


def case_from(history: History, name: str | None) -> Case:
    """It is given what the run was given, and expects the same last agent and tool calls."""
    if history.origin.forked_from or not (inputs := list(_turns_in(history))):
        raise InvalidInputError(
            "That run's first input is not stored, as it is a fork or was pruned."
        )
    calls = [
        read_call(node | {"system": [], "messages": []}, history.pool) for node in history.calls()
    ]
    evaluators: list[Case] = [{"RoutedTo": calls[-1].agent_name}] if calls else []
    for call in (each for made in calls for each in made.reply.tool_calls):
        expected = {"CalledTool": {"name": call.name, "arguments": jsonable(call.arguments)}}
        if expected not in evaluators and not call.name.startswith("transfer_to_"):
            evaluators.append(expected)
    is_one = len(inputs) == 1 and not isinstance(inputs[0], list)
    return {
        "name": name or history.summary.id,
        "inputs": inputs[0] if is_one else inputs,
        "evaluators": evaluators,
    }


def as_yaml(cases: list[Case]) -> str:
    return yaml.safe_dump(cases, sort_keys=False, allow_unicode=True, width=100)


def add_to_file(case: Case, path: Path) -> None:
    """At its end, so that its comments and layout stay."""
    text = Document.read(path).text if path.exists() else "cases:\n"
    indent = found[1] if (found := _FIRST_ITEM.search(text)) else ""
    added = "\n" * (not text.endswith("\n")) + textwrap.indent(as_yaml([case]), indent)
    text += added.replace("\n", "\r\n") if "\r\n" in text else added
    try:
        *others, last = yaml.safe_load(text)["cases"]
    except (yaml.YAMLError, LookupError, TypeError, ValueError):
        others, last = [], None
    if last != case:
        raise InvalidInputError(f"{path} must be YAML that ends with its list of `cases`.")
    if any(isinstance(other, dict) and other.get("name") == case["name"] for other in others):
        raise InvalidInputError(f"{path} has a case {case['name']!r}. Choose another --name.")
    Document(text).save(path)


def _turns_in(history: History) -> Iterator[object]:
    """A request's answer is the record under its key, or for a port, a message to itself."""
    inbox: list[Any] = []
    requests: dict[str, Any] = {}
    for _, change in history.timed_changes():
        for request in (requests.pop(name) for name in change.unset if name in requests):
            records = (
                node
                for name, node in change.set.items()
                if name.startswith("record:") and name.endswith(request["key"])
            )
            yield from _answers(history, records)
        requests |= {name: node for name, node in change.set.items() if name.startswith("request:")}
        if "inbox" in change.set or "inbox" in change.unset:
            earlier, inbox = inbox, history.items(change.set.get("inbox", []))
            for envelope in inbox[len(earlier) if inbox[: len(earlier)] == earlier else 0 :]:
                yield from _turn_for(history, envelope["message"])


def _turn_for(history: History, node: Any) -> Iterator[object]:
    match history.pool.expand(node):
        case {"$type": "agentflow.PortAnswer", "value": value}:
            yield from _answers(history, iter([value]))
        case {"$message": _} | [{"$message": _}, *_] | {"$type": "agentflow.Document"}:
            yield readable(node, history.pool)
        case value:
            yield plain(value)


def _answers(history: History, nodes: Iterator[Any]) -> Iterator[object]:
    for node in map(history.pool.expand, nodes):
        match node:
            case {"$type": "agentflow.Lapsed"}:
                continue
            case {"$type": "agentflow.Approve"}:
                yield {"answer": {"approve": True, **plain(node)}}
            case {"$type": "agentflow.Refuse" | "agentflow.Interruption", "reason": reason}:
                yield {"answer": {"approve": False, "reason": reason}}
            case _:
                yield {"answer": plain(node)}
