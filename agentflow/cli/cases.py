"""A stored run as a case for `agentflow eval`."""

import json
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
from agentflow.stores.history import History, new_items

Case = dict[str, Any]

_BEFORE_THE_NEXT_KEY = re.compile(r"^(?:(?:#.*)?\n)*\Z", re.MULTILINE)


def case_from(history: History, name: str | None) -> Case:
    """It is given what the run was given, and expects the same last agent and tool calls."""
    if history.origin.forked_from or not (inputs := list(_turns_in(history))):
        raise InvalidInputError(
            "That run's first input is not stored, as it is a fork or was pruned."
        )
    calls = [
        read_call(node | {"system": [], "messages": []}, history.pool) for node in history.calls()
    ]
    at_the_end = {
        call.executor_id.partition("/")[0] for call in calls if call.step == calls[-1].step
    }
    was_routed = len(at_the_end) == 1 and "[" not in calls[-1].executor_id  # not a map's item
    evaluators: list[Case] = [{"RoutedTo": calls[-1].agent_name}] if was_routed else []
    for call in (each for made in calls for each in made.reply.tool_calls):
        expected = {"CalledTool": {"name": call.name, "arguments": jsonable(call.arguments)}}
        if expected not in evaluators and not call.name.startswith("transfer_to_"):
            evaluators.append(expected)
    is_one = len(inputs) == 1 and not isinstance(inputs[0], list)
    metadata = {k: v for k, v in history.metadata.items() if k not in ("eval", "eval_case")}
    return {
        "name": name or history.summary.id,
        "inputs": inputs[0] if is_one else inputs,
        **({"metadata": metadata} if metadata else {}),
        "evaluators": evaluators,
    }


def as_yaml(cases: list[Case]) -> str:
    return yaml.safe_dump(cases, sort_keys=False, allow_unicode=True, width=100)


def add_to_file(case: Case, path: Path) -> None:
    """As its last case. A YAML file keeps its comments and layout."""
    is_json = path.suffix.lower() == ".json"
    empty = '{"cases": []}' if is_json else "cases:\n"
    saved = Document.read(path).text if path.exists() else empty
    text = saved.removeprefix("\ufeff").replace("\r\n", "\n")
    try:
        fields = (json.loads if is_json else yaml.safe_load)(text)
        others = fields["cases"] or []
        fields["cases"] = [*others, case]
        if is_json:
            text = json.dumps(fields, ensure_ascii=False, indent=2) + "\n"
        elif yaml.safe_load(text := _with_item(text, case)) != fields:
            raise ValueError
    except (yaml.YAMLError, LookupError, TypeError, ValueError):
        problem = "must have a list of `cases`, in YAML with a dash for each"
        raise InvalidInputError(f"{path} {problem}.") from None
    if any(isinstance(other, dict) and other.get("name") == case["name"] for other in others):
        raise InvalidInputError(f"{path} has a case {case['name']!r}. Choose another --name.")
    mark, line_end = "\ufeff" * saved.startswith("\ufeff"), "\r\n" if "\r\n" in saved else "\n"
    Document(mark + text.replace("\n", line_end)).save(path)


def _with_item(text: str, case: Case) -> str:
    text += "\n" * (not text.endswith("\n"))
    root: Any = yaml.compose(text)
    [(key, cases)] = [pair for pair in root.value if pair[0].value == "cases"]
    if not cases.value:
        rest = text[cases.end_mark.index :].removeprefix("\n")
        return f"{text[: key.end_mark.index]}:\n{as_yaml([case])}{rest}"
    item = textwrap.indent(as_yaml([case]), " " * cases.start_mark.column)
    end = len(_BEFORE_THE_NEXT_KEY.sub("", text[: cases.end_mark.index]))
    return text[:end] + item + text[end:]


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
            for envelope in new_items(earlier, inbox):
                yield from _turn_for(history, envelope["message"])


def _turn_for(history: History, node: Any) -> Iterator[object]:
    match history.pool.expand(node):
        case {"$type": "agentflow.PortAnswer", "value": value}:
            yield from _answers(history, iter([value]))
        case {"$message": _} | [{"$message": _}, *_]:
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
