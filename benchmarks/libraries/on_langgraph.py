import asyncio
import operator
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send

from benchmarks.workloads import CHUNK, NAP, Job, kilobyte, kilobyte_dict, model_name, server_url

UNLIMITED = {"recursion_limit": 10**6}


class Count(TypedDict):
    number: Annotated[int, operator.add]


async def add_one(state: Count) -> Count:
    return {"number": 1}


def expecting(number: int, graph: Any, first: int) -> Job:
    async def job() -> None:
        async for state in graph.astream({"number": first}, UNLIMITED, stream_mode="values"):
            last = state
        assert last["number"] == number

    return job


def loop(steps: int) -> Job:
    class Plain(TypedDict):
        number: int

    async def count(state: Plain) -> Command[Any]:  # faster than a conditional edge
        number = state["number"] + 1
        return Command(update={"number": number}, goto="count" if number < steps else END)

    return expecting(steps, StateGraph(Plain).add_node(count).add_edge(START, "count").compile(), 0)


start = loop


def fan_out(width: int) -> Job:
    graph, workers = StateGraph(Count).add_node("total", add_one), [f"w{n}" for n in range(width)]
    for name in workers:
        graph.add_node(name, add_one).add_edge(START, name)
    return expecting(width + 1, graph.add_edge(workers, "total").compile(), 0)


def chunks(count: int) -> Job:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessageChunk
    from langchain_core.outputs import ChatGenerationChunk

    class Model(BaseChatModel):
        @property
        def _llm_type(self) -> str:
            return "benchmark"

        def _generate(self, *_: Any, **__: Any) -> Any:
            raise NotImplementedError

        async def _astream(self, *_: Any, **__: Any) -> AsyncIterator[Any]:
            for _ in range(count):
                yield ChatGenerationChunk(message=AIMessageChunk(content=CHUNK))

    return streaming(Model(), count)


def start_agent(count: int) -> Job:
    from langchain_openai import ChatOpenAI

    model = model_name(count, is_paced=False)
    return streaming(ChatOpenAI(model=model, base_url=server_url(), api_key="none"), count)


def streaming(model: Any, count: int) -> Job:
    from langgraph.graph import MessagesState

    async def speak(state: MessagesState) -> dict[str, Any]:
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node(speak).add_edge(START, "speak").compile()

    async def job() -> None:
        length = 0
        async for chunk, _ in graph.astream({"messages": ["Go"]}, stream_mode="messages"):
            length += len(chunk.content)
        assert length == len(CHUNK) * count

    return job


def many_runs(runs: int) -> Job:
    async def nap(state: Count) -> Count:
        await asyncio.sleep(NAP)
        return {"number": 1}

    graph = (
        StateGraph(Count).add_sequence([(id, nap) for id in "abc"]).add_edge(START, "a").compile()
    )

    async def job() -> None:
        await asyncio.gather(*(expecting(n + 3, graph, n)() for n in range(runs)))

    return job


def durable(steps: int, message: Callable[[], Any] = kilobyte) -> Job:
    from langgraph.channels import DeltaChannel
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    def extend(messages: list[Any], writes: Any) -> list[Any]:
        return [*messages, *(message for write in writes for message in write)]

    class Talk(TypedDict):
        messages: Annotated[list[Any], DeltaChannel(extend, snapshot_frequency=10**9)]

    async def add(state: Talk) -> Command[Any]:
        is_last = len(state["messages"]) + 1 == steps
        return Command(update={"messages": [message()]}, goto=END if is_last else "add")

    graph = StateGraph(Talk).add_node(add).add_edge(START, "add")
    config = UNLIMITED | {"configurable": {"thread_id": "r"}}

    async def check() -> None:
        async with AsyncSqliteSaver.from_conn_string("runs.db") as saver:
            assert len((await graph.compile(saver).aget_state(config)).values["messages"]) == steps

    async def job() -> Job:
        async with AsyncSqliteSaver.from_conn_string("runs.db") as saver:
            await saver.conn.execute("PRAGMA synchronous = FULL")
            async for _ in graph.compile(saver).astream(
                {"messages": []}, config, durability="sync"
            ):
                pass
        return check

    return job


def durable_dicts(steps: int) -> Job:
    return durable(steps, kilobyte_dict)


def mapped(items: int) -> Job:
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    class Batch(TypedDict):
        doubled: Annotated[list[int], operator.add]
        total: int

    async def double(number: int) -> dict[str, Any]:
        return {"doubled": [2 * number]}

    async def total(state: Batch) -> dict[str, Any]:
        return {"total": sum(state["doubled"])}

    graph = StateGraph(Batch).add_node(double).add_node(total).add_edge("double", "total")
    graph.add_conditional_edges(START, lambda _: [Send("double", n) for n in range(items)])
    config = {"configurable": {"thread_id": "r"}}

    async def job() -> None:
        async with AsyncSqliteSaver.from_conn_string("runs.db") as saver:
            await saver.conn.execute("PRAGMA synchronous = FULL")
            async for update in graph.compile(saver).astream(
                {"total": 0}, config, durability="sync"
            ):
                last = update
        assert last["total"]["total"] == items * (items - 1)

    return job
