from typing import Any

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from openai import AsyncOpenAI

from benchmarks.prompts import script


def agent(name: str, *tools: Any) -> Agent:
    return Agent(
        name,
        model=OpenAIChatCompletionsModel("m", AsyncOpenAI()),
        instructions=script.INSTRUCTIONS[name],
        handoff_description=script.DESCRIPTIONS.get(name),
        tools=[*map(function_tool, tools)],
    )


async def handoff() -> None:
    desk, billing = agent("desk"), agent("billing", script.look_up, script.refund)
    desk.handoffs, billing.handoffs = [billing], [desk]
    speaker, conversation = desk, []
    for turn in script.TURNS:
        result = await Runner.run(speaker, [*conversation, {"role": "user", "content": turn}])
        speaker, conversation = result.last_agent, result.to_input_list()
