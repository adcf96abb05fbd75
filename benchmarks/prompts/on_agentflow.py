from agentflow import ChatAgent
from benchmarks.prompts import script
from orchestrations import GroupChatBuilder, HandoffBuilder, SequentialBuilder
from providers import OpenAIChatClient


def agent(name: str, *tools: object) -> ChatAgent:
    return OpenAIChatClient("m", profile="openai").as_agent(
        name,
        instructions=script.INSTRUCTIONS[name],
        description=script.DESCRIPTIONS.get(name, ""),
        tools=tools,
    )


async def handoff() -> None:
    desk, billing = agent("desk"), agent("billing", script.look_up, script.refund)
    team = HandoffBuilder(desk).with_handoffs(desk, billing).with_handoffs(billing, desk).build()
    run = await team.run(script.TURNS[0])
    for turn in script.TURNS[1:]:
        await run.resume(turn)


async def sequence() -> None:
    await SequentialBuilder(*map(agent, script.AUTHORS)).build().run(script.TASK)


async def group_chat() -> None:
    team = GroupChatBuilder(
        *map(agent, script.AUTHORS), until=lambda talk: len(talk) > script.ROUNDS
    )
    await team.build().run(script.TASK)
