"""Checking that a workflow keeps all its state where a checkpoint finds it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from agentflow.errors import AgentflowError
from agentflow.messages.requests import ExternalRequest
from agentflow.models.model import ChatReply, ChatRequest, Model, Write
from agentflow.models.retries import Complete, complete_with_retries, interceptor
from agentflow.runtime.run import Run
from agentflow.status import RunStatus
from agentflow.stores.memory import MemoryStore
from agentflow.support.digests import digest
from agentflow.testing.recordings import Json, Recordings, describe_call
from agentflow.workflow.workflow import Workflow

Answer: TypeAlias = Callable[[ExternalRequest], object]


async def assert_resumes_from_every_checkpoint(
    build: Callable[[], Workflow], input: object, *, answer: Answer | None = None
) -> Run:
    """Run `build()` once, and a new `build()` from each checkpoint. Returns the unbroken run.

    Only that run calls models: the others must make the same requests, and get its replies. Tools
    run again. `answer` gives the answer to a request.
    """
    store = MemoryStore()
    calls: list[tuple[int, Json]] = []  # each after how many checkpoints

    async def record(client: Model, request: ChatRequest, write: Write) -> ChatReply:
        reply = await complete_with_retries(client, request, write)
        calls.append((len(await store.list_checkpoints("unbroken")), describe_call(request, reply)))
        return reply

    with _intercepting(record):
        unbroken = await _finish(await build().run(input, store=store, run_id="unbroken"), answer)
    for checkpoint in await store.list_checkpoints("unbroken"):
        later = [call for checkpoints, call in calls if checkpoints > checkpoint.id]
        where = f"Resumed after step {checkpoint.step}"
        try:
            with _intercepting(_replaying(later)):
                fork = await _finish(
                    await build().resume(await store.fork(checkpoint), store=store), answer
                )
        except AgentflowError as error:
            raise AssertionError(f"{where}, the run failed. {error}") from error
        if digest(fork.outputs) != digest(unbroken.outputs) or fork.status is not unbroken.status:
            raise AssertionError(
                f"{where}, the run is {fork.status.name} with {fork.outputs!r}. Unbroken, it is "
                f"{unbroken.status.name} with {unbroken.outputs!r}."
            )
    return unbroken


def _replaying(calls: list[Json]) -> Complete:
    recordings = Recordings(calls, "the unbroken run")
    return lambda client, request, write: recordings.replay(request, write)


async def _finish(run: Run, answer: Answer | None) -> Run:
    while run.status is RunStatus.HALTED or (answer and run.pending_requests):
        await run.resume(
            responses={r.id: answer(r) for r in run.pending_requests} if answer else None
        )
    return run


@contextmanager
def _intercepting(complete: Complete) -> Iterator[None]:
    previous = interceptor.set(complete)
    try:
        yield
    finally:
        interceptor.reset(previous)
