"""A case's inputs as the messages and answers that a run is given."""

import json
from typing import Any, NamedTuple

from agentflow.errors import InvalidInputError
from agentflow.messages.document import Document
from agentflow.workflow.hosting import input_for, takes
from agentflow.workflow.workflow import Workflow


class Answer(NamedTuple):
    """The answer to the oldest open request, which a case writes as `{"answer": value}`."""

    value: Any


def turns_in(workflow: Workflow, inputs: object) -> list[object]:
    """`inputs` are one message, or a list of messages and answers."""
    turns = [_turn(workflow, each) for each in (inputs if isinstance(inputs, list) else [inputs])]
    if not turns or isinstance(turns[0], Answer):
        raise InvalidInputError("It must begin with a message.")
    return turns


def _turn(workflow: Workflow, given: object) -> object:
    if isinstance(given, dict) and given.keys() == {"answer"}:
        return Answer(given["answer"])
    if given is None or given == "":
        raise InvalidInputError("A message can't be empty.")
    if takes(workflow, given):
        return given
    if isinstance(given, str):
        return input_for(workflow, given)
    if takes(workflow, ""):
        match given:
            case {"name": str(name), "text": str(text)}:
                return input_for(workflow, Document(text, name))
        raise InvalidInputError(f"{given!r:.60} is not text. In YAML, put it in quotes.")
    return input_for(workflow, json.dumps(given, default=str), is_json=True)
