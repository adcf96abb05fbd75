"""What a format hands its prose to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from agentflow import Document, InvalidInputError
from orchestrations.recipes.translate.cutting import segments_in
from orchestrations.recipes.translate.languages import Language
from orchestrations.recipes.translate.messages import Context, Task
from orchestrations.recipes.translate.results import Segment

_LONGEST_NOTES = 500


@dataclass
class Rewriter:
    """A pass over one document.

    Puts `translations` in place of a document's segments, and lists those as it goes. A document is
    rewritten twice: with no translations, to find its `tasks`, and then with all.
    """

    document: Document
    language: Language
    translations: Mapping[tuple[str, str], Segment] = field(default_factory=dict)
    tasks: dict[tuple[str, str], Task] = field(default_factory=dict)
    segments: list[Segment] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def prose(self, text: str, context: Context, line: int) -> str:
        context = replace(context, notes=context.notes[:_LONGEST_NOTES], language=self.language.tag)
        edits = []
        for start, end in segments_in(text, context.syntax):
            task = Task(source := text[start:end], context)
            self.tasks.setdefault(task.key, task)
            missing = Segment(source, source, False, ["The run has no translation of it."], 0)
            self.segments.append(replace(self.translations.get(task.key, missing), line=line))
            edits.append((start, end, self.segments[-1].text))
        return edited(text, edits)

    def warn(self, message: str, line: int | None = None) -> None:
        self.warnings.append(f"{self.place(line)}: {message}")

    def broken(self, cause: str, line: int) -> InvalidInputError:
        return InvalidInputError(f"{self.place(line)}: {cause}")

    def place(self, line: int | None) -> str:
        name = repr(self.document.name) if self.document.name else "The text"
        return name if line is None else f"{name}, line {line}"


def edited(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Each edit is a start, an end, and what goes between them. None may overlap."""
    pieces, position = [], 0
    for start, end, replacement in sorted(edits):
        pieces += [text[position:start], replacement]
        position = end
    return "".join([*pieces, text[position:]])
