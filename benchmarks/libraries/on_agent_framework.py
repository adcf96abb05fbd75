import asyncio
import logging
from collections.abc import AsyncIterator
from typing import Any, Never

from agent_framework import Executor, Workflow, WorkflowBuilder, WorkflowContext, handler

from benchmarks.workloads import CHUNK, NAP, Job, model_name, server_url

logging.getLogger("agent_framework").setLevel(logging.ERROR)  # it warns of every self-loop


async def outputs_of(workflow: Workflow, input: object) -> list[Any]:
    return [e.data async for e in workflow.run(input, stream=True) if e.type == "output"]


def expecting(outputs: list[object], workflow: Workflow, input: object) -> Job:
    async def job() -> None:
        assert await outputs_of(workflow, input) == outputs

    return job


def loop(steps: int) -> Job:
    class Count(Executor):
        @handler
        async def count(self, number: int, ctx: WorkflowContext[int, int]) -> None:
            await (ctx.send_message(number + 1) if number < steps else ctx.yield_output(number))

    count = Count("count")
    builder = WorkflowBuilder(steps + 1, start_executor=count)
    return expecting([steps], builder.add_edge(count, count).build(), 1)


start = loop


def fan_out(width: int) -> Job:
    class Same(Executor):
        @handler
        async def same(self, number: int, ctx: WorkflowContext[int]) -> None:
            await ctx.send_message(number)

    class Total(Executor):
        @handler
        async def total(self, numbers: list[int], ctx: WorkflowContext[Never, int]) -> None:
            await ctx.yield_output(sum(numbers))

    first, workers = Same("first"), [Same(f"w{n}") for n in range(max(width, 2))]
    builder = WorkflowBuilder(start_executor=first).add_fan_out_edges(first, workers)
    return expecting([len(workers)], builder.add_fan_in_edges(workers, Total("total")).build(), 1)


def agent(name: str, chunks: int = 1, transfers: list[int] | None = None, **options: Any) -> Any:
    import agent_framework as af

    class Model(af.FunctionInvocationLayer, af.ChatMiddlewareLayer, af.BaseChatClient):
        def _inner_get_response(self, *, options: Any, **_: Any) -> Any:
            async def updates() -> AsyncIterator[Any]:
                if transfers:
                    call = af.Content.from_function_call(
                        f"c{transfers.pop()}", options["tools"][0].name, arguments={}
                    )
                    yield af.ChatResponseUpdate(role="assistant", contents=[call])
                    return
                for _ in range(chunks):
                    yield af.ChatResponseUpdate(
                        role="assistant", contents=[af.Content.from_text(CHUNK)]
                    )

            return self._build_response_stream(updates())

    return af.Agent(Model(), name=name, **options)


def streaming(speaker: Any, count: int) -> Job:
    workflow = WorkflowBuilder(start_executor=speaker).build()

    async def job() -> None:
        assert (
            sum(len(update.text) for update in await outputs_of(workflow, "Go"))
            == len(CHUNK) * count
        )

    return job


def chunks(count: int) -> Job:
    return streaming(agent("a", count), count)


def start_agent(count: int) -> Job:
    from agent_framework.openai import OpenAIChatCompletionClient

    model = model_name(count, is_paced=False)
    client = OpenAIChatCompletionClient(model=model, base_url=server_url(), api_key="none")
    return streaming(client.as_agent(name="a"), count)


def many_runs(runs: int) -> Job:
    class Nap(Executor):
        @handler
        async def nap(self, number: int, ctx: WorkflowContext[int, int]) -> None:
            await asyncio.sleep(NAP)
            await (ctx.yield_output if self.id == "c" else ctx.send_message)(number + 1)

    def build() -> Workflow:
        nodes = [Nap(id) for id in "abc"]
        return WorkflowBuilder(start_executor=nodes[0]).add_chain(nodes).build()

    async def job() -> None:  # a workflow serves one run at a time, so each run builds its own
        await asyncio.gather(*(expecting([n + 3], build(), n)() for n in range(runs)))

    return job


def group_chat(turns: int) -> Job:
    from agent_framework.orchestrations import GroupChatBuilder

    lengths = []

    def is_over(conversation: list[Any]) -> bool:
        lengths.append(len(conversation))
        return len(conversation) > turns

    workflow = GroupChatBuilder(
        participants=[agent(name) for name in "abc"],
        selection_func=lambda state: "abc"[state.current_round % 3],
        termination_condition=is_over,
    ).build()
    without_step_limit(workflow)

    async def job() -> None:
        await outputs_of(workflow, "Go")
        assert lengths[-1] == turns + 1

    return job


def handoff(count: int) -> Job:
    from agent_framework.orchestrations import HandoffBuilder

    transfers = list(range(count))
    agents = [
        agent(n, transfers=transfers, require_per_service_call_history_persistence=True)
        for n in "ab"
    ]
    workflow = HandoffBuilder(participants=agents).with_start_agent(agents[0]).build()
    without_step_limit(workflow)

    async def job() -> None:
        outputs = await outputs_of(workflow, "Go")
        assert ("".join(output.text for output in outputs), transfers) == (CHUNK, [])

    return job


def without_step_limit(workflow: Workflow) -> None:
    """Its orchestration builders have no setting for this."""
    workflow._runner._max_iterations = 10**6
