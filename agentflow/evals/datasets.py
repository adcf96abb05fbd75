"""Reading a dataset's file, with each mistake named by its case and field."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydantic
import yaml
from opentelemetry.trace import get_tracer_provider
from pydantic_evals import Dataset
from pydantic_evals.evaluators import (
    EqualsExpected,
    Evaluator,
    HasMatchingSpan,
    MaxDuration,
    agentic,
)

from agentflow.errors import InvalidInputError
from agentflow.evals.evaluators import CalledTool, Judge, MaxModelCalls, NeverCalled, RoutedTo
from agentflow.evals.results import Report
from agentflow.evals.turns import turns_in
from agentflow.messages.document import Document
from agentflow.messages.texts import jsonable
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
        case["expected_output"] = jsonable(case.get("expected_output"))  # as the output will be
        with _naming(f"{path}, case {case['name']!r}"):
            _check_dashes(case)
            _check_usable(Cases.from_dict({"cases": [case]}, _OURS, default_name=path.stem))
    with _naming(str(path)):
        _check_dashes(fields)
        _check_usable(dataset := Cases.from_dict(fields, _OURS, default_name=path.stem))
    return dataset


def evaluators_in(dataset: Cases) -> list[Evaluator[Any, Any, Any]]:
    return [*dataset.evaluators, *(each for case in dataset.cases for each in case.evaluators)]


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
        elif case.expected_output is None and any(
            isinstance(each, EqualsExpected) for each in case.evaluators or evaluators
        ):
            yield f"{case.name!r} has no expected_output, so EqualsExpected checks nothing."
        elif not evaluators:
            yield f"{case.name!r} has no evaluator, so it passes unless its run fails."


def never_offered(dataset: Cases, report: Report) -> Iterator[str]:
    """Warnings of each `NeverCalled` that could not have failed."""
    offered = {name for case in report.cases for name in case.attributes.get("tools", ())}
    named = {each.name for each in evaluators_in(dataset) if isinstance(each, NeverCalled)}
    for name in sorted(named - offered):
        yield f"No model was offered a tool {name!r}, so NeverCalled checked nothing."


def _check_dashes(fields: dict[str, Any]) -> None:
    for each in listed if isinstance(listed := fields.get("evaluators"), list) else ():
        if isinstance(each, dict) and len(each) > 1 and "name" not in each:
            raise ValueError(
                f"evaluators: {' and '.join(map(str, each))} each need their own dash."
            )


def _check_usable(dataset: Cases) -> None:
    """pydantic-evals would find these out only after the models had been paid."""
    is_traced = hasattr(get_tracer_provider(), "add_span_processor")
    for each in evaluators_in(dataset):
        if isinstance(each, MaxDuration) and not isinstance(each.seconds, int | float):
            raise ValueError(f"evaluators: MaxDuration takes seconds, not {each.seconds!r}.")
        if not is_traced and (
            isinstance(each, HasMatchingSpan) or type(each).__module__ == agentic.__name__
        ):
            raise ValueError(
                f"evaluators: {type(each).__name__} reads spans, and no tracer provider is set. "
                "CalledTool, NeverCalled and MaxModelCalls need none."
            )


class _Loader(yaml.SafeLoader):
    """A loader that refuses a repeated key, of which PyYAML would keep only the last."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        keys = [key.value for key, _ in node.value]
        for number, (key, _) in enumerate(node.value):
            if key.value in keys[:number]:
                raise ValueError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}.")
        return node


def _parsed(path: Path) -> object:
    text = Document.read(path).text.removeprefix("\ufeff")
    try:
        return json.loads(text) if path.suffix.lower() == ".json" else yaml.load(text, _Loader)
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
        problem = str(group.exceptions[0]).partition(" If you are trying")[0]  # advice for Python
        raise InvalidInputError(f"{place}, evaluators: {problem}") from None
    except (ValueError, TypeError) as error:
        raise InvalidInputError(f"{place}: {error}") from None
