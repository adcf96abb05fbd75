"""The two nodes that take one segment from its first draft to its last."""

import re
from dataclasses import dataclass, replace

import anyio

from agentflow import (
    AgentResponse,
    ChatClient,
    ChatMessage,
    ConfigurationError,
    ContentFilterError,
    ContextOverflowError,
    Executor,
    InvalidOutputError,
    Usage,
    handler,
    state_field,
    stored_as,
)
from orchestrations.recipes.translate import prompts
from orchestrations.recipes.translate.checks import Checks, markup_problems
from orchestrations.recipes.translate.markup import prose_of
from orchestrations.recipes.translate.masks import Mask
from orchestrations.recipes.translate.memory import Memory
from orchestrations.recipes.translate.messages import (
    Attempt,
    Draft,
    Harm,
    Outcome,
    Problem,
    Review,
    Task,
    Verdict,
)
from orchestrations.recipes.translate.replies import unwrapped
from orchestrations.recipes.translate.results import Segment
from providers import LocalChatClient

# Failures that are due to one segment's text, and would come back on every resume.
SEGMENT_ERRORS = (ContentFilterError, ContextOverflowError, InvalidOutputError)

_WORDS = re.compile(r"[^\W\d_](?:[^\0]*\w)?")  # from the first letter to the last
_CUT_OFF = Problem(Harm.UNSAFE, "The translation is missing or cut off.")
_PIECEMEAL = Problem(
    Harm.WORDING, "The model kept losing the markup, so the parts between it were translated apart."
)


@dataclass(frozen=True)
class Settings:
    """What the loop's nodes share. An error among `tolerated` ends only its own segment."""

    checks: Checks
    memory: Memory | None
    threshold: int
    max_rounds: int
    tolerated: tuple[type[Exception], ...] = ()

    def refuse_another_language(self, task: Task) -> None:
        if (tag := task.context.language) not in ("", self.checks.language.tag):
            raise ConfigurationError(
                f"This run translates into {tag}, and the workflow into "
                f"{self.checks.language.name}. Resume it with the settings that it began with, "
                f"such as to={tag}."
            )

    def passes(self, attempt: Attempt) -> bool:
        return attempt.harm is Harm.NONE and attempt.score >= self.threshold

    def outcome(self, draft: Draft, attempts: tuple[Attempt, ...]) -> Outcome:
        """With the best attempt that is safe to use, or else the source."""
        best = min(attempts, key=lambda attempt: (attempt.harm, -attempt.score))
        passed, text = self.passes(best), draft.source if best.harm is Harm.UNSAFE else best.text
        low_score = f"It scored {best.score}/10, under {self.threshold}: {best.reason}"
        problems = [] if passed else list(best.problems or [low_score])
        segment = Segment(
            draft.source, text, passed, problems, best.score, best.reason, draft.round
        )
        return Outcome(draft.task, segment, draft.usage)


@stored_as("Translator")
class Translator(Executor):
    """The node that drafts a segment, and revises its own last draft by what the review says."""

    def __init__(self, client: ChatClient, settings: Settings) -> None:
        super().__init__("translator")
        self.client = client
        self.settings = settings
        self.language = settings.checks.language.name

    @handler
    async def translate(self, task: Task | str) -> Draft:
        task = Task(task) if isinstance(task, str) else task  # as runs in format 1 have it
        mask = Mask(task.source, task.context.syntax)
        blank = Draft(task.source, "", 1, False, task.context, task.job)
        return await self._draft(blank, mask, [])

    @handler
    async def revise(self, review: Review) -> Draft:
        last = review.draft
        mask = Mask(last.source, last.context.syntax)
        blank = replace(last, round=last.round + 1, earlier=(*last.earlier, review.attempt))
        exchange = [
            ChatMessage("assistant", last.reply or last.text or "(no reply)"),
            ChatMessage("user", prompts.revision(review, mask, self.language)),
        ]
        draft = await self._draft(blank, mask, exchange)
        has_pairs = any(span.partner is not None for span in mask.spans)
        has_safe_draft = any(attempt.harm is not Harm.UNSAFE for attempt in draft.earlier)
        loses_markup = not draft.failure and any(markup_problems(draft.task, draft.text))
        if has_pairs and loses_markup and not has_safe_draft:
            return await self._draft_piecemeal(draft, mask)
        return draft

    async def _draft(self, draft: Draft, mask: Mask, exchange: list[ChatMessage]) -> Draft:
        try:
            response = await self._ask(draft.task, mask, exchange)
        except self.settings.tolerated as error:
            return replace(draft, text="", reply="", is_whole=False, failure=str(error))
        reply = unwrapped(response.text, mask.text, self.language)
        is_whole, usage = bool(reply) and not response.truncated, draft.usage + response.usage
        return replace(draft, text=mask.restore(reply), reply=reply, is_whole=is_whole, usage=usage)

    async def _draft_piecemeal(self, draft: Draft, mask: Mask) -> Draft:
        """The last resort for links and emphasis: the markup never goes to the model at all."""
        source, usage, pieces, start = draft.source, draft.usage, [], 0
        for words in _WORDS.finditer(prose_of(source, mask.spans, "\0")):
            blank = replace(draft, source=words[0], usage=Usage())
            piece = await self._draft(blank, Mask(words[0], draft.context.syntax), [])
            problems = self.settings.checks.problems(piece.task, piece.text)
            is_usable = piece.is_whole and all(harm is not Harm.UNSAFE for harm, _ in problems)
            text = piece.text.rstrip(".") if is_usable else words[0]
            pieces += [source[start : words.start()], text]
            usage, start = usage + piece.usage, words.end()
        text = "".join([*pieces, source[start:]])
        return replace(draft, text=text, reply="", is_whole=True, is_piecemeal=True, usage=usage)

    async def _ask(self, task: Task, mask: Mask, exchange: list[ChatMessage]) -> AgentResponse:
        self.settings.refuse_another_language(task)
        # The embedded model is slow and may loop. Others may need the room to reason in.
        is_embedded = isinstance(self.client, LocalChatClient)
        agent = self.client.as_agent(
            "translator",
            instructions=prompts.translator(
                task.context, mask, self.settings.checks.terms_for(task)
            ),
            max_output_tokens=len(mask.text.encode(errors="replace")) + 32 if is_embedded else None,
        )
        return await agent.run(
            [ChatMessage("user", prompts.task(mask.text, self.language)), *exchange]
        )


@stored_as("Evaluator")
class Evaluator(Executor):
    """The node that checks each draft, has one that passes scored, and ends with the best."""

    # Only runs in format 1 have any.
    reviews: list[Review] = state_field(default_factory=list, stored_as="reviews")

    def __init__(self, client: ChatClient, settings: Settings) -> None:
        super().__init__("evaluator")
        self.client = client
        self.settings = settings

    @handler
    async def evaluate(self, draft: Draft) -> Review | Outcome:
        settings = self.settings
        settings.refuse_another_language(draft.task)
        stored = self.reviews[: draft.round - 1 - len(draft.earlier)]
        earlier = (*(review.attempt for review in stored), *draft.earlier)
        if not draft.failure and any(attempt.text == draft.text for attempt in earlier):
            return settings.outcome(draft, earlier)
        review = await self._review(draft)
        is_last = draft.round >= settings.max_rounds or draft.is_piecemeal or review.draft.failure
        if not (is_last or settings.passes(review.attempt)):
            return review
        outcome = settings.outcome(review.draft, (*earlier, review.attempt))
        if outcome.segment.passed and settings.memory is not None:
            await anyio.to_thread.run_sync(settings.memory.add, draft.task, outcome.segment.text)
        return outcome

    async def _review(self, draft: Draft) -> Review:
        if draft.failure:
            return _rejected(draft, [Problem(Harm.UNSAFE, draft.failure)])
        if not draft.is_whole:
            return _rejected(draft, [_CUT_OFF])
        problems = self.settings.checks.problems(draft.task, draft.text, draft.reply)
        if problems or draft.is_piecemeal:
            return _rejected(draft, problems + [_PIECEMEAL] * draft.is_piecemeal)
        try:
            response = await self._score(draft)
        except self.settings.tolerated as error:
            failure = f"It could not be scored: {error}"
            return _rejected(replace(draft, failure=failure), [Problem(Harm.WORDING, failure)])
        scored = replace(draft, usage=draft.usage + response.usage)
        return Review(scored, response.value.score, response.value.reason)

    async def _score(self, draft: Draft) -> AgentResponse:
        mask, language = Mask(draft.source, draft.context.syntax), self.settings.checks.language
        instructions = prompts.evaluator(
            draft.context, mask, self.settings.checks.terms_for(draft.task)
        )
        agent = self.client.as_agent("evaluator", instructions=instructions, output_type=Verdict)
        return await agent.run(
            prompts.comparison(mask.text, draft.reply or draft.text, language.name)
        )


def _rejected(draft: Draft, problems: list[Problem]) -> Review:
    texts = tuple(problem.text for problem in problems)
    return Review(draft, 0, " ".join(texts), texts, max(problem.harm for problem in problems))
