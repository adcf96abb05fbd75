"""A2A's methods, for one caller and one workflow."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler, validate_request_params
from a2a.utils import errors

from agentflow.errors import InvalidInputError, RunStateError
from agentflow.server.protocols.a2a.parts import answers_in, message_in
from agentflow.server.protocols.a2a.tasks import TaskWriter, is_open
from agentflow.server.service.callers import Caller, chosen_id
from agentflow.server.service.catalog import Found
from agentflow.server.service.failures import for_caller
from agentflow.server.service.receipts import Receipt, turns_of
from agentflow.server.service.runs import RunService
from agentflow.server.service.turn import Turn
from agentflow.server.service.turn_input import OtherWords, TurnInput
from agentflow.support.digests import digest
from agentflow.workflow.hosting import speakers_of
from agentflow.workflow.workflow import Workflow

_PAGE, _LARGEST_PAGE = 50, 100
_ERRORS: dict[str, type[errors.A2AError]] = {
    "invalid_input": errors.InvalidParamsError,
    "not_found": errors.TaskNotFoundError,
    **dict.fromkeys(
        ("conflict", "awaiting_approval", "forbidden"), errors.UnsupportedOperationError
    ),
}


@contextmanager
def _as_a2a_errors() -> Iterator[None]:
    try:
        yield
    except errors.A2AError:
        raise
    except Exception as error:
        told = for_caller(error)
        raise _ERRORS.get(told.code, errors.InternalError)(told.message) from None


class Handler(RequestHandler):
    """A task's id is its context's, with the number of the turn that began it."""

    def __init__(self, service: RunService, caller: Caller, workflow: Workflow) -> None:
        self._service, self._caller, self._workflow = service, caller, workflow

    @validate_request_params
    async def on_message_send(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> types.Task:
        with _as_a2a_errors():
            turn = await self._take(params.message)
            return await self._task_of(turn, waits=not params.configuration.return_immediately)

    @validate_request_params
    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _as_a2a_errors():
            turn = await self._take(params.message)
            async with aclosing(self._events_of(turn, whole_exchange=False)) as events:
                async for event in events:
                    yield event

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _as_a2a_errors():
            _, turn = await self._find(params.id)
            if not is_open(await self._task_of(turn)):
                raise errors.UnsupportedOperationError("That task has ended. Get it instead.")
            async with aclosing(self._events_of(turn, whole_exchange=True)) as events:
                async for event in events:
                    yield event

    @validate_request_params
    async def on_get_task(
        self, params: types.GetTaskRequest, context: ServerCallContext
    ) -> types.Task:
        with _as_a2a_errors():
            return await self._task_of((await self._find(params.id))[1])

    @validate_request_params
    async def on_cancel_task(
        self, params: types.CancelTaskRequest, context: ServerCallContext
    ) -> types.Task:
        with _as_a2a_errors():
            found, turn = await self._find(params.id)
            task = await self._task_of(turn)
            if is_open(task):
                await self._service.cancel(self._caller, found)
                task = await self._task_of(turn, waits=True)
            if task.status.state != types.TaskState.TASK_STATE_CANCELED:
                raise errors.TaskNotCancelableError("That task has ended.")
            return task

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        """Those of one context, or else the latest of each of the newest contexts."""
        with _as_a2a_errors():
            size, token = params.page_size or _PAGE, params.page_token or "0"
            if not (
                0 < size <= _LARGEST_PAGE
                and token.isascii()
                and token.isdecimal()
                and len(token) < 7
            ):
                raise InvalidInputError(
                    f"A page has 1 to {_LARGEST_PAGE} tasks, and our own token."
                )
            start = int(token)
            turns, total = await self._listed(params.context_id, start, size)
            tasks = [await self._task_of(turn) for turn in turns]
            return types.ListTasksResponse(
                tasks=[task for task in tasks if params.status in (0, task.status.state)],
                next_page_token=str(start + size) if total > start + size else "",
                page_size=size,
                total_size=total,
            )

    async def on_get_extended_agent_card(self, params: object, context: object) -> NoReturn:
        raise errors.UnsupportedOperationError("The public card is the only one.")

    async def _refuse_push(self, params: object, context: object) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _refuse_push

    async def _take(self, message: types.Message) -> Turn:
        said, answers = message_in(message), answers_in(message)
        key = digest("a2a", message.message_id, message.task_id, said)
        if not message.task_id:
            run_id = self._service.catalog.new_id(self._caller, message.context_id or key)
            return await self._service.turns.take(
                self._caller, self._workflow, run_id, lambda _: TurnInput(key, said)
            )
        found, asking = await self._find(message.task_id)
        if message.context_id not in ("", found.id, chosen_id(self._caller, found.id)):
            raise InvalidInputError("That task belongs to another context.")
        outcome = await asking.outcome()
        # A yes must not approve a call that came up after the one that its client was shown.
        asked = [*outcome.asked_first, *(r["id"] for r in outcome.requests if not r["is_approval"])]

        def plan(turns: list[Receipt]) -> TurnInput:
            if all(turn.key != key for turn in turns) and not (
                asking.is_latest and outcome.requests
            ):
                raise RunStateError("That task waits for no input. Send a message with no task id.")
            words = None if answers else said
            return TurnInput(key, words, answers, asked=asked, other_words=OtherWords.REFUSE)

        return await self._service.turns.take(self._caller, self._workflow, found.id, plan)

    async def _find(self, task_id: str) -> tuple[Found, Turn]:
        """The task's last turn."""
        context_id, _, number = task_id.rpartition(":")
        found = await self._context(context_id)
        ends = {str(first.number): last for first, last in _exchanges(found)}
        if found is None or number not in ends:
            raise errors.TaskNotFoundError
        return found, self._service.turns.of(self._caller, found, ends[number].number)

    async def _context(self, id: str) -> Found | None:
        try:
            return await self._service.catalog.conversation(self._caller, self._workflow, id)
        except (InvalidInputError, RunStateError):
            return None

    async def _listed(self, context_id: str, start: int, size: int) -> tuple[list[Turn], int]:
        """A page, and how many there are at least."""
        of = self._service.turns.of
        if context_id:
            exchanges = _exchanges(found := await self._context(context_id))[::-1]
            page = exchanges[start : start + size]
            return [of(self._caller, found, last.number) for _, last in page if found], len(
                exchanges
            )
        catalog = self._service.catalog
        runs = await catalog.runs(self._caller, self._workflow.name, limit=start + size + 1)
        contexts = [await self._context(run.id) for run in runs[start : start + size]]
        return [of(self._caller, each) for each in contexts if each and _exchanges(each)], len(runs)

    async def _task_of(self, turn: Turn, *, waits: bool = False) -> types.Task:
        writer = self._writer_of(turn)
        async with aclosing(
            turn.updates(waits=waits, whole_exchange=True, with_missed=False)
        ) as updates:
            async for update in updates:
                list(writer.events_for(update))
        return writer.task

    async def _events_of(self, turn: Turn, *, whole_exchange: bool) -> AsyncGenerator[Event]:
        writer = self._writer_of(turn)
        yield types.Task(
            id=writer.task.id, context_id=writer.task.context_id, status=writer.task.status
        )
        async with aclosing(
            turn.updates(whole_exchange=whole_exchange, with_missed=False)
        ) as updates:
            async for update in updates:
                for event in writer.events_for(update):
                    yield event

    def _writer_of(self, turn: Turn) -> TaskWriter:
        context_id = chosen_id(self._caller, turn.run_id)
        id = f"{context_id}:{turn.exchange.number}"
        return TaskWriter(id, context_id, speakers_of(self._workflow), turn.is_superseded)


def _exchanges(found: Found | None) -> list[tuple[Receipt, Receipt]]:
    """The first and last turn of each."""
    exchanges: list[tuple[Receipt, Receipt]] = []
    for turn in turns_of(found.history) if found else ():
        first = turn if turn.begins_exchange or not exchanges else exchanges.pop()[0]
        exchanges.append((first, turn))
    return exchanges
