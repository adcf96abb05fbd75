from typing import Any

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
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


async def sequence() -> None:
    graph = StateGraph(MessagesState).add_sequence([(name, agent(name)) for name in script.AUTHORS])
    graph.add_edge(START, script.AUTHORS[0])
    await graph.compile().ainvoke({"messages": [("user", script.TASK)]})
