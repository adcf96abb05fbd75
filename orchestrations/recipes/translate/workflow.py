"""The graph: a splitter, the loop, and an assembler."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Annotated

from pydantic import Field, StringConstraints

from agentflow import ChatClient, InvalidInputError, Workflow, WorkflowBuilder
from orchestrations.builder import check_type
from orchestrations.recipes.translate.checks import Checks
from orchestrations.recipes.translate.documents import Assembler, Reporter, Splitter
from orchestrations.recipes.translate.formats import FORMATS, Format
from orchestrations.recipes.translate.glossary import Glossary
from orchestrations.recipes.translate.languages import HAS_EXTRA, THE_EXTRA, Language
from orchestrations.recipes.translate.loop import SEGMENT_ERRORS, Evaluator, Settings, Translator
from orchestrations.recipes.translate.memory import Memory
from orchestrations.recipes.translate.messages import Review

_MOST_ROUNDS = 500
_ROUNDS_WITHIN_THE_STEP_LIMIT = 498  # two steps each, and three around them


def translate(
    model: ChatClient,
    to: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] = "English",
    threshold: Annotated[int, Field(ge=0, le=10)] = 9,
    max_rounds: Annotated[int, Field(ge=1, le=_MOST_ROUNDS)] = 3,
    evaluator: ChatClient | None = None,
    *,
    format: Format | None = None,
    glossary: Mapping[str, str] | str | Path | None = None,
    memory: str | Path | None = None,
    concurrency: Annotated[int, Field(ge=1)] = 4,
    strict: bool = False,
) -> Workflow:
    """A workflow that takes a `str` or a `Document`, and outputs a `Translation`.

    Each segment is revised until it passes the checks and scores `threshold`, or `max_rounds` are
    used. With `strict`, a segment that doesn't pass fails the run.
    """
    check_type("to", to, str, "a language's name or code")
    check_type("threshold", threshold, Real, "a number")
    check_type("max_rounds", max_rounds, Real, "a number")
    check_type("evaluator", evaluator, ChatClient | None, "a ChatClient")
    check_type("memory", memory, str | PathLike | None, "a path")
    if not (0 <= threshold <= 10 and 1 <= max_rounds <= _MOST_ROUNDS):
        raise InvalidInputError(f"threshold is 0 to 10, and max_rounds is 1 to {_MOST_ROUNDS}.")
    if format is not None and format not in FORMATS:
        raise InvalidInputError(f"format is one of {', '.join(FORMATS)}, not {format!r}.")
    if (strict or memory is not None) and not HAS_EXTRA:  # both vouch for a draft's language
        raise InvalidInputError(f"strict and memory need {THE_EXTRA}")
    language = Language.find(to)
    settings = Settings(
        Checks(language, Glossary(glossary, language)),
        None if memory is None else Memory(memory, language),
        threshold,
        min(max_rounds, _ROUNDS_WITHIN_THE_STEP_LIMIT),
    )
    judge = evaluator or model
    split, assemble = Splitter(settings, format), Assembler(settings, strict)
    each = replace(settings, tolerated=SEGMENT_ERRORS)
    segments = _with_loop(WorkflowBuilder("translator", name="segments"), model, judge, each)
    # A lone segment goes round in the run's own steps, and so streams. Several go through a map.
    return (
        _with_loop(WorkflowBuilder(split, name="translate"), model, judge, settings)
        .add_edge(split, "translator", label="one segment")
        .add_edge("evaluator", assemble)
        .add_map(split, segments.build(), assemble, concurrency=concurrency)
        .add_edge(split, assemble, label="none")
        .add_edge(assemble, Reporter("report"))
        .with_output_from(assemble)
        .build()
    )


def _with_loop(
    builder: WorkflowBuilder, model: ChatClient, judge: ChatClient, settings: Settings
) -> WorkflowBuilder:
    translator, evaluator = Translator(model, settings), Evaluator(judge, settings)
    label = f"score < {settings.threshold}"
    return builder.add_edge(translator, evaluator).add_edge(
        evaluator, translator, lambda message: isinstance(message, Review), label=label
    )
