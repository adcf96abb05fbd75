"""The base class of every node."""

from collections.abc import Iterable
from typing import Any, ClassVar

from agentflow.errors import WorkflowBuildError
from agentflow.execution.context import WorkflowContext
from agentflow.execution.retry import Retry
from agentflow.execution.scopes import current_call
from agentflow.graph.handlers import Handler, HandlerTable, marked_methods, read_method
from agentflow.graph.state_field import StateField
from agentflow.support.arguments import checked
from agentflow.support.lazy_dataclasses import frozen
from agentflow.support.shapes import Shape
from agentflow.support.signatures import attribute_hints


@frozen
class Policy:
    """A node's retry, timeout and concurrency."""

    retry: Retry | None
    timeout: float | None
    concurrency: int


class Executor:
    """A node of a workflow. Subclass it and mark methods with `@handler`.

    `retry` and `timeout` (in seconds) apply to each message. `concurrency` is how many of one
    step's messages the node takes at once. `types` are classes that it asks about or stores, and
    that no annotation names.
    """

    outputs_conversation = False  # if so, a server streams the agents' words as the answer

    _class_handlers: ClassVar[HandlerTable]
    _in_graph = False

    @checked(WorkflowBuildError, "id", "retry")
    def __init__(
        self,
        id: str,
        *,
        retry: Retry | None = None,
        timeout: float | None = None,
        concurrency: int = 1,
        types: Iterable[Any] = (),
    ) -> None:
        if not isinstance(id, str) or not id.strip():
            raise WorkflowBuildError(f"An executor's id must be some text, not {id!r}.")
        if not isinstance(retry, Retry | None):
            raise WorkflowBuildError(f"{id!r} needs retry=Retry(attempts=...), not {retry!r}.")
        if concurrency < 1 or (timeout is not None and timeout <= 0):
            raise WorkflowBuildError(f"{id!r} needs concurrency >= 1 and a timeout above 0.")
        self.id = id
        self._node_policy = Policy(retry, timeout, concurrency)
        self._node_types = tuple(types)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({getattr(self, 'id', None)!r})"

    def __setattr__(self, name: str, value: object) -> None:
        call = current_call.get()
        if call is not None and call.node.executor is self:
            is_managed = hasattr(getattr(type(self), name, None), "__set__")
            if not is_managed and name not in call.rebound_attributes:
                call.rebound_attributes += (name,)
                if not isinstance(call.label, str):  # hooks set things up, which can be repeated
                    call.node.rebound_attribute = name
        super().__setattr__(name, value)

    async def initialize(self, ctx: WorkflowContext[Any, Any]) -> None:
        """Called before this node's first message of a run, and again on a restore."""

    async def on_delivery_starting(self, ctx: WorkflowContext[Any, Any]) -> None:
        """Called in each step in which this node has mail, before its first message."""

    async def on_delivery_finished(self, ctx: WorkflowContext[Any, Any]) -> None:
        """Called in each step in which this node has mail, after its last message."""

    async def on_checkpointing(self, ctx: WorkflowContext[Any, Any]) -> None:
        """Save ordinary attributes with `ctx.set_state`. Called only in a run with a store."""

    async def on_checkpoint_restored(self, ctx: WorkflowContext[Any, Any]) -> None:
        """Read back what `on_checkpointing` saved."""

    async def reset(self) -> None:
        """Clear ordinary attributes before a run. The instance then serves one run at a time."""

    def _handler_table(self) -> HandlerTable:
        cls = type(self)
        if "_class_handlers" not in vars(cls):
            cls._class_handlers = HandlerTable(cls.__name__, self._read_handlers())
        return cls._class_handlers

    def _read_handlers(self) -> list[Handler]:
        return [read_method(type(self), name) for name in marked_methods(type(self))]

    def _sent_types(self) -> Shape:
        """What can leave this node, as its targets and conditions will see it."""
        return self._handler_table().sends

    def _returned_types(self) -> Shape:
        """Those of `_sent_types` that may become outputs."""
        return self._handler_table().returns

    def _named_types(self) -> list[Any]:
        """The annotations by which a store may rebuild this node's messages and state."""
        fields = state_fields(self).values()
        return [
            *self._node_types,
            *self._handler_table().hints,
            *attribute_hints(type(self), [field.name for field in fields]),
            *(field.default_type for field in fields),
        ]


def overrides(executor: Executor, hook: str) -> bool:
    return getattr(type(executor), hook) is not getattr(Executor, hook)


def state_fields(executor: Executor) -> dict[str, StateField]:
    """By the names that they are stored under."""
    members = (member for base in type(executor).__mro__ for member in vars(base).values())
    fields: dict[str, StateField] = {}
    for field in (member for member in members if isinstance(member, StateField)):
        if fields.get(field.stored_as, field).name != field.name:
            raise WorkflowBuildError(
                f"Two state fields of {executor.id!r} are stored as {field.stored_as!r}."
            )
        fields[field.stored_as] = field
    return fields
