"""Agents that pass the user on to each other."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, Self, TypeAlias

from agentflow import (
    AIAgent,
    Embedder,
    Executor,
    WorkflowBuilder,
    WorkflowBuildError,
)
from orchestrations.builder import OrchestrationBuilder, check_function, check_limit, check_type
from orchestrations.coordinator import StopCondition
from orchestrations.example_routing import ExampleRouting, by_name
from orchestrations.handoff_person import Person
from orchestrations.handoff_router import Autonomy, Router
from orchestrations.participants import (
    AgentLike,
    HumanParticipant,
    as_agent,
    description_of,
    name_of,
)
from orchestrations.transfers import History, Route, TransferInput, transfer_names, transfer_tools

Member: TypeAlias = AgentLike | HumanParticipant | str
OneOrMany: TypeAlias = Member | Iterable[Member]
Routes: TypeAlias = dict[str, dict[str, Route]]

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
        self._handoffs: list[tuple[list[Member], list[Member], Route]] = []
        self._returns = False
        self._autonomy: Autonomy | None = None
        self._routing: ExampleRouting | None = None

    def with_handoffs(
        self,
        sources: OneOrMany,
        targets: OneOrMany,
        reason: str | None = None,
        *,
        input_type: Any = None,
        history: History | None = None,
    ) -> Self:
        """Let each source transfer to each target. `reason` tells the model when to.

        It defaults to the target's description. An agent given elsewhere can be named by a string.
        The model fills `input_type` as the transfer's arguments, and the target is told them.
        `history` maps the conversation to what the target sees. A target may be a person.
        """
        check_type("reason", reason, str | None, "text")
        check_function("history", history)
        route = Route(
            reason or "", None if input_type is None else TransferInput(input_type), history
        )
        self._handoffs.append((_listed(sources), _listed(targets), route))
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
        check_type("threshold", threshold, Real | None, "a number")
        check_type("margin", margin, Real, "a number")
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
        check_function("until", until)
        check_type("prompt", prompt, str, "text")
        self._autonomy = Autonomy(check_limit("max_turns", max_turns, 1), until, prompt)
        return self

    def _wire(self) -> WorkflowBuilder:
        if self._next_turn not in ("last", "start"):
            raise WorkflowBuildError(f'next_turn is "last" or "start", not {self._next_turn!r}.')
        agents = self._agents()
        routes = self._routes(agents)
        people = [name for name, each in agents.items() if isinstance(each, HumanParticipant)]
        _refuse_unreachable(routes, people)
        start = name_of(self._start)
        router = Router(
            routes,
            people,
            check_limit("max_hops", self._max_hops, 0),
            self._next_turn,
            self._autonomy,
            self._routing and self._routing.among(start, _described(routes[start])),
        )
        names = transfer_names(routes)
        nodes = [self._node(agent, routes, names, router) for agent in agents.values()]
        builder = router._wire(self._name, nodes, self._renames)
        for old, tool_name in transfer_names(self._renames.keys() - routes.keys()).items():
            if (new := router._now_called(old)) in names and tool_name not in names.values():
                router._targets[tool_name] = new  # for a turn that is replayed
                builder.with_renames({tool_name: names[new]})
        return builder

    def _agents(self) -> dict[str, AIAgent | HumanParticipant]:
        mentioned = [
            self._start,
            *(a for sources, targets, _ in self._handoffs for a in sources + targets),
        ]
        team = list(
            {id(agent): agent for agent in mentioned if not isinstance(agent, str)}.values()
        )
        self._check_team(team)
        as_agent(self._start)  # a person would have nobody to hand back to
        agents = {name_of(a): a if isinstance(a, HumanParticipant) else as_agent(a) for a in team}
        if strangers := [name for name in map(name_of, mentioned) if name not in agents]:
            raise WorkflowBuildError(
                f"A handoff names {strangers[0]!r}, who is none of {list(agents)}. Pass the agent "
                "itself."
            )
        return agents

    def _routes(self, agents: dict[str, AIAgent | HumanParticipant]) -> Routes:
        """For each agent, its targets and what its model is told about them."""
        routes: Routes = {name: {} for name in agents}
        for sources, targets, route in self._handoffs:
            pairs = [(name_of(s), name_of(t)) for s in sources for t in targets]
            if all(source == target for source, target in pairs):
                raise WorkflowBuildError(
                    "with_handoffs needs a source, and another agent as target."
                )
            for source, target in pairs:
                if source != target:
                    about = route.description or description_of(agents[target])
                    about = about or _UNDESCRIBED.format(target)
                    routes[source][target] = replace(route, description=about)
        return routes

    def _node(
        self,
        agent: AIAgent | HumanParticipant,
        routes: Routes,
        names: dict[str, str],
        router: Router,
    ) -> Executor:
        if isinstance(agent, HumanParticipant):
            return Person(agent.id, names, router.came_from)
        name, usual = agent.name, transfer_tools(routes[agent.name], names)
        node = agent.bind_as_executor(tools=usual)  # which refuses an agent that can't call them
        if not self._returns:
            return node
        with_way_back = {
            other: transfer_tools(
                routes[name] | {other: Route(f"Hand the conversation back to {other}.")}, names
            )
            for other in routes
            if other not in routes[name] and (name in routes[other])
        }
        return agent.bind_as_executor(
            tools=lambda ctx: with_way_back.get(router.came_from(name, ctx), usual)
        )


def _listed(agents: OneOrMany) -> list[Member]:
    return (
        list(agents) if isinstance(agents, Iterable) and not isinstance(agents, str) else [agents]
    )


def _described(routes: dict[str, Route]) -> dict[str, str]:
    targets = {name: route.description for name, route in routes.items()}
    return {name: about * (about != _UNDESCRIBED.format(name)) for name, about in targets.items()}


def _refuse_unreachable(routes: Routes, people: list[str]) -> None:
    """A person can only hand back."""
    reached = list(routes)[:1]
    for name in reached:
        reached += [
            target for target in routes[name] if target not in reached and name not in people
        ]
    if stranded := [name for name in routes if name not in reached]:
        raise WorkflowBuildError(
            f"No chain of transfers leads from {reached[0]!r} to {stranded[0]!r}. Add one with "
            "with_handoffs."
        )
