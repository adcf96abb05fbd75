from typing import Any

from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import (
    GroupChatBuilder,
    HandoffAgentUserRequest,
    HandoffBuilder,
    SequentialBuilder,
)

from benchmarks.prompts import script


def agent(name: str, *tools: Any) -> Agent:
    return Agent(
        OpenAIChatCompletionClient(model="m"),
        name=name,
        instructions=script.INSTRUCTIONS[name],
        description=script.DESCRIPTIONS.get(name),
        tools=list(tools),
        require_per_service_call_history_persistence=name not in script.AUTHORS,  # for handoffs
    )


async def handoff() -> None:
    desk, billing = agent("desk"), agent("billing", script.look_up, script.refund)
    team = HandoffBuilder(participants=[desk, billing]).with_start_agent(desk).build()
    result = await team.run(script.TURNS[0])
    for turn in script.TURNS[1:]:
        [request] = result.get_request_info_events()
        answer = HandoffAgentUserRequest.create_response(turn)
        result = await team.run(responses={request.request_id: answer})


async def sequence() -> None:
    await SequentialBuilder(participants=[*map(agent, script.AUTHORS)]).build().run(script.TASK)


async def group_chat() -> None:
    team = GroupChatBuilder(
        participants=[*map(agent, script.AUTHORS)],
        selection_func=lambda state: script.AUTHORS[state.current_round % len(script.AUTHORS)],
        termination_condition=lambda talk: len(talk) > script.ROUNDS,
    )
    await team.build().run(script.TASK)
