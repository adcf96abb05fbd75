"""Declaring a Magentic team."""

from collections.abc import Iterable

from agentflow import AIAgent, ChatClient, Executor, WorkflowBuilder, WorkflowBuildError
from orchestrations.builder import OrchestrationBuilder, check_limit, check_type
from orchestrations.magentic.orchestrator import Orchestrator, Settings
from orchestrations.magentic.prompts import MagenticPrompts
from orchestrations.participants import Participant, as_manager, as_node, description_of, name_of


class MagenticBuilder(OrchestrationBuilder):
    """A team whose `manager` plans, picks a worker for each round, and writes the answer.

    With more than `max_stalls` rounds stalled it replans, up to `max_resets` times. With
    `review_plan`, each plan is a request: answer True to approve it, or with what to change.
    It can't declare success until each of the `required` workers has spoken in the turn.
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
        required: Iterable[Participant | str] = (),
    ) -> None:
        super().__init__(name)
        self._manager = manager
        self._workers = workers
        check_type("prompts", prompts, MagenticPrompts | None, "MagenticPrompts")
        check_type("required", required, list | tuple | set, "a list of workers")
        prompts = prompts or MagenticPrompts()
        names = tuple(map(name_of, required))
        self._settings = Settings(max_rounds, max_stalls, max_resets, review_plan, prompts, names)

    def _wire(self) -> WorkflowBuilder:
        manager, workers, settings = as_manager(self._manager), self._workers, self._settings
        self._check_team(workers, manager)
        check_limit("max_rounds", settings.max_rounds, 1)
        check_limit("max_stalls", settings.max_stalls, 0)
        check_limit("max_resets", settings.max_resets, 0)
        team = {name_of(worker): description_of(worker) for worker in workers}
        if strangers := [name for name in settings.required if name not in team]:
            raise WorkflowBuildError(f"required names {strangers[0]!r}, who is none of {[*team]}.")
        agents = [name_of(worker) for worker in workers if not isinstance(worker, Executor)]
        orchestrator = Orchestrator(manager, team, agents, settings)
        return orchestrator._wire(
            self._name, [as_node(w, forward=True) for w in workers], renames=self._renames
        )
