import asyncio
from collections.abc import Callable
from typing import Any

from agentflow import (
    AgentResponseUpdateEvent,
    ChatMessage,
    Document,
    Executor,
    Limits,
    Run,
    Workflow,
    WorkflowBuilder,
    executor,
    handler,
    state_field,
)
from benchmarks.workloads import CHUNK, NAP, Job, kilobyte, kilobyte_dict, model_name, server_url


async def read_all(workflow: Workflow, input: object, **options: Any) -> Run:
    async with workflow.stream(input, limits=Limits(max_steps=None), **options) as run:
        async for _ in run:
            pass
    return run


def expecting(outputs: list[object], workflow: Workflow, input: object, **options: Any) -> Job:
    async def job() -> None:
        assert (await read_all(workflow, input, **options)).outputs == outputs

    return job


def loop(steps: int) -> Job:
    @executor
    async def count(number: int) -> int | str:
        return number + 1 if number < steps else f"{number}"

    return expecting([f"{steps}"], WorkflowBuilder(count).add_edge(count, count).build(), 1)


start = loop


def fan_out(width: int) -> Job:
    async def same(number: int) -> int:
        return number

    async def total(numbers: list[int]) -> int:
        return sum(numbers)

    first, workers = executor(same), [executor(same, id=f"w{n}") for n in range(width)]
    builder = WorkflowBuilder(first).add_fan_out_edges(first, workers)
    return expecting([width], builder.add_fan_in_edges(workers, executor(total)).build(), 1)


def build(width: int) -> Job:
    async def job() -> None:
        assert fan_out(width) is not None

    return job


def streaming(client: Any, count: int) -> Job:
    workflow = WorkflowBuilder(client.as_agent()).build()

    async def job() -> None:
        length = 0
        async with workflow.stream("Go") as run:
            async for event in run:
                if isinstance(event, AgentResponseUpdateEvent):
                    length += len(event.update.text)
        assert length == len(run.text) == len(CHUNK) * count

    return job


def chunks(count: int) -> Job:
    from benchmarks.libraries.agentflow_models import Model

    return streaming(Model(count), count)


def burst(count: int, is_paced: bool = False) -> Job:
    from openai import AsyncOpenAI

    from providers import OpenAIChatClient

    ready = AsyncOpenAI(base_url=server_url(), api_key="none")
    return streaming(OpenAIChatClient(model_name(count, is_paced), client=ready), count)


def start_agent(count: int) -> Job:
    from providers import OpenAIChatClient

    model = model_name(count, is_paced=False)
    return streaming(OpenAIChatClient(model, base_url=server_url(), api_key="none"), count)


def paced(count: int) -> Job:
    return burst(count, is_paced=True)


def many_runs(runs: int) -> Job:
    async def nap(number: int) -> int:
        await asyncio.sleep(NAP)
        return number + 1

    nodes = [executor(nap, id=id) for id in "abc"]
    workflow = WorkflowBuilder(nodes[0]).add_chain(nodes).build()

    async def job() -> None:
        await asyncio.gather(*(expecting([n + 3], workflow, n)() for n in range(runs)))

    return job


def durable(
    steps: int, message: Callable[[], Any] = lambda: ChatMessage("user", kilobyte())
) -> Job:
    from agentflow.stores import SQLiteStore

    class Talker(Executor):
        messages: list[Any] = state_field(default_factory=list)

        @handler
        async def add(self, _: bool) -> bool | str:
            self.messages.append(message())
            return len(self.messages) < steps or f"{len(self.messages)}"

    workflow = WorkflowBuilder(Talker("talker")).add_edge("talker", "talker").build()

    async def check() -> None:
        run = await workflow.resume("r", store=SQLiteStore("runs.db"), message=True)
        assert run.outputs == [f"{steps}", f"{steps + 1}"]

    async def job() -> Job:
        await read_all(workflow, True, store=SQLiteStore("runs.db"), run_id="r")
        return check

    return job


def durable_dicts(steps: int) -> Job:
    return durable(steps, kilobyte_dict)


def group_chat(turns: int) -> Job:
    from benchmarks.libraries.agentflow_models import Model
    from orchestrations import GroupChatBuilder

    agents = [Model().as_agent(name) for name in "abc"]
    workflow = GroupChatBuilder(
        *agents, max_rounds=turns, until=lambda talk: len(talk) > turns
    ).build()

    async def job() -> None:
        assert len((await read_all(workflow, "Go")).outputs[0]) == turns + 1

    return job


def handoff(transfers: int) -> Job:
    from benchmarks.libraries.agentflow_models import Model
    from orchestrations import HandoffBuilder

    model = Model(transfers=list(range(transfers)))
    agents = [model.as_agent(name) for name in "ab"]
    workflow = HandoffBuilder(agents[0], max_hops=transfers).with_handoffs(agents, agents).build()

    async def job() -> None:
        assert ((await read_all(workflow, "Go")).text, model.transfers) == (CHUNK, [])

    return job


def mapped(items: int) -> Job:
    from agentflow.stores import SQLiteStore

    @executor
    async def split(count: int) -> list[int]:
        return list(range(count))

    @executor
    async def double(number: int) -> int:
        return 2 * number

    @executor
    async def total(numbers: list[int]) -> int:
        return sum(numbers)

    workflow = WorkflowBuilder(split).add_map(split, double, total).build()
    return expecting([items * (items - 1)], workflow, items, store=SQLiteStore("runs.db"))


def document(paragraphs: int) -> Job:
    from agentflow.stores import SQLiteStore
    from benchmarks.libraries.agentflow_models import Translating
    from orchestrations.recipes.translate import translate

    text = "".join(f"- Open valve {n} as the [ISO](a.md) `says`.\n" for n in range(paragraphs))
    workflow = translate(Translating(), "German", memory="de.po")

    async def job() -> None:
        run = await read_all(workflow, Document(text, "a.md"), store=SQLiteStore("runs.db"))
        assert run.outputs[0].passed

    return job
