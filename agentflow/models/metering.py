"""One real call to a model: counted against the run's limits, retried, and traced."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace
from time import perf_counter

from agentflow.errors import ContractError, ModelUnavailableError
from agentflow.execution.token_sink import TokenSink, current_sink
from agentflow.execution.tracing import OFF
from agentflow.execution.turn_scope import TurnScope
from agentflow.messages.contents import Content
from agentflow.messages.message import ChatMessage
from agentflow.messages.response import Usage
from agentflow.models import retries
from agentflow.models.model import ChatReply, ChatRequest, Model, Write
from agentflow.models.pacing import slot_of
from agentflow.models.spans import note_reply, note_request, request_attributes
from agentflow.models.thinking import ThinkingFilter, with_thinking_apart
from agentflow.models.tokens import estimate, tokens_in
from agentflow.support.lazy_dataclasses import mutable


@mutable
class _Attempt:
    """One use of a client. If that is a user's wrapper of ours, those inside it count instead."""

    call: "MeteredCall"
    is_wrapper: bool = False


_attempt: ContextVar[_Attempt | None] = ContextVar("agentflow_attempt", default=None)


class MeteredCall:
    """One call to a model, with all its attempts: reserved, traced, and charged to the run."""

    def __init__(self, scope: TurnScope, sink: TokenSink) -> None:
        self.usage = Usage()  # of all attempts
        self.answered: list[tuple[ChatRequest, ChatReply, float]] = []  # with their seconds
        self._scope, self._sink = scope, sink
        self._filter = ThinkingFilter(sink)

    async def make(self, client: Model, request: ChatRequest) -> ChatReply:
        previous = retries.watcher.set(self), current_sink.set(self._sink)
        try:
            complete = retries.interceptor.get() or retries.complete_with_retries
            reply = await complete(client, request, self._filter.write)
        finally:
            retries.watcher.reset(previous[0])
            current_sink.reset(previous[1])
        self.usage = self.usage if self.usage.model_calls else reply.usage
        return replace(with_thinking_apart(reply), usage=self.usage)

    async def attempt(self, client: Model, request: ChatRequest, write: Write) -> ChatReply:
        self._scope.connections.hold(client)
        # Holding a slot, never wait for a reader, who may be waiting for a slot.
        self._sink.waits_for_reader = client.max_concurrency is None
        async with slot_of(client):
            if (outer := _attempt.get()) and outer.call is self and not outer.is_wrapper:
                outer.is_wrapper = True  # and its reservation serves for this one
            else:
                await self._reserve()
            tracer, previous = self._scope.tracer, _attempt.set(attempt := _Attempt(self))
            about = None if tracer is OFF else request_attributes(client, request)
            try:
                with tracer.span("chat", client.model, about):
                    note_request(tracer, request)
                    return await self._complete(client, request, write, attempt)
            finally:
                _attempt.reset(previous)

    async def _complete(
        self, client: Model, request: ChatRequest, write: Write, attempt: _Attempt
    ) -> ChatReply:
        start = perf_counter()
        try:
            if not isinstance(reply := await client.complete(request, write), ChatReply):
                raise ContractError(
                    f"{type(client).__name__}.complete must return a ChatReply, not {reply!r:.80}."
                )
        except BaseException as error:
            if attempt.is_wrapper and isinstance(error, ModelUnavailableError):
                error.most_attempts = 1  # it has had its retries
            if self._sink.pieces:  # a reply that broke off is billed too
                self._spend(_estimated(request, ["".join(self._sink.pieces)]))
            self._sink.discard()
            self._filter.start_again()
            raise
        if not attempt.is_wrapper:
            usage = reply.usage if reply.usage.total_tokens else _estimated(request, reply.contents)
            self._spend(replace(usage, model_calls=0))
            reply = replace(reply, usage=replace(usage, model_calls=1))
            self.answered.append((request, with_thinking_apart(reply), perf_counter() - start))
            if self._scope.tracer is not OFF:
                note_reply(self._scope.tracer, reply)
        return reply

    async def _reserve(self) -> None:
        if (node := self._scope.node) is not None:
            await node.run.budget.reserve_call(node.run.full_id(node.id), self._scope.agent_name)
            if node.run.budget.limits.max_model_calls is not None:
                await self._scope.path.root.journal.save()  # or a crash would make the call free
        self.usage += Usage(model_calls=1)

    def _spend(self, usage: Usage) -> None:
        self.usage += usage
        if self._scope.node is not None:
            self._scope.node.run.budget.spend(self._scope.agent_name, usage)


def _estimated(request: ChatRequest, contents: Sequence[Content | str]) -> Usage:
    written = tokens_in(ChatMessage("assistant", contents), estimate)
    return Usage(request.count_tokens(), written, is_estimate=True)
