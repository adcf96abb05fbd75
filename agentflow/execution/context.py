"""A handler's way to act on its run."""

import sys
from collections.abc import Awaitable, Callable, Collection, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Never, cast, overload

from typing_extensions import TypeVar

from agentflow.codec.decoder import unseal
from agentflow.codec.encoder import Encoder
from agentflow.codec.names import UnnamedTypeError
from agentflow.codec.sealed import StillSealed
from agentflow.codec.value_pool import ValuePool
from agentflow.errors import ContractError, SerializationError
from agentflow.events import WorkflowEvent, WorkflowWarningEvent
from agentflow.execution.deps import Deps, given_deps
from agentflow.execution.journal import Question
from agentflow.execution.once import call_once
from agentflow.execution.scopes import CallScope
from agentflow.execution.sleep import Place, sleep
from agentflow.messages.requests import Lapsed
from agentflow.support.clock import When, deadline
from agentflow.support.copies import copy_message, copy_state
from agentflow.support.renames import unclaimed_field
from agentflow.support.shapes import Shape, type_name
from agentflow.support.tasks import DONE, WhenAwaited
from agentflow.support.writes import ABSENT, ScopeName, private_scope, shared_scope

# `WorkflowContext[int]` declares no outputs. A type checker applies the same default to the bare
# class, which declares anything, so it is told Any.
if TYPE_CHECKING:
    Yields = TypeVar("Yields", contravariant=True, default=Any)
else:
    Yields = TypeVar("Yields", contravariant=True, default=Never)
Sends = TypeVar("Sends", contravariant=True, default=Any)
T = TypeVar("T")
Default = TypeVar("Default")


class WorkflowContext(Generic[Sends, Yields, Deps]):
    """A handler's link to its run, annotated `WorkflowContext[what it sends, what it yields]`.

    Sends, outputs and state changes take effect when the step ends, and not at all if the handler
    fails. Sending, yielding and adding events work with or without `await`, so plain `def`
    handlers can use them too. A third argument is the type of `deps`.
    """

    __slots__ = ("_call", "_sends", "_target_ids", "_yields")

    def __init__(
        self, call: CallScope, sends: Shape, yields: Shape, target_ids: Collection[str]
    ) -> None:
        self._call = call
        self._sends = sends
        self._yields = yields
        self._target_ids = target_ids

    @property
    def run_id(self) -> str:
        """The id of the run that this call belongs to."""
        return self._call.node.run.id

    @property
    def deps(self) -> Deps:
        """The object that the run was given as `deps`. It is an error if there is none."""
        return cast(Deps, given_deps(self._call.node.run.deps))

    @property
    def metadata(self) -> dict[str, str]:
        """A copy of the run's metadata."""
        return dict(self._call.node.run.metadata)

    @property
    def step(self) -> int:
        """The step in which the message was delivered, from 0."""
        return self._call.node.step

    @property
    def turn(self) -> int:
        """Rises when the run goes idle or a turn is abandoned. No earlier reply can come then."""
        return self._call.node.turn

    @property
    def trace_context(self) -> dict[str, str]:
        """The current span as W3C headers, to pass to another service. Empty with tracing off."""
        return self._call.node.run.tracer.carrier()

    @property
    def idempotency_key(self) -> str:
        """The same on every attempt. Inside `once` or a tool it is that call's own."""
        return self._call.path.unique_key

    def send_message(self, message: Sends, target_id: str | None = None) -> Awaitable[None]:
        """Send along this node's edges, or only the one to `target_id`. It arrives next step."""
        call = self._open_call()
        if not self._sends.accepts(message):
            raise self._undeclared("sent", message, self._sends)
        if target_id is not None and target_id not in self._target_ids:
            raise ContractError(
                f"{call.node.id!r} has no edge to {target_id!r}. Add one, or send to one of "
                f"{list(self._target_ids)}."
            )
        call.sends.append((copy_message(message), target_id))
        return DONE

    def yield_output(self, value: Yields) -> Awaitable[None]:
        """Hand `value` to the run's caller."""
        if not self._yields.accepts(value):
            raise self._undeclared("yielded", value, self._yields)
        self._open_call().outputs.append(copy_message(value))
        return DONE

    def add_event(self, event: WorkflowEvent) -> Awaitable[None]:
        """Show `event` to the run's caller now, without waiting for the step to end."""
        run = self._open_call().node.run
        if not isinstance(event, WorkflowEvent):
            raise ContractError(f"An event must subclass WorkflowEvent; got {type_name(event)}.")
        if not run.on_event_loop:
            run.call_on_event_loop(partial(self._add_event_from_thread, event))
            return DONE
        if type(event) is WorkflowWarningEvent:
            self._call.node.warn(event.message)
        else:
            run.emit(event)
        return WhenAwaited(run.pause) if run.should_pause else DONE

    def request_halt(self) -> None:
        """Stop the run when this step ends. It can be resumed."""
        self._open_call().halt = True

    @overload
    async def ask(
        self, data: object, response_type: type[T], *, timeout: When | None = None
    ) -> T: ...
    @overload
    async def ask(
        self, data: object, response_type: type[T], *, timeout: When | None, default: Default
    ) -> T | Default: ...
    @overload
    async def ask(
        self,
        data: object,
        response_type: Any,
        *,
        timeout: When | None = None,
        default: Any = ABSENT,
    ) -> Any: ...
    async def ask(
        self,
        data: object,
        response_type: Any,
        *,
        timeout: When | None = None,
        default: Any = ABSENT,
    ) -> Any:
        """Ask the run's caller. The handler stops here, and runs again from its top on the answer.

        Model calls, tool calls and `once` that it had finished are then replayed. With no answer
        by `timeout`, this gives `default`, or if there is none, raises `TimeoutError`.
        """
        question = self._open_call().question(data, response_type)
        if timeout is not None:
            question = question._replace(expires=deadline(timeout, "timeout", ContractError))
        if type(answer := await self._answer_to(question)) is not Lapsed:
            return answer
        if default is ABSENT:
            raise TimeoutError("Nobody answered in time. Catch this, or give ask a default.")
        return default

    def sleep(self, until: When) -> Coroutine[Any, Any, None]:
        """Await this to wait some seconds, or until a moment. As with `ask`, the handler stops."""
        call = self._open_call()
        work = partial(sleep, call, until, Place.of(sys._getframe(1)))
        call.unawaited_sleeps += 1

        async def begin() -> None:
            call.unawaited_sleeps -= 1
            run = call.node.run
            return await work() if run.on_event_loop else run.call_on_event_loop(work)

        return begin()

    @overload
    async def once(self, name: str, fn: Callable[..., Awaitable[T]], *args: object) -> T: ...
    @overload
    async def once(self, name: str, fn: Callable[..., T], *args: object) -> T: ...
    async def once(self, name: str, fn: Callable[..., Any], *args: object) -> Any:
        """Call `fn(*args)` and record its result, which a later attempt gets without the call."""
        run = self._open_call().node.run
        if not callable(fn):
            raise ContractError(f"once takes a function and its arguments, not {type_name(fn)}.")
        if run.on_event_loop:
            return await call_once(self._call, name, fn, args, is_from_thread=False)
        return run.call_on_event_loop(partial(call_once, self._call, name, fn, args, True))

    @overload
    def get_state(self, key: str, type: type[T], *, scope: str | None = None) -> T | None: ...
    @overload
    def get_state(
        self, key: str, type: type[T], *, scope: str | None = None, default: Default
    ) -> T | Default: ...
    @overload
    def get_state(
        self, key: str, type: Any, *, scope: str | None = None, default: Any = None
    ) -> Any: ...
    def get_state(
        self, key: str, type: Any, *, scope: str | None = None, default: Any = None
    ) -> Any:
        """A copy of the value under `key`: this node's own, or that of a named, shared scope."""
        value = self._read(self._scope_name(scope), key)
        if value is ABSENT:
            return default
        if isinstance(value, StillSealed):
            node, unclaimed, known = self._call.node, value.pool.unclaimed, [*value.pool.unclaimed]
            value = unseal(value, node.run.names().including(type), f"the key {key!r}")
            for old in unclaimed.keys() - known:
                node.warn(unclaimed_field(old, unclaimed[old]))
        expected = Shape.of(type)
        if not expected.accepts(value):
            raise ContractError(f"State key {key!r} holds {type_name(value)}, not {expected}.")
        if self._call.node.run.is_saved and expected.is_vague:  # fail now, not after a restart
            self._check_restorable(key, value, type)
        return copy_state(value)

    def set_state(self, key: str, value: object, *, scope: str | None = None) -> None:
        """Store a copy of `value`. This node sees it at once, and others next step."""
        if not (isinstance(key, str) and isinstance(scope, str | None)):
            raise ContractError(f"A state key and scope are text, unlike {key!r} and {scope!r}.")
        self._open_call().writes[self._scope_name(scope), key] = copy_state(value)

    def get_or_init_state(
        self, key: str, type: type[T], factory: Callable[[], T], *, scope: str | None = None
    ) -> T:
        """The value under `key`, which is first set to `factory()` if there is none."""
        if self._read(self._scope_name(scope), key) is ABSENT:
            self.set_state(key, factory(), scope=scope)
        return cast(T, self.get_state(key, type, scope=scope))

    def delete_state(self, key: str, *, scope: str | None = None) -> None:
        """Remove `key`, if it is there."""
        self.set_state(key, ABSENT, scope=scope)

    def state_keys(self, scope: str | None = None) -> list[str]:
        """The scope's keys, sorted."""
        name, node = self._scope_name(scope), self._call.node
        written = (key for where, key in (*node.writes, *self._call.writes) if where == name)
        keys = {*node.committed_state.get(name, ()), *written}
        return sorted(key for key in keys if self._read(name, key) is not ABSENT)

    def clear_scope(self, scope: str | None = None) -> None:
        """Delete all of a scope's keys, or with none named, this node's own."""
        for key in self.state_keys(scope):
            self.delete_state(key, scope=scope)

    async def _answer_to(self, question: Question) -> Any:
        if not (run := self._call.node.run).on_event_loop:
            return run.call_on_event_loop(partial(self._answer_to, question))
        return await self._call.path.ask(question)

    def _check_restorable(self, key: str, value: object, annotation: Any) -> None:
        try:
            Encoder(ValuePool(), self._call.node.run.names().including(annotation)).encode(value)
        except UnnamedTypeError as error:
            raise ContractError(
                f"State key {key!r} could not be restored as that: {error}"
            ) from None
        except SerializationError:
            pass  # the save reports it, if there is one

    def _scope_name(self, scope: str | None) -> ScopeName:
        node = self._call.node
        return private_scope(node.id) if scope is None else shared_scope(node.path, scope)

    def _read(self, scope: ScopeName, key: str) -> Any:
        node = self._call.node
        for writes in (self._call.writes, node.writes):
            if (scope, key) in writes:
                return writes[scope, key]
        return node.committed_state.get(scope, {}).get(key, ABSENT)

    async def _add_event_from_thread(self, event: WorkflowEvent) -> None:
        await self.add_event(event)

    def _open_call(self) -> CallScope:
        if not self._call.is_open:
            raise ContractError(
                f"A context of {self._call.node.id!r} was used after its handler ended. Await "
                "the work inside the handler."
            )
        return self._call

    def _undeclared(self, verb: str, value: object, declared: Shape) -> ContractError:
        return ContractError(
            f"{self._call.node.id!r} {verb} {type_name(value)}, but declares {declared}. Add the "
            "type to the handler's WorkflowContext[sends, yields]."
        )
