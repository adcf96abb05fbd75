"""The node that runs the manager's outer loop of plans and inner loop of rounds."""

from dataclasses import dataclass, replace
from string import Template
from typing import Any

from agentflow import AgentResponse, AIAgent, ChatMessage, ResetTranscript, state_field, stored_as
from orchestrations.coordinator import Coordinator, CoordinatorContext, unrefused
from orchestrations.endings import EndReason
from orchestrations.magentic.ledgers import (
    MagenticOrchestratorEvent,
    MagenticPlanCreatedEvent,
    MagenticProgressEvent,
    MagenticReplannedEvent,
    ProgressLedger,
    TaskLedger,
    ledger_for,
)
from orchestrations.magentic.prompts import MagenticPrompts
from orchestrations.prompts import as_prompt
from orchestrations.speaker_names import roster

_SPOKEN = "required workers who have spoken"
_DO_YOUR_PART = "The task can't end without you. Do your part, given the work so far."


@dataclass(frozen=True, slots=True)
class Settings:
    max_rounds: int
    max_stalls: int
    max_resets: int
    review_plan: bool
    prompts: MagenticPrompts
    required: tuple[str, ...]


@stored_as("Orchestrator")
class Orchestrator(Coordinator):
    """The manager's node. Its conversation is the task, the briefing, and this plan's rounds."""

    # With earlier turns' answers.
    _task: list[ChatMessage] = state_field(default_factory=list, stored_as="_task")
    _ledger: TaskLedger = state_field(TaskLedger("", ""), stored_as="_ledger")
    _is_working: bool = state_field(False, stored_as="_is_working")
    # How much of the task earlier turns dealt with.
    _answered: int = state_field(0, stored_as="_answered")
    _rounds: int = state_field(0, stored_as="_rounds")
    _stalls: int = state_field(0, stored_as="_stalls")
    _resets: int = state_field(0, stored_as="_resets")

    def __init__(
        self, manager: AIAgent, team: dict[str, str], agents: list[str], settings: Settings
    ) -> None:
        super().__init__(manager.name, types=manager.types)
        self._manager = manager
        self._team = team
        self._agents = agents  # those of the team that have a transcript
        self._settings = settings
        self._prompts = settings.prompts
        self._progress_type = ledger_for(list(team))

    async def _open_turn(self, messages: list[ChatMessage], ctx: CoordinatorContext) -> None:
        self._task = list({m.id: m for m in self._task[: self._answered] + messages}.values())
        self._conversation, self._unanswered = list(self._task), 0
        self._ledger, self._rounds, self._resets = TaskLedger("", ""), 0, 0
        ctx.delete_state(_SPOKEN)
        await self._plan(self._prompts.facts, self._prompts.plan, ctx)
        await self._next_round(ctx)

    async def _hear(self, speaker: str, reply: list[ChatMessage], ctx: CoordinatorContext) -> None:
        self._note(speaker, reply)
        self._rounds += 1
        if speaker in self._settings.required:
            ctx.set_state(
                _SPOKEN, sorted({speaker, *ctx.get_state(_SPOKEN, list[str], default=[])})
            )
        await self._next_round(ctx)

    async def _next_round(self, ctx: CoordinatorContext) -> None:
        settings = self._settings
        while True:
            progress = await self._judge_progress(ctx)
            if progress.next_speaker is None:
                return await self._answer(EndReason.COMPLETED, ctx)
            if self._rounds >= settings.max_rounds:
                return await self._answer(EndReason.MAX_ROUNDS, ctx)
            is_stalled = progress.is_in_loop or not progress.is_progress_being_made
            self._stalls = self._stalls + 1 if is_stalled else max(self._stalls - 1, 0)
            if self._stalls <= settings.max_stalls:
                order = f"{progress.next_speaker}, over to you: {progress.instruction}"
                self._conversation.append(as_prompt(order, author_name=self.id))
                return await self._give_turn(progress.next_speaker, ctx)
            if self._resets >= settings.max_resets:
                return await self._answer(EndReason.MAX_RESETS, ctx)
            self._resets += 1
            await self._plan(self._prompts.update_facts, self._prompts.replan, ctx)

    async def _plan(self, facts_prompt: str, plan_prompt: str, ctx: CoordinatorContext) -> None:
        """Write the task ledger, and start the team afresh on it."""
        self._ledger = replace(self._ledger, facts=(await self._consult(facts_prompt)).text)
        self._ledger = replace(self._ledger, plan=(await self._consult(plan_prompt)).text)
        event_type = MagenticReplannedEvent if self._resets else MagenticPlanCreatedEvent
        await _announce(event_type(self._ledger), ctx)
        while self._settings.review_plan:
            review = await ctx.ask(self._ledger, bool | str)
            if review is True:
                break
            revised = await self._consult(self._prompts.revise, review or "Find another way.")
            self._ledger = replace(self._ledger, plan=revised.text)
            await _announce(MagenticReplannedEvent(self._ledger), ctx)
        for name in self._agents if self._is_working else ():
            await ctx.send_message(ResetTranscript(), name)
        self._conversation = [*self._task, self._fill(self._prompts.briefing)]
        self._heard, self._stalls, self._is_working = {}, 0, True

    async def _judge_progress(self, ctx: CoordinatorContext) -> ProgressLedger:
        written = (
            await self._consult(self._prompts.progress, output_type=self._progress_type)
        ).value
        nobody = {"next_speaker": None} if written.is_request_satisfied else {}
        progress = ProgressLedger.model_validate(dict(written) | nobody)
        spoken = set(map(self._now_called, ctx.get_state(_SPOKEN, list[str], default=[])))
        if nobody and (silent := [name for name in self._settings.required if name not in spoken]):
            progress = ProgressLedger(
                is_request_satisfied=False,
                is_in_loop=False,
                is_progress_being_made=True,
                next_speaker=silent[0],
                instruction=_DO_YOUR_PART,
            )
        await _announce(MagenticProgressEvent(progress, self._rounds), ctx)
        return progress

    async def _answer(self, reason: EndReason, ctx: CoordinatorContext) -> None:
        await self._end_with(
            (await self._consult(self._prompts.final_answer)).messages[-1:], reason, ctx
        )

    async def _end_in_refusal(self, message: ChatMessage, ctx: CoordinatorContext) -> None:
        await self._end_with([message], EndReason.COMPLETED, ctx)

    async def _end_with(
        self, answer: list[ChatMessage], reason: EndReason, ctx: CoordinatorContext
    ) -> None:
        self._task += answer
        self._conversation, self._answered = list(self._task), len(self._task)
        await self._end_turn(reason, ctx, answer)

    async def _consult(
        self, prompt: str, feedback: str = "", output_type: Any = None
    ) -> AgentResponse:
        """With no session, so that neither question nor answer is in any later prompt."""
        asked = [*self._conversation, self._fill(prompt, feedback)]
        return unrefused(await self._manager.run(asked, output_type=output_type))

    def _fill(self, prompt: str, feedback: str = "") -> ChatMessage:
        text = Template(prompt).substitute(
            team=roster(self._team),
            names=", ".join(self._team),
            facts=self._ledger.facts,
            plan=self._ledger.plan,
            feedback=feedback,
        )
        return as_prompt(text)


async def _announce(event: MagenticOrchestratorEvent, ctx: CoordinatorContext) -> None:
    """Once, though the handler runs again after each review."""

    async def add(shown: MagenticOrchestratorEvent) -> None:
        await ctx.add_event(shown)

    await ctx.once("announce", add, event)
