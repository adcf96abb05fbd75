"""Runs that hold what format 2 adds. As in scenarios.py, change no name and no reply."""

from datetime import UTC, datetime, timedelta

import time_machine

from agentflow import (
    Approve,
    ChatClient,
    ChatReply,
    CitationContent,
    RequestPort,
    TextContent,
    ToolCall,
    Usage,
    WorkflowBuilder,
    WorkflowContext,
    executor,
    tool,
)
from tests.compatibility import scenarios

KINDS = [*scenarios.KINDS, "timed", "mapped", "renamed", "cited"]
WRITTEN, DAY = datetime(2026, 12, 1, tzinfo=UTC), timedelta(days=1)


class Scenarios(scenarios.Scenarios):
    def timed(self):
        """A sleep, a question, a port and an approval, each with a deadline."""

        async def pay(amount: int) -> str:
            self.paid.append("pay")
            return f"paid {amount}"

        @executor
        async def start(text: str) -> str:
            return text

        @executor
        async def nap(text: str, ctx: WorkflowContext[None]) -> str:
            await ctx.sleep(DAY)
            return await ctx.ask(text, str, timeout=DAY, default="silence")

        def decide(request):
            return None if request.messages[-1].tool_results else [ToolCall("pay", {"amount": 7})]

        gated = tool(pay, requires_approval=True, approval_timeout=DAY)
        port = RequestPort("port", str, str, timeout=DAY, default="unanswered")
        waiting = [nap, port, self.agent("clerk", decide, tools=[gated])]
        return WorkflowBuilder(start, name="timed").add_fan_out_edges(start, waiting)

    def mapped(self):
        @executor
        async def split(text: str) -> list[int]:
            return list(range(9))

        @executor
        async def item(number: int, ctx: WorkflowContext[None]) -> str:
            answer = await ctx.ask(number, str) if number % 4 == 1 else "no question"
            self.paid.append(f"item {number}")
            return answer

        @executor
        async def collect(answers: list[str]) -> str:
            return ", ".join(answers)

        return WorkflowBuilder(split, name="mapped").add_map(split, item, collect)

    def cited(self):
        """A reply with a source, whose prompt went into a cache."""

        class Citing(ChatClient):
            async def complete(self, request, write):
                cited = [
                    TextContent("So it is."),
                    CitationContent("https://example.com", "A", "is"),
                ]
                return ChatReply(cited, Usage(9, 3, cache_write_tokens=8))

        return WorkflowBuilder(Citing().as_agent(), name="cited")

    def renamed(self, id="new"):
        async def ask(text: str, ctx: WorkflowContext[None]) -> str:
            return await ctx.ask(text, str)

        builder = WorkflowBuilder(executor(ask, id=id), name="renamed")
        return builder.with_renames({"old": "new"}) if id == "new" else builder


async def fill(store):
    with time_machine.travel(WRITTEN):
        for kind in KINDS:
            builder = (
                Scenarios().renamed("old") if kind == "renamed" else getattr(Scenarios(), kind)()
            )
            await builder.build().run("One.", store=store, run_id=kind, metadata={"kind": kind})
        await Scenarios().build("renamed").resume("renamed", store=store)
        await store.fork((await store.list_checkpoints("handoff"))[0], run_id="fork")


async def listed(store):
    with time_machine.travel(WRITTEN + DAY / 2):
        runs, requests = await store.list_runs(limit=99), await store.list_requests()
    return [
        *(f"{r.id} {r.title} {r.created} {r.metadata} {r.forked_from} {r.wakes_at}" for r in runs),
        *(f"{r.run_id} {r.id} {r.port_id} {r.preview} {r.time} {r.expires}" for r in requests),
    ]


async def outcome(store, kind):
    """A week later: of every deadline, and of answering all that is still open."""
    made = Scenarios()
    with time_machine.travel(WRITTEN + 7 * DAY) as clock:
        run = await made.build(kind).resume(kind, store=store)
        asked = [request.id for request in run.pending_requests]
        clock.shift(7 * DAY)
        await run.resume()
        while requests := run.pending_requests:
            await run.resume(responses={r.id: _answer(r) for r in requests})
    calls = await store.list_calls(kind)
    return {
        "asked": asked,
        "paid": sorted(made.paid),
        "outputs": [out if isinstance(out, str) else scenarios._texts(out) for out in run.outputs],
        "calls": sorted(f"{c.agent_name} {c.step} {len(c.messages)} {c.reply.text}" for c in calls),
        "status": run.status.value,
        "cache_writes": run.usage.cache_write_tokens,
        "cited": [p.url for c in calls for p in c.reply.contents if isinstance(p, CitationContent)],
    }


def _answer(request):
    return Approve({"amount": 5}) if request.response_type is bool else "Yes."
