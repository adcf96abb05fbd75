"""Running one case, and noting what its evaluators need to know of the run."""

import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

from pydantic_evals import increment_eval_metric, set_eval_attribute

from agentflow.errors import InvalidInputError, RunStateError
from agentflow.evals.turns import Answer, turns_in
from agentflow.events import (
    AgentResponseEvent,
    RequestInfoEvent,
    SuperStepStartedEvent,
    ToolCallEvent,
    WorkflowWarningEvent,
)
from agentflow.limits import Limits
from agentflow.messages.requests import Approve, ExternalRequest, Refuse, ToolApprovalRequest
from agentflow.messages.response import AgentResponse
from agentflow.messages.texts import as_json, is_a_reply, jsonable, text_of
from agentflow.models.events import ModelCallEvent
from agentflow.runtime.run import Run
from agentflow.stores import MemoryStore, Store
from agentflow.support.arguments import checked
from agentflow.support.tasks import awaited
from agentflow.workflow.hosting import answer_for, new_run
from agentflow.workflow.workflow import Workflow

Answering: TypeAlias = bool | Approve | Refuse | Callable[[ExternalRequest], Any] | None

_MOST_ROUNDS = 100  # of answers in one turn, since each gives the run new steps


@checked(InvalidInputError)
def as_task(
    workflow: Workflow,
    answer: Answering = None,
    *,
    store: Store | None = None,
    limits: Limits | None = None,
    deps: object = None,
    metadata: Mapping[str, str] | None = None,
) -> Callable[[Any], Awaitable[Any]]:
    """`workflow` as a task for `Dataset.evaluate`. Each case is a run, kept in any `store`.

    A case's inputs are a message, or a list of turns. The output is the last reply's text, or the
    last typed output. A request stays open unless the next turn is `{"answer": ...}`, or `answer`
    is given: a verdict on every approval, or a function from a request to its answer or None.
    """

    async def task(inputs: Any) -> Any:
        own_store = MemoryStore() if store is None else store
        run = new_run(workflow, own_store, metadata)
        try:
            await _Conversation(run, answer, limits, deps).hold(turns_in(workflow, inputs))
        finally:
            await _note(run, own_store)
        if run.wakes_at:  # or else a server, or `runs wake`, would go on with a test
            async with run.resume_stream(deps=deps) as stream:
                await stream.cancel()
        return _output_of(run)

    task.__name__ = workflow.name
    return task


@dataclass
class _Conversation:
    run: Run
    answer: Answering
    limits: Limits | None
    deps: object

    async def hold(self, turns: list[object]) -> None:
        for turn, following in zip(turns, [*turns[1:], None], strict=True):
            if isinstance(turn, Answer):
                await self._resume(responses=self._response_for(turn))
            else:
                await self._resume(turn)
            if not isinstance(following, Answer):
                await self._answer_by_rule()

    def _response_for(self, answer: Answer) -> dict[str, object]:
        if not (requests := self.run.pending_requests):
            raise RunStateError(f"The case answers {answer.value!r:.60}, but nothing was asked.")
        id, text = requests[0].id, json.dumps(jsonable(answer.value))
        is_rich = isinstance(answer.value, Approve | Refuse)
        return {id: answer.value if is_rich else answer_for(self.run, id, text, is_json=True)}

    async def _answer_by_rule(self) -> None:
        for _ in range(_MOST_ROUNDS):
            given = {each.id: await self._rule(each) for each in self.run.pending_requests}
            if not (responses := {id: value for id, value in given.items() if value is not None}):
                return
            await self._resume(responses=responses)
        raise RunStateError(f"The run was still asking after {_MOST_ROUNDS} rounds of answers.")

    async def _rule(self, request: ExternalRequest) -> object:
        if callable(self.answer):
            return await awaited(self.answer(request))
        return self.answer if isinstance(request.data, ToolApprovalRequest) else None

    async def _resume(
        self, message: object = None, responses: Mapping[str, object] | None = None
    ) -> None:
        await self.run.resume(message, responses=responses, limits=self.limits, deps=self.deps)


async def _note(run: Run, store: Store) -> None:
    """A call counts once a model has asked for it, whether or not it then ran."""
    kept = []  # a quiet agent's calls too
    with suppress(RunStateError):  # it was refused before it was stored
        kept = await store.list_calls(run.id) if store.keep_calls else []
    calls = [(call.name, call.arguments) for each in kept for call in each.reply.tool_calls]
    for event in run.events:
        match event:
            case ToolCallEvent(call=call) | RequestInfoEvent(
                ExternalRequest(data=ToolApprovalRequest() as call)
            ):
                calls.append((call.name, call.arguments))
    described = [{"name": name, "arguments": jsonable(arguments)} for name, arguments in calls]
    set_eval_attribute("run_id", run.id)
    set_eval_attribute("last_agents", _last_agents(run))
    set_eval_attribute(
        "tool_calls", [each for n, each in enumerate(described) if each not in described[:n]]
    )
    set_eval_attribute("tools", sorted({tool["name"] for call in kept for tool in call.tools}))
    warnings = [event.message for event in run.events if isinstance(event, WorkflowWarningEvent)]
    set_eval_attribute("warnings", warnings)
    set_eval_attribute("waiting_for", _waiting_for(run))
    increment_eval_metric("model_calls", run.usage.model_calls)
    increment_eval_metric("run_tokens", run.usage.total_tokens)
    if run.usage.cost is not None:
        increment_eval_metric("run_cost", run.usage.cost)


def _last_agents(run: Run) -> list[str]:
    """In the last step that had any, each node's last speaker, and whose model it asked last."""
    last: dict[tuple[str, str], str] = {}
    step: dict[tuple[str, str], str] = {}
    for event in run.events:
        match event:
            case SuperStepStartedEvent():
                last, step = step or last, {}
            case ModelCallEvent(executor_id=path, author_name=name):
                step[path.partition("/")[0], "asked"] = name
            case AgentResponseEvent(path, AgentResponse(messages=[*_, message])):
                step[path.partition("/")[0], "spoke"] = message.author_name or ""
    return sorted({*(step or last).values()} - {""})


def _waiting_for(run: Run) -> str | None:
    if not run.pending_requests:
        return "the end of a sleep" if run.wakes_at else None
    data = run.pending_requests[0].data
    is_approval = isinstance(data, ToolApprovalRequest)
    return f"approval of {data.name}" if is_approval else f"an answer to {as_json(data):.80}"


def _output_of(run: Run) -> Any:
    last = run.outputs[-1] if run.outputs else ""
    if isinstance(last, AgentResponse) and last.value is not None:
        return last.value
    return run.text if is_a_reply(last) or text_of(last) else last
