"""One turn of a chat client's conversation: which run takes it, and what that is given."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from agentflow.errors import InvalidInputError, RunBusyError
from agentflow.events import AgentResponseUpdateEvent, SuperStepCompletedEvent, WorkflowEvent
from agentflow.messages.contents import ImageContent
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import AgentResponseUpdate
from agentflow.runtime.run import StreamingRun
from agentflow.server.protocols.bodies import Completion, WireMessage
from agentflow.server.protocols.bookmarks import Bookmark, Bookmarks, Position
from agentflow.server.protocols.chat_replies import Json, Replier
from agentflow.server.protocols.problems import RefusalError
from agentflow.server.service.live_run import LiveRun
from agentflow.server.service.supervisor import Supervisor
from agentflow.status import RunStatus
from agentflow.support.ids import new_id
from agentflow.workflow.hosting import answer_for, control_of, input_for, send


class ChatTurn:
    """One turn of a chat client. Taken again after the client left, it goes on where it was."""

    def __init__(self, supervisor: Supervisor, request: Completion) -> None:
        self._supervisor = supervisor
        self._workflow = supervisor.workflow(request.model)
        self._bookmarks = Bookmarks(supervisor.store, request)
        self._messages = messages = request.messages
        self.digest = self._bookmarks.digest(messages)
        heard = max((n + 1 for n, m in enumerate(messages) if m.role == "assistant"), default=0)
        self._heard, self._new = messages[:heard], messages[heard:]
        self._answers = {m.tool_call_id or "": m.text for m in self._new if m.role == "tool"}
        if not (self._answers or any(m.role == "user" for m in self._new)):
            raise InvalidInputError(
                "The messages must end with a user's message or a tool's result."
            )
        self._position: Position | None = None
        self._live: LiveRun | None = None
        self._replier: Replier | None = None  # once the run has the input
        self._checkpoint: int | None = None

    async def take(self, on_update: Callable[[AgentResponseUpdate], None]) -> Json:
        """The reply's `message`, `finish_reason` and `usage`. Cancelling this cancels the run."""
        self._on_update = on_update
        try:
            live = await self._start()
            await live.wait_until_over()
        finally:
            if self._live is not None:
                self._live.cancel()
        if live.failure is not None:
            raise live.failure
        if live.run.status is RunStatus.CANCELLED:
            raise RefusalError(409, "cancelled", f"Run {live.run.id!r} was cancelled.")
        assert self._replier is not None
        reply = self._replier.reply(live.run)
        if self._checkpoint is not None:
            conversation = [*self._messages, WireMessage.model_validate(reply["message"])]
            await self._bookmarks.leave(conversation, self._bookmark(live.run.id, self._checkpoint))
        return reply

    async def _start(self) -> LiveRun:
        if self._live is not None:
            await self._live.wait_until_over()
            if self._replier is not None:
                return await self._begin(self._live.run.id)
        position = self._position = await self._bookmarks.find(self._heard) if self._heard else None
        if self._answers:  # never to a fork, or it would be acted on twice
            if position is None:
                raise InvalidInputError(
                    "No run made these tool calls. Send the conversation back unchanged."
                )
            return await self._begin(position.run_id)
        if position and position.is_latest:
            with suppress(RunBusyError):
                return await self._begin(position.run_id)
        run_id = f"chat-{new_id()}"
        if position and position.checkpoint:  # as when a user has edited a message
            with self._supervisor.taking_room():  # so that a refusal leaves no copy behind
                await self._supervisor.store.fork(position.checkpoint, run_id=run_id)
            return await self._begin(run_id)
        self._position = None
        return await self._begin(run_id, is_new=True)

    async def _begin(self, run_id: str, is_new: bool = False) -> LiveRun:
        live = self._live = self._supervisor.begin(
            self._workflow, run_id, self._give, is_new=is_new, listener=self._hear
        )
        await asyncio.shield(live.accepted)
        return live

    async def _give(self, run: StreamingRun) -> None:
        if self._replier is not None:
            return
        point = self._position and self._position.checkpoint
        if point and not self._answers and control_of(run).step != point.step + 1:
            raise RunBusyError(f"Run {run.id!r} has gone on.")
        said = _as_messages(self._new if self._position else self._messages)
        if not (said or self._answers):
            raise InvalidInputError("The user's message is empty.")
        message = input_for(run, said) if said else None
        answers, replier = await self._due_answers(run), Replier(run)
        await send(run, message, answers)
        self._replier = replier
        if answers:
            await self._bookmarks.leave(self._answered, self._bookmark(run.id, 0))

    async def _due_answers(self, run: StreamingRun) -> dict[str, object]:
        """None, if these very answers had arrived before the run was interrupted."""
        is_interrupted = run.status in (RunStatus.FAILED, RunStatus.CANCELLED)
        if self._answers and is_interrupted and await self._bookmarks.find(self._answered):
            return {}
        return {id: answer_for(run, id, text) for id, text in self._answers.items()}

    @property
    def _answered(self) -> list[WireMessage]:
        return [*self._heard, *(message for message in self._new if message.role == "tool")]

    def _bookmark(self, run_id: str, checkpoint: int) -> Bookmark:
        return Bookmark(run_id, checkpoint, self._position.origin if self._position else run_id)

    def _hear(self, event: WorkflowEvent) -> None:
        if isinstance(event, AgentResponseUpdateEvent):
            self._on_update(event.update)
        elif isinstance(event, SuperStepCompletedEvent) and event.checkpoint:
            self._checkpoint = event.checkpoint.id


def _as_messages(messages: list[WireMessage]) -> list[ChatMessage]:
    return [
        ChatMessage(
            "system" if m.role == "developer" else m.role,
            [*([m.text] if m.text else []), *map(ImageContent, m.image_urls)],
        )
        for m in messages
        if m.role != "tool" and (m.text or m.image_urls)
    ]
