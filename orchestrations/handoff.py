"""Agents that pass the user on to each other."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, TypeAlias

from agentflow import (
    AIAgent,
    Embedder,
    Executor,
    Tool,
    WorkflowBuilder,
    WorkflowBuildError,
)
from orchestrations.builder import OrchestrationBuilder, check_limit
from orchestrations.coordinator import StopCondition
from orchestrations.example_routing import ExampleRouting, by_name
from orchestrations.handoff_router import SCOPE, Autonomy, Router
from orchestrations.participants import AgentLike, as_agent, name_of
from orchestrations.transfers import transfer_name, transfer_tool

OneOrMany: TypeAlias = AgentLike | str | Iterable[AgentLike | str]

_UNDESCRIBED = "Hand the conversation to {}."
_GO_ON = "The user is away. Carry on with the task yourself, or transfer it."


class HandoffBuilder(OrchestrationBuilder):
    """A team in which `start` gets the first message, and a reply with no transfer ends the turn.

    The next message goes to the agent who spoke last, or with `next_turn="start"`, to `start`.
    """

    def __init__(
        self,
        start: AgentLike,
        *,
        max_hops: int = 10,
        next_turn: Literal["last", "start"] = "last",
        name: str = "handoff",
    ) -> None:
        super().__init__(name)
        self._start = start
        self._max_hops = max_hops
        self._next_turn = next_turn
        self._handoffs: list[tuple[list[AgentLike | str], list[AgentLike | str], str | None]] = []
        self._returns = False
        self._autonomy: Autonomy | None = None
        self._routing: ExampleRouting | None = None

    def with_handoffs(
        self, sources: OneOrMany, targets: OneOrMany, reason: str | None = None
    ) -> Self:
        """Let each source transfer to each target. `reason` tells the model when to.

        It defaults to the target's description. An agent given elsewhere can be named by a string.
        """
        self._handoffs.append((_listed(sources), _listed(targets), reason))
        return self

    def with_routing(
        self,
        embedder: Embedder,
        examples: Mapping[Any, Iterable[str]] | None = None,
        *,
        threshold: float | None = None,
        margin: float = 0.07,
        every_turn: bool = False,
    ) -> Self:
        """Transfer a message that clearly matches one of the start agent's targets, with no model.

        `examples` maps an agent, or its name, to messages that are for it. A match is clear if its
        score leads by `margin`, and its similarity reaches `threshold`, which by default is derived
        from the examples. With `every_turn`, a message for a later agent is compared too.
        """
        if not isinstance(embedder, Embedder):
            raise WorkflowBuildError(f"with_routing needs an Embedder, not {embedder!r:.80}.")
        if not (0 <= margin <= 1 and (threshold is None or -1 <= threshold <= 1)):
            raise WorkflowBuildError(
                "with_routing needs a margin of 0 to 1, and a threshold of -1 to 1."
            )
        self._routing = ExampleRouting(embedder, by_name(examples), threshold, margin, every_turn)
        return self

    def enable_return_to_previous(self) -> Self:
        """Also let an agent transfer back to the one that handed over to it."""
        self._returns = True
        return self

    def with_autonomous_mode(
        self, max_turns: int = 10, *, until: StopCondition | None = None, prompt: str = _GO_ON
    ) -> Self:
        """After a reply with no transfer, tell the agent `prompt` instead of waiting for the user.

        The turn ends when `until(conversation)` holds, or after `max_turns` such replies.
        """
        self._autonomy = Autonomy(check_limit("max_turns", max_turns, 1), until, prompt)
        return self

    def _wire(self) -> WorkflowBuilder:
        if self._next_turn not in ("last", "start"):
            raise WorkflowBuildError(f'next_turn is "last" or "start", not {self._next_turn!r}.')
        agents = self._agents()
        routes = self._routes(agents)
        _refuse_unreachable(routes)
        start = name_of(self._start)
        router = Router(
            list(agents),
            check_limit("max_hops", self._max_hops, 0),
            self._next_turn,
            self._autonomy,
            self._routing and self._routing.among(start, _described(routes[start])),
        )
        nodes = [self._node(agent, routes) for agent in agents.values()]
        return router._wire(self._name, nodes)

    def _agents(self) -> dict[str, AIAgent]:
        mentioned = [
            self._start,
            *(a for sources, targets, _ in self._handoffs for a in sources + targets),
        ]
        team = list(
            {id(agent): agent for agent in mentioned if not isinstance(agent, str)}.values()
        )
        self._check_team(team)
        agents = {name_of(agent): as_agent(agent) for agent in team}
        if strangers := [name for name in map(name_of, mentioned) if name not in agents]:
            raise WorkflowBuildError(
                f"A handoff names {strangers[0]!r}, who is none of {list(agents)}. Pass the agent "
                "itself."
            )
        if len(set(map(transfer_name, agents))) < len(agents):
            raise WorkflowBuildError(
                f"Two of {list(agents)} would get the same transfer tool. Make their names differ "
                "in ASCII letters or digits."
            )
        return agents

    def _routes(self, agents: dict[str, AIAgent]) -> dict[str, dict[str, str]]:
        """For each agent, its targets and what its model is told about them."""
        routes: dict[str, dict[str, str]] = {name: {} for name in agents}
        for sources, targets, reason in self._handoffs:
            pairs = [(name_of(s), name_of(t)) for s in sources for t in targets]
            if all(source == target for source, target in pairs):
                raise WorkflowBuildError(
                    "with_handoffs needs a source, and another agent as target."
                )
            for source, target in pairs:
                if source != target:
                    about = reason or agents[target].description
                    routes[source][target] = about or _UNDESCRIBED.format(target)
        return routes

    def _node(self, agent: AIAgent, routes: dict[str, dict[str, str]]) -> Executor:
        name, usual = agent.name, _transfer_tools(routes[agent.name])
        node = agent.bind_as_executor(tools=usual)  # which refuses an agent that can't call them
        if not self._returns:
            return node
        with_way_back = {
            other: _transfer_tools(
                routes[name] | {other: f"Hand the conversation back to {other}."}
            )
            for other in routes
            if other not in routes[name] and (name in routes[other])
        }
        return agent.bind_as_executor(
            tools=lambda ctx: with_way_back.get(ctx.get_state(name, str, scope=SCOPE) or "", usual)
        )


def _listed(agents: OneOrMany) -> list[AgentLike | str]:
    return (
        list(agents) if isinstance(agents, Iterable) and not isinstance(agents, str) else [agents]
    )


def _described(targets: dict[str, str]) -> dict[str, str]:
    return {name: about * (about != _UNDESCRIBED.format(name)) for name, about in targets.items()}


def _transfer_tools(descriptions: dict[str, str]) -> list[Tool]:
    names = set(map(transfer_name, descriptions))
    return [transfer_tool(target, about, names) for target, about in descriptions.items()]


def _refuse_unreachable(routes: dict[str, dict[str, str]]) -> None:
    reached = list(routes)[:1]
    for name in reached:
        reached += [target for target in routes[name] if target not in reached]
    if stranded := [name for name in routes if name not in reached]:
        raise WorkflowBuildError(
            f"No chain of transfers leads from {reached[0]!r} to {stranded[0]!r}. Add one with "
            "with_handoffs."
        )
