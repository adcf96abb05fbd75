"""A translator and an evaluator in a cycle, until a translation scores well enough."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from agentflow import (
    AgentSession,
    ChatClient,
    Executor,
    InvalidInputError,
    Workflow,
    WorkflowBuilder,
    WorkflowContext,
    handler,
    state_field,
)

_MOST_ROUNDS = 500  # two steps each, within the default step limit


class Verdict(BaseModel):
    score: int = Field(ge=0, le=10)
    reason: str = Field(max_length=300)


@dataclass(frozen=True)
class Draft:
    source: str
    text: str
    round: int
    is_whole: bool


@dataclass(frozen=True)
class Review:
    draft: Draft
    score: int
    reason: str


@dataclass(frozen=True)
class Translation:
    """The best-scored of `rounds` translations, and whether it reached the threshold."""

    text: str
    score: int
    reason: str
    passed: bool
    rounds: int

    def __str__(self) -> str:
        outcome = "Passed" if self.passed else "Did not pass"
        rounds = "1 round" if self.rounds == 1 else f"{self.rounds} rounds"
        return f"{outcome}: the best translation of {rounds} scored {self.score}/10.\n{self.text}"


class Translator(Executor):
    """Keeps its conversation, so that it revises its own last attempt."""

    session: AgentSession = state_field(default_factory=AgentSession)

    def __init__(self, client: ChatClient, language: str) -> None:
        super().__init__("translator")
        self.language = language
        self.agent = client.as_agent(
            "translator",
            instructions="You are a translator. Reply with the translation and nothing else.",
        )

    @handler
    async def translate(self, source: str) -> Draft:
        if not source.strip():
            raise InvalidInputError("There is no text to translate.")
        self.session = AgentSession()
        return await self._draft(f"Translate into {self.language}:\n\n{source}", source, 1)

    @handler
    async def revise(self, review: Review) -> Draft:
        prompt = (
            f"A reviewer scored that {review.score} out of 10: {review.reason}\n\n"
            f"Try again. Translate into {self.language}:\n\n{review.draft.source}"
        )
        return await self._draft(prompt, review.draft.source, review.draft.round + 1)

    async def _draft(self, prompt: str, source: str, round: int) -> Draft:
        response = await self.agent.run(prompt, session=self.session)
        text = response.text.strip()
        return Draft(source, text, round, is_whole=bool(text) and not response.truncated)


class Evaluator(Executor):
    """Scores each draft afresh, and ends with the best one."""

    reviews: list[Review] = state_field(default_factory=list)

    def __init__(self, client: ChatClient, language: str, threshold: int, max_rounds: int) -> None:
        super().__init__("evaluator")
        self.language = language
        self.threshold = threshold
        self.max_rounds = max_rounds
        self.agent = client.as_agent(
            "evaluator",
            instructions=(
                "You review translations for accuracy and fluency. Give a score from 0 (useless) "
                "to 10 (flawless), and as the reason one short sentence on what to improve."
            ),
            output_type=Verdict,
        )

    @handler
    async def evaluate(self, draft: Draft, ctx: WorkflowContext[Review, Translation]) -> None:
        review = await self._review(draft)
        self.reviews = [*self.reviews, review] if draft.round > 1 else [review]
        has_rounds_left = draft.round < self.max_rounds
        if has_rounds_left:
            await ctx.send_message(review)
        if not (has_rounds_left and self.falls_short(review)):
            best = max(self.reviews, key=lambda each: (each.score, each.draft.is_whole))
            passed = not self.falls_short(best)
            await ctx.yield_output(
                Translation(best.draft.text, best.score, best.reason, passed, draft.round)
            )

    def falls_short(self, review: Review) -> bool:
        return review.score < self.threshold or not review.draft.is_whole

    async def _review(self, draft: Draft) -> Review:
        if not draft.is_whole:
            return Review(draft, 0, "The translation is missing or cut off.")
        response = await self.agent.run(
            f"Original:\n{draft.source}\n\nTranslation into {self.language}:\n{draft.text}"
        )
        return Review(draft, response.value.score, response.value.reason)


def translate(
    model: ChatClient,
    to: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] = "English",
    threshold: Annotated[int, Field(ge=0, le=10)] = 9,
    max_rounds: Annotated[int, Field(ge=1, le=_MOST_ROUNDS)] = 3,
    evaluator: ChatClient | None = None,
) -> Workflow:
    """Translate text, and revise it until it scores `threshold` or `max_rounds` are used."""
    if not (0 <= threshold <= 10 and 1 <= max_rounds <= _MOST_ROUNDS):
        raise InvalidInputError(f"threshold is 0 to 10, and max_rounds is 1 to {_MOST_ROUNDS}.")
    writer = Translator(model, to)
    judge = Evaluator(evaluator or model, to, threshold, max_rounds)
    return (
        WorkflowBuilder(writer, name="translate")
        .add_edge(writer, judge)
        .add_edge(judge, writer, condition=judge.falls_short, label=f"score < {threshold}")
        .with_output_from(judge)
        .build()
    )
