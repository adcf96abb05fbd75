"""The node that stands for a map's body in its graph, and the graph that each item runs in."""

from collections.abc import Awaitable, Callable
from typing import Any

from agentflow.errors import WorkflowBuildError
from agentflow.execution.context import WorkflowContext
from agentflow.execution.scopes import CallScope
from agentflow.graph.bindings import Binding
from agentflow.graph.edges import Edge, EdgeGroup
from agentflow.graph.executor import Executor
from agentflow.graph.handlers import Handler, HandlerTable
from agentflow.graph.node import Graph, Node, OutputRole
from agentflow.graph.plan import Plan
from agentflow.graph.validation import validate
from agentflow.support.lazy_dataclasses import frozen
from agentflow.support.shapes import ANYTHING, NOTHING, Shape
from agentflow.support.stored_names import stored_as


@frozen
class MapOptions:
    """The arguments of `add_map`, besides the body."""

    collect_id: str
    concurrency: int
    skip_failed: bool


@stored_as("MapNode")
class MapNode(Executor):
    """A node that takes a list of items, and sends the list of their results. `run` does the work.

    In `item_plan` the body has one edge, to a stand-in for `collect` that outputs what it gets. So
    a result is checked, and an agent's turn is converted, as on any other edge.
    """

    def __init__(
        self,
        id: str,
        body: Binding,
        collect: Executor,
        options: MapOptions,
        run: Callable[["MapNode", CallScope, list[Any]], Awaitable[list[Any]]],
    ) -> None:
        super().__init__(id)
        self.options = options
        self.results = collect._handler_table().takes.list_items()
        if not self.results.options:
            raise WorkflowBuildError(
                f"{options.collect_id!r} collects a map, so it needs a handler for a list."
            )
        edge = EdgeGroup((Edge(id, options.collect_id),))
        self.body = Node(id, body.executor, body.factory, [edge], OutputRole.BY_DEFAULT)
        self.item_plan = Plan(self._item_graph())
        if self.item_plan.exclusive_nodes and options.concurrency > 1:
            raise WorkflowBuildError(
                f"{self.item_plan.exclusive_nodes[0].id!r} keeps run state on itself, so a map's "
                "items can't share it. Keep its state in state fields, or bind it with a factory."
            )
        vars(body.executor)["_in_graph"] = True
        self._run = run
        items = self.body.handlers.takes.in_list()
        self._table = _table(id, "run_items", items, self.results.in_list(), wants_context=True)

    async def run_items(self, items: list[Any], ctx: WorkflowContext[None]) -> list[Any]:
        return await self._run(self, ctx._call, items)

    def _item_graph(self) -> Graph:
        body, collect_id = self.body, self.options.collect_id
        result = Node(collect_id, _Result(collect_id, self.results), None, (), OutputRole.FINAL)
        graph = Graph(self.id, {body.id: body, collect_id: result}, body, ())
        if body.sends.options or not (body.yields.options or self.results.accepts(None)):
            validate(graph)
        return graph

    def _handler_table(self) -> HandlerTable:
        return self._table

    def _named_types(self) -> list[Any]:
        return self.item_plan.named_types()


@stored_as("_Result")
class _Result(Executor):
    def __init__(self, id: str, takes: Shape) -> None:
        super().__init__(id)
        self._table = _table(id, "output", takes, ANYTHING, wants_context=False)

    async def output(self, result: object) -> object:
        return result

    def _handler_table(self) -> HandlerTable:
        return self._table


def _table(id: str, method: str, takes: Shape, returns: Shape, wants_context: bool) -> HandlerTable:
    only = Handler(method, list, takes, NOTHING, NOTHING, returns, wants_context, is_async=True)
    return HandlerTable(id, [only])
