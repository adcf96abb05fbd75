"""Declaring a Magentic team."""

from agentflow import AIAgent, ChatClient, Executor, WorkflowBuilder
from orchestrations.builder import OrchestrationBuilder, check_limit
from orchestrations.magentic.orchestrator import Orchestrator, Settings
from orchestrations.magentic.prompts import MagenticPrompts
from orchestrations.participants import Participant, as_manager, as_node, description_of, name_of


class MagenticBuilder(OrchestrationBuilder):
    """A team whose `manager` plans, picks a worker for each round, and writes the answer.

    With more than `max_stalls` rounds stalled it replans, up to `max_resets` times. With
    `review_plan`, each plan is a request: answer True to approve it, or with what to change.
    """

    def __init__(
        self,
        manager: AIAgent | ChatClient,
        *workers: Participant,
        max_rounds: int = 20,
        max_stalls: int = 3,
        max_resets: int = 2,
        review_plan: bool = False,
        prompts: MagenticPrompts | None = None,
        name: str = "magentic",
    ) -> None:
        super().__init__(name)
        self._manager = manager
        self._workers = workers
        prompts = prompts or MagenticPrompts()
        self._settings = Settings(max_rounds, max_stalls, max_resets, review_plan, prompts)

    def _wire(self) -> WorkflowBuilder:
        manager, workers, settings = as_manager(self._manager), self._workers, self._settings
        self._check_team(workers, manager)
        check_limit("max_rounds", settings.max_rounds, 1)
        check_limit("max_stalls", settings.max_stalls, 0)
        check_limit("max_resets", settings.max_resets, 0)
        team = {name_of(worker): description_of(worker) for worker in workers}
        agents = [name_of(worker) for worker in workers if not isinstance(worker, Executor)]
        orchestrator = Orchestrator(manager, team, agents, settings)
        return orchestrator._wire(self._name, [as_node(w, forward=True) for w in workers])
