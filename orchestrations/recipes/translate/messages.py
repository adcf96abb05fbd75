"""What travels along the graph's edges. Stored runs hold these classes and their fields by name."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import BaseModel, Field

from agentflow import Usage, stored_as
from orchestrations.recipes.translate.markup import Syntax
from orchestrations.recipes.translate.results import Segment


@stored_as("Context")
@dataclass(frozen=True)
class Context:
    """What is known about a segment besides its text.

    `label` tells apart equal texts that mean different things. `notes` only inform the model.
    """

    syntax: Syntax = Syntax.TEXT
    label: str = ""
    notes: str = ""
    language: str = ""  # the target's tag, which a resume must keep to


@stored_as("Task")
@dataclass(frozen=True)
class Task:
    """A segment to translate, for the job that is kept under the key `job`."""

    source: str
    context: Context = Context()
    job: str = ""

    @property
    def key(self) -> tuple[str, str]:
        """Equal for segments that are translated once."""
        return self.context.label, self.source


@stored_as("Harm")
class Harm(enum.IntEnum):
    """How bad a draft's worst problem is."""

    NONE = 0
    WORDING = 1
    LANGUAGE = 2
    UNSAFE = 3  # it loses, invents or breaks something, and must stay out of the file


class Problem(NamedTuple):
    harm: Harm
    text: str


class Verdict(BaseModel):
    score: int = Field(ge=0, le=10)
    reason: str = Field(max_length=300)


@stored_as("Attempt")
@dataclass(frozen=True)
class Attempt:
    """A draft that has been judged. `problems` are those that the checks in code found."""

    text: str
    score: int
    reason: str
    problems: tuple[str, ...] = ()
    harm: Harm = Harm.NONE


@stored_as("Draft")
@dataclass(frozen=True)
class Draft:
    """A translation of `source`. `reply` is `text` as the model wrote it, with markers.

    It carries its segment's history, so the loop keeps no state and any number can be in it.
    """

    source: str
    text: str
    round: int
    is_whole: bool
    context: Context = Context()
    job: str = ""
    reply: str = ""
    is_piecemeal: bool = False
    failure: str = ""  # of a model call for it, if that ends the segment
    earlier: tuple[Attempt, ...] = ()
    usage: Usage = field(default_factory=Usage)

    @property
    def task(self) -> Task:
        return Task(self.source, self.context, self.job)


@stored_as("Review")
@dataclass(frozen=True)
class Review:
    """A draft that falls short, on its way back to the translator."""

    draft: Draft
    score: int
    reason: str
    problems: tuple[str, ...] = ()
    harm: Harm = Harm.NONE

    @property
    def attempt(self) -> Attempt:
        harm = self.harm if self.draft.is_whole else Harm.UNSAFE
        return Attempt(self.draft.text, self.score, self.reason, self.problems, harm)


@stored_as("Outcome")
@dataclass(frozen=True)
class Outcome:
    """How a task ended."""

    task: Task
    segment: Segment
    usage: Usage = field(default_factory=Usage)
