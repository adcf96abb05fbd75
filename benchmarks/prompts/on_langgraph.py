from typing import Any

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph_swarm import create_handoff_tool, create_swarm

from benchmarks.prompts import script


def agent(name: str, *tools: Any) -> Any:
    instructions = script.INSTRUCTIONS[name]
    return create_agent(ChatOpenAI(model="m"), tools, system_prompt=instructions, name=name)


def transfer_to(name: str) -> Any:
    return create_handoff_tool(agent_name=name, description=script.DESCRIPTIONS[name])


async def handoff() -> None:
    desk = agent("desk", transfer_to("billing"))
    billing = agent("billing", script.look_up, script.refund, transfer_to("desk"))
    swarm = create_swarm([desk, billing], default_active_agent="desk")
    team = swarm.compile(checkpointer=InMemorySaver())
    for turn in script.TURNS:
        await team.ainvoke({"messages": [("user", turn)]}, {"configurable": {"thread_id": "t"}})


def in_a_row() -> Any:
    graph = StateGraph(MessagesState).add_sequence([(name, agent(name)) for name in script.AUTHORS])
    return graph.add_edge(START, script.AUTHORS[0])


async def sequence() -> None:
    await in_a_row().compile().ainvoke({"messages": [("user", script.TASK)]})


async def group_chat() -> None:
    def after_a_round(state: MessagesState) -> str:
        return END if len(state["messages"]) > script.ROUNDS else script.AUTHORS[0]

    graph = in_a_row().add_conditional_edges(script.AUTHORS[-1], after_a_round)
    await graph.compile().ainvoke({"messages": [("user", script.TASK)]})
