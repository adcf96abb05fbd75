"""Reading a dataset's file, with each mistake named by its case and field."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydantic
import yaml
from pydantic_evals import Dataset
from pydantic_evals.evaluators import EqualsExpected

from agentflow.errors import InvalidInputError
from agentflow.evals.evaluators import CalledTool, Judge, MaxModelCalls, NeverCalled, RoutedTo
from agentflow.evals.turns import turns_in
from agentflow.messages.document import Document
from agentflow.support.error_text import describe_invalid
from agentflow.workflow.workflow import Workflow

Cases = Dataset[Any, Any, Any]

_OURS = (RoutedTo, CalledTool, NeverCalled, MaxModelCalls, Judge)


def read_dataset(path: Path) -> Cases:
    """Each case has a name afterwards."""
    fields = _parsed(path)
    if not (isinstance(fields, dict) and isinstance(fields.get("cases"), list) and fields["cases"]):
        raise InvalidInputError(f"{path} has no list of `cases`.")
    for number, case in enumerate(fields["cases"], 1):
        if not isinstance(case, dict):
            raise InvalidInputError(f"{path}, case {number}: write its message as `inputs`.")
        case["name"] = f"Case {number}" if case.get("name") is None else case["name"]
        with _naming(f"{path}, case {case['name']!r}"):
            Cases.from_dict({"cases": [case]}, _OURS, default_name=path.stem)
    with _naming(str(path)):
        return Cases.from_dict(fields, _OURS, default_name=path.stem)


def check_inputs(dataset: Cases, workflow: Workflow) -> None:
    for case in dataset.cases:
        try:
            turns_in(workflow, case.inputs)
        except InvalidInputError as error:
            raise InvalidInputError(f"Case {case.name!r}, inputs: {error}") from None


def unchecked_in(dataset: Cases) -> Iterator[str]:
    """Warnings of what would pass without being looked at."""
    for case in dataset.cases:
        evaluators = [*case.evaluators, *dataset.evaluators]
        compares = any(isinstance(each, EqualsExpected | Judge) for each in evaluators)
        if case.expected_output is not None and not compares:
            yield f"The expected_output of {case.name!r} is not checked. Add EqualsExpected."
        elif not evaluators:
            yield f"{case.name!r} has no evaluator, so it passes unless its run fails."


def _parsed(path: Path) -> object:
    text = Document.read(path).text.removeprefix("\ufeff")
    try:
        return json.loads(text) if path.suffix.lower() == ".json" else yaml.safe_load(text)
    except (ValueError, yaml.YAMLError) as error:
        raise InvalidInputError(f"{path} can't be read: {' '.join(str(error).split())}") from None


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except pydantic.ValidationError as error:
        raise InvalidInputError(
            f"{place}: {describe_invalid(error).replace('cases.0.', '')}."
        ) from None
    except ExceptionGroup as group:
        raise InvalidInputError(f"{place}, evaluators: {group.exceptions[0]}") from None
    except (ValueError, TypeError) as error:
        raise InvalidInputError(f"{place}: {error}") from None
