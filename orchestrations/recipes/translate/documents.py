"""The nodes around the loop: cutting a document into tasks, and putting it back together."""

from dataclasses import dataclass, replace

from agentflow import (
    Document,
    Executor,
    InvalidInputError,
    InvalidOutputError,
    Usage,
    WorkflowContext,
    WorkflowWarningEvent,
    handler,
    stored_as,
)
from orchestrations.recipes.translate.checks import markup_problems
from orchestrations.recipes.translate.formats import Format, format_of, rewrite
from orchestrations.recipes.translate.formats.rewriter import Rewriter
from orchestrations.recipes.translate.languages import HAS_EXTRA, THE_EXTRA
from orchestrations.recipes.translate.loop import Settings
from orchestrations.recipes.translate.memory import Memory
from orchestrations.recipes.translate.messages import Outcome, Task
from orchestrations.recipes.translate.results import Segment, Translation, TranslationReportEvent

MOST_CHARACTERS = 10_000_000
_JOBS = "jobs"


@stored_as("Job")
@dataclass(frozen=True)
class Job:
    """A document that waits for its segments, with those that the memory had."""

    document: Document
    format: Format
    remembered: list[Outcome]


@stored_as("Report")
@dataclass(frozen=True)
class Report:
    """What is left to say once a translation has been given."""

    events: list[WorkflowWarningEvent | TranslationReportEvent]


@stored_as("Splitter")
class Splitter(Executor):
    """The node that sends a document's one task, a list of several, or with none, the job."""

    def __init__(self, settings: Settings, format: Format | None) -> None:
        super().__init__("split")
        self.settings = settings
        self.format = format

    @handler
    def split(self, input: str | Document, ctx: WorkflowContext[None]) -> Task | list[Task] | Job:
        document = Document(input) if isinstance(input, str) else Document(input.text, input.name)
        rewriter = Rewriter(document, language := self.settings.checks.language)
        _refuse_unusable(rewriter)
        format = self.format or format_of(document.name)
        rewrite(format or "text", rewriter)
        warnings = []
        if format is None:
            warnings.append(
                f"{document.name!r} is taken for plain text, so its own markup may be damaged. To "
                "choose, set format to text, markdown, po or json."
            )
        if not HAS_EXTRA:
            warnings.append(
                f"No draft's language is detected, and no plural rule is known, without {THE_EXTRA}"
            )
        elif not language.is_detectable:
            warnings.append(
                f"We can't detect {language.name}, so only the evaluator checks for it."
            )
        memory, tasks = self.settings.memory, rewriter.tasks
        if memory is not None and memory.is_at(document.name):
            raise InvalidInputError(
                f"{document.name!r} can't be its own memory. Name another file."
            )
        remembered = self._recall(memory, tasks, warnings) if memory else []
        for warning in warnings:
            ctx.add_event(WorkflowWarningEvent(warning))
        job, known = Job(document, format or "text", remembered), {o.task.key for o in remembered}
        waiting = [
            replace(t, job=ctx.idempotency_key) for key, t in tasks.items() if key not in known
        ]
        if not waiting:
            return job
        ctx.set_state(ctx.idempotency_key, job, scope=_JOBS)
        return waiting if len(waiting) > 1 else waiting[0]

    def _recall(
        self, memory: Memory, tasks: dict[tuple[str, str], Task], warnings: list[str]
    ) -> list[Outcome]:
        """A person's correction stands, unless it would damage the file."""
        entries, remembered = memory.read(), []
        for task, entry in ((task, entries[key]) for key, task in tasks.items() if key in entries):
            where, text = f"{str(memory.path)!r}, line {entry.linenum or 1}", entry.msgstr.strip()
            if problems := list(markup_problems(task, text)):
                warnings.append(
                    f"{where} was not used. {' '.join(problems)} It is translated again."
                )
                continue
            if problems := self.settings.checks.term_problems(task, text):
                warnings.append(
                    f"{where} was used, against the glossary. {' '.join(problems)} Delete it to "
                    "have it translated again."
                )
            remembered.append(Outcome(task, Segment(task.source, text, passed=True)))
        return remembered


@stored_as("Assembler")
class Assembler(Executor):
    """The node that puts the segments back into their document, and gives the result."""

    def __init__(self, settings: Settings, strict: bool) -> None:
        super().__init__("assemble")
        self.settings = settings
        self.strict = strict

    @handler
    def assemble(
        self, done: Outcome | list[Outcome] | Job, ctx: WorkflowContext[Report, Translation]
    ) -> None:
        outcomes = [done] if isinstance(done, Outcome) else done if isinstance(done, list) else []
        for outcome in outcomes[:1]:
            self.settings.refuse_another_language(outcome.task)
        job = done if isinstance(done, Job) else _take_job(outcomes[0].task.job, ctx)
        if job is None:  # a run in format 1, which translated its text whole
            segment = outcomes[0].segment
            rewriter = Rewriter(Document(segment.source), self.settings.checks.language)
            text, rewriter.segments = segment.text, [segment]
        else:
            translations = {each.task.key: each.segment for each in [*job.remembered, *outcomes]}
            rewriter = Rewriter(job.document, self.settings.checks.language, translations)
            text = rewrite(job.format, rewriter)
        if (memory := self.settings.memory) is not None and outcomes:
            for each in outcomes if self.strict else ():
                if not each.segment.passed:
                    memory.add(each.task, "")  # for a person to fill in
            memory.merge_duplicates()
        failures = _failures(rewriter)
        if self.strict and failures:
            more = f" {len(failures) - 3:,} more did not pass." if failures[3:] else ""
            raise InvalidOutputError(f"strict is set. {' '.join(failures[:3])}{more}")
        ctx.yield_output(_translation(text, rewriter))
        ctx.send_message(_report(rewriter, failures, sum((o.usage for o in outcomes), Usage())))


@stored_as("Reporter")
class Reporter(Executor):
    """A step after the output, so that a long document doesn't scroll the report away."""

    @handler
    async def report(self, report: Report, ctx: WorkflowContext[None]) -> None:
        for event in report.events:
            await ctx.add_event(event)


def _refuse_unusable(rewriter: Rewriter) -> None:
    text = rewriter.document.text
    if len(text) > MOST_CHARACTERS:
        place = rewriter.place(None)
        raise InvalidInputError(f"{place} is over the limit of {MOST_CHARACTERS:,} characters.")
    if not text.removeprefix("\ufeff").strip():
        raise InvalidInputError("There is no text to translate.")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise rewriter.broken("there is a NUL character, so this is not text.", line)


def _take_job(key: str, ctx: WorkflowContext[Report, Translation]) -> Job | None:
    job = ctx.get_state(key, Job, scope=_JOBS)
    ctx.delete_state(key, scope=_JOBS)
    return job


def _failures(rewriter: Rewriter) -> list[str]:
    failures = []
    for segment in (each for each in rewriter.segments if not each.passed):
        kept = ", and stays as it was" if segment.text == segment.source else ""
        what = f"{segment.source[:60]!r} did not pass{kept}"
        failures.append(f"{rewriter.place(segment.line)}: {what}. {' '.join(segment.problems)}")
    return failures


def _translation(text: str, rewriter: Rewriter) -> Translation:
    segments = rewriter.segments
    weakest = min(segments, key=lambda s: (s.passed, s.score), default=Segment("", "", True))
    rounds, name = max((each.rounds for each in segments), default=0), rewriter.document.name
    return Translation(
        text, weakest.score, weakest.reason, weakest.passed, rounds, name=name, segments=segments
    )


def _report(rewriter: Rewriter, failures: list[str], usage: Usage) -> Report:
    segments = rewriter.segments
    report = Report([WorkflowWarningEvent(each) for each in [*failures, *rewriter.warnings]])
    if rewriter.document.name or len(segments) > 1:
        remembered = sum(each.passed and not each.rounds for each in segments)
        passed = len(segments) - len(failures)
        report.events.append(TranslationReportEvent(passed, len(segments), remembered, usage))
    return report
