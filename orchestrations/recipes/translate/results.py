"""What a translation gives its caller."""

from dataclasses import dataclass, field

from agentflow import Document, Usage, WorkflowEvent, stored_as


@dataclass(frozen=True)
class Segment:
    """A piece of prose that starts on `line`, and the `text` that took its place.

    `problems` says why it did not pass. One that came from the memory has no rounds, and scores 10.
    """

    source: str
    text: str
    passed: bool
    problems: list[str] = field(default_factory=list)
    score: int = 10
    reason: str = ""
    rounds: int = 0
    line: int = 1


@dataclass(frozen=True)
class Translation(Document):
    """A translated text, which has `passed` if each of its `segments` has.

    `score` and `reason` are those of the weakest segment, and `rounds` is the most that any took.
    """

    text: str
    score: int
    reason: str
    passed: bool
    rounds: int
    name: str = field(default="", kw_only=True, compare=False)
    segments: list[Segment] = field(default_factory=list, kw_only=True, compare=False, repr=False)

    def __str__(self) -> str:
        outcome = "Passed" if self.passed else "Did not pass"
        if self.rounds and len(self.segments) <= 1:
            rounds = "1 round" if self.rounds == 1 else f"{self.rounds} rounds"
            return (
                f"{outcome}: the best translation of {rounds} scored {self.score}/10.\n{self.text}"
            )
        passed = sum(segment.passed for segment in self.segments)
        return f"{outcome}: {passed:,} of {len(self.segments):,} segments passed.\n{self.text}"


@stored_as("TranslationReportEvent")
@dataclass(frozen=True)
class TranslationReportEvent(WorkflowEvent):
    """How a document's segments fared, and what they cost."""

    passed: int
    total: int
    remembered: int
    usage: Usage

    def __str__(self) -> str:
        remembered = f", {self.remembered:,} from the memory" if self.remembered else ""
        return f"{self.passed:,} of {self.total:,} segments passed{remembered}. Used {self.usage}."
