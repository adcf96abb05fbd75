"""One call of a workflow as a tool, with the rounds of questions that it leads to."""

import json
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any, TypeAlias

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from agentflow.errors import InvalidInputError
from agentflow.server.protocols import wording
from agentflow.server.protocols.context import Json
from agentflow.server.protocols.mcp import forms
from agentflow.server.service import updates
from agentflow.server.service.callers import Caller, chosen_id
from agentflow.server.service.failures import for_caller
from agentflow.server.service.receipts import Receipt
from agentflow.server.service.runs import RunService
from agentflow.server.service.turn import Turn
from agentflow.server.service.turn_input import OtherWords, TurnInput
from agentflow.support.digests import digest
from agentflow.support.ids import new_id
from agentflow.workflow.hosting import input_types
from agentflow.workflow.workflow import Workflow

Elicit: TypeAlias = Callable[[types.ElicitRequestFormParams], Awaitable[types.ElicitResult]]


def failure(error: BaseException, **about: object) -> types.CallToolResult:
    told = for_caller(error)
    return types.CallToolResult(
        content=[types.TextContent(text=told.message)],
        structured_content={"error": told.fields(), **about},
        is_error=True,
    )


class ToolCall:
    """The calling model may answer a question in its next input. An approval is for a person."""

    def __init__(
        self,
        service: RunService,
        caller: Caller,
        workflow: Workflow,
        context: ServerRequestContext[Any, Any],
        elicit: Elicit | None,
    ) -> None:
        self._service, self._caller, self._workflow = service, caller, workflow
        self._context, self._elicit = context, elicit
        self._progress = 0

    async def result(
        self, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.request_state is not None:
            return await self._go_on(params.request_state, params.input_responses or {})
        arguments = dict(params.arguments or {})
        value, chosen = arguments.pop("input", None), arguments.pop("conversation", None)
        if arguments or not isinstance(chosen, str | None) or (value is None and not chosen):
            raise InvalidInputError("Give `input`, the text `conversation`, or both.")
        if value is not None and not (
            isinstance(value, str) and str in input_types(self._workflow)
        ):
            value = json.dumps(value)  # as text, it can also be the answer to a question
        words = digest("mcp", self._caller.id, self._workflow.name, chosen, value)
        async with self._service.attempts.at(words, words) as attempt:
            earlier = await attempt.rejoin(is_retry=False)
            run_id = earlier or self._service.catalog.new_id(self._caller, chosen or None)
            asked = await self._questions_in(run_id) if chosen else ()

            def plan(turns: list[Receipt]) -> TurnInput:
                key = turns[-1].key if earlier and turns and turns[-1].words == words else new_id()
                return TurnInput(key, value, asked=asked, other_words=OtherWords.SEND, words=words)

            async with attempt.beginning(run_id):
                turn = await self._service.turns.take(self._caller, self._workflow, run_id, plan)
            result = await self._see_through(turn)
            attempt.is_delivered = True
        return result

    async def _go_on(
        self, state: str, responses: types.InputResponses
    ) -> types.CallToolResult | types.InputRequiredResult:
        """The state names the turn that asked. It proves nothing, so it needs no expiry."""
        run_id, _, number = state.rpartition(":")
        found = await self._service.catalog.conversation(self._caller, self._workflow, run_id)
        if not (found and number in map(str, range(self._service.turns.count(found)))):
            raise InvalidInputError("That requestState is of no conversation here.")
        asking = self._service.turns.of(self._caller, found, int(number))
        results = {
            id: each for id, each in responses.items() if isinstance(each, types.ElicitResult)
        }
        turn = await self._answer(asking, (await asking.outcome()).requests, results)
        return await self._see_through(turn or asking, may_ask=turn is not None)

    async def _see_through(
        self, turn: Turn, may_ask: bool = True
    ) -> types.CallToolResult | types.InputRequiredResult:
        while True:
            outputs, end = await self._read(turn)
            asks = {r["id"]: forms.form_for(r) for r in end.requests if r["can_answer"] and may_ask}
            if asks and self._takes_input_requests:
                return types.InputRequiredResult(
                    input_requests={id: types.ElicitRequest(params=f) for id, f in asks.items()},
                    request_state=f"{turn.run_id}:{turn.receipt.number}",
                )
            results = {id: await self._elicit(f) for id, f in asks.items()} if self._elicit else {}
            if (later := await self._answer(turn, end.requests, results)) is None:
                return self._final(turn, outputs, end)
            turn = later

    async def _answer(
        self, asking: Turn, requests: list[Json], results: dict[str, types.ElicitResult]
    ) -> Turn | None:
        if not (answers := forms.answers_in(requests, results)):
            return None
        given = TurnInput(digest("answers", answers), answers=answers)
        turns = self._service.turns
        return await turns.take(self._caller, self._workflow, asking.run_id, lambda _: given)

    async def _questions_in(self, run_id: str) -> list[str]:
        found = await self._service.catalog.conversation(self._caller, self._workflow, run_id)
        if not (found and self._service.turns.count(found)):
            return []
        outcome = await self._service.turns.of(self._caller, found).outcome()
        return [request["id"] for request in outcome.requests if not request["is_approval"]]

    async def _read(self, turn: Turn) -> tuple[list[updates.Output], updates.End]:
        outputs: list[updates.Output] = []
        try:
            async with aclosing(turn.updates()) as all_updates:
                async for update in all_updates:
                    if isinstance(update, updates.End):
                        return outputs, update
                    outputs += [update] if isinstance(update, updates.Output) else []
                    await self._report(update)
        except anyio.get_cancelled_exc_class():
            if not self._service.supervisor.is_draining:
                await turn.leave()
            raise
        raise AssertionError("A turn's last update is its end.")

    async def _report(self, update: updates.Update) -> None:
        match update:
            case updates.Words(is_reasoning=False):
                text = f"{update.author}: {update.text}"
            case updates.Call():
                text = f"{update.author} calls {update.name}"
            case updates.Note({"text": text} | {"message": text}):
                pass
            case _:
                return
        self._progress += 1
        await self._context.session.report_progress(self._progress, message=str(text))

    @property
    def _takes_input_requests(self) -> bool:
        capabilities = self._context.session.client_capabilities
        is_modern = self._context.protocol_version in MODERN_PROTOCOL_VERSIONS
        return is_modern and capabilities is not None and capabilities.elicitation is not None

    def _final(
        self, turn: Turn, outputs: list[updates.Output], end: updates.End
    ) -> types.CallToolResult:
        conversation = chosen_id(self._caller, turn.run_id)
        if error := wording.error_in(end):
            return failure(error, conversation=conversation)
        said = [wording.joined(output.said) for output in outputs] + [
            wording.joined(end.unfinished)
        ]
        said += [*map(_waiting_for, end.requests), wording.sleep_in(end)]
        text = "\n\n".join(filter(None, said))
        about = {"conversation": conversation, "status": end.status.value}
        data = [output.data for output in outputs if output.data is not None]
        return types.CallToolResult(
            content=[types.TextContent(text=each) for each in (text, json.dumps(about))],
            structured_content={"text": text, **about, "outputs": data, "requests": end.requests},
        )


def _waiting_for(request: Json) -> str:
    how = (
        "A person has to approve that." if request["is_approval"] else "Answer in your next input."
    )
    return f"{wording.what_is_asked(request)}\n\n{how}"
