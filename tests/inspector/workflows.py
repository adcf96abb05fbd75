"""Workflows that show each thing that the page can."""

import base64
import enum
import json
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel, Field

from agentflow import (
    ChatReply,
    CitationContent,
    FileContent,
    ImageContent,
    InputGuardrail,
    ModelSettings,
    ReasoningContent,
    RequestPort,
    TextContent,
    ToolCall,
    Usage,
    WorkflowBuilder,
    executor,
    tool,
)
from orchestrations import ConcurrentBuilder, MagenticBuilder
from orchestrations.recipes.translate import translate
from tests.kit import Answering, chain
from tests.orchestrations.teams import progress
from tests.orchestrations.translate.fakes import scoring, translating
from tests.server import served
from tests.server.shop import TARGET

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
MARKDOWN = (
    "# Plan\n**Bold** and `code`, [safe](https://example.test/a), [bad](javascript:alert(1)),\n"
    "![tracker](https://example.test/t.png) <script>alert(1)</script>\n\n"
    "| a | b |\n|--:|---|\n| 1 | 2 |"
)


def saying(text):
    async def answer(request, write):
        await write(text)
        return text

    return Answering(answer)


class Author(Answering):
    """It has a price, thinks aloud, and tells of the files that it got."""

    async def complete(self, request, write):
        got = [part.name for part in request.messages[-1].contents if isinstance(part, FileContent)]
        await self.write_reasoning("Let me think.")
        await write(text := f"I got {got}" if got else MARKDOWN)
        extras = [
            ImageContent.from_bytes(PIXEL, "image/png"),
            ImageContent("https://example.test/far.png"),
            FileContent(b"\xfb\xff a,b", "text/csv", "table.csv"),
            CitationContent("https://example.test/source", "A source", "Its words."),
        ]
        contents = [ReasoningContent("Let me think."), TextContent(text), *extras]
        return ChatReply(contents, Usage(12, 34, cost=0.0123))


def author():
    def look_up(word: str) -> str:
        """Find a word."""
        return word

    guard = InputGuardrail(lambda text: "It holds a card." if "4111" in text else None, reply="No.")
    settings = ModelSettings(temperature=0.25)
    agent = Author(None).as_agent(
        "author", instructions="Write well.", tools=[look_up], settings=settings, middleware=[guard]
    )
    return chain(agent, name="author")


def twice():
    """It asks for a second refund as soon as the first is answered."""

    @tool(requires_approval=True, approval_timeout=7200)
    def refund(order: int, note: str = "none") -> str:
        with Path("payments").open("a") as file:
            print(json.dumps([order, note]), file=file)
        return f"Refunded {order}."

    async def answer(request, write):
        results = [result.text for each in request.messages for result in each.tool_results]
        return (
            " ".join(results) if results[1:] else [ToolCall("refund", {"order": len(results) + 1})]
        )

    return chain(Answering(answer).as_agent("clerk", tools=[refund]), name="twice")


def panel():
    agents = (saying(f"{name} agrees.").as_agent(name) for name in ("legal", "sales"))
    return ConcurrentBuilder(*agents, name="panel").build()


def nested():
    inner = chain(saying("From within.").as_agent("reviewer"), name="review")
    return chain(inner, name="nested")


def magentic():
    async def lead(request, write):
        if request.output_schema:
            is_done = "Four." in str(request.messages)
            return progress(None if is_done else "adder", done=is_done, instruction="Add them.")
        return "1. Ask **adder**.\n2. Report."

    return MagenticBuilder(
        Answering(lead), saying("Four.").as_agent("adder"), name="magentic"
    ).build()


def batch():
    @executor
    async def split(count: int) -> list[int]:
        return list(range(count))

    @executor
    async def check(number: int) -> int:
        if number == 3:
            raise ValueError("three is too odd")
        return number

    @executor
    async def total(numbers: list[int]) -> str:
        return f"{len(numbers)} checked"

    return (
        WorkflowBuilder(split, name="batch").add_map(split, check, total, skip_failed=True).build()
    )


def countdown():
    @executor
    async def tick(left: int) -> int | str:
        return left - 1 if left else "Lift-off"

    return WorkflowBuilder(tick, name="countdown").add_edge(tick, tick).build()


def translator():
    words = {"Good morning, dear friends.": "Guten Morgen, liebe Freunde."}
    model = translating(lambda text: words.get(text, text))
    return translate(model, "German", max_rounds=1, evaluator=scoring(10))


def flaky():
    async def answer(request, write):
        if Path("down").exists():  # noqa: ASYNC240
            raise ValueError("the model is down")
        return "Back again."

    return chain(Answering(answer).as_agent("a"), name="flaky")


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Order(BaseModel):
    serial: int
    is_gift: bool
    colour: Colour
    address: str
    note: str = "none"
    trim: Colour | None = None


def form():
    @executor
    async def show(order: Order) -> str:
        return order.model_dump_json()

    return chain(RequestPort("order", str, Order), show, name="form")


class Quote(BaseModel):
    price: Decimal = Field(description="In euros")
    tags: list[str] | None = Field(default_factory=lambda: ["new"])


def quote():
    @executor
    async def write(quote: Quote) -> FileContent:
        return FileContent(f"{quote.price},{quote.tags}".encode(), "text/csv", "quote.csv")

    return chain(RequestPort("quote", str, Quote), write, name="quote")


OWN = "author twice panel nested magentic batch countdown translator flaky form quote"
TARGETS = [
    TARGET,
    *(f"{__name__}:{name}" for name in OWN.split()),
    *(f"{served.__name__}:{name}" for name in ("talker", "broken", "tangle", "wide")),
    "tests.server.test_store_routes:press",
]
