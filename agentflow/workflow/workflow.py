"""A built workflow."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
import anyio.lowlevel

from agentflow.errors import InvalidInputError, RunStateError, WorkflowBuildError
from agentflow.graph.executor import Executor
from agentflow.graph.node import Graph
from agentflow.graph.plan import Plan
from agentflow.graph.subworkflow import Subworkflow
from agentflow.limits import Limits
from agentflow.runtime.control import Control
from agentflow.runtime.run import Run, StreamingRun
from agentflow.status import Checkpoint
from agentflow.support.arguments import checked
from agentflow.support.lazy import LazyModule

if TYPE_CHECKING:
    from agentflow import stores
    from agentflow.agents import agent
    from agentflow.graph import diagram_model, diagrams
    from agentflow.runtime.checkpoints import snapshots
    from agentflow.runtime.remote import dispatcher
    from agentflow.workflow import agent as workflow_agent
    from agentflow.workflow import upgrades
else:
    stores = LazyModule("agentflow.stores")
    agent = LazyModule("agentflow.agents.agent")
    diagram_model = LazyModule("agentflow.graph.diagram_model")
    diagrams = LazyModule("agentflow.graph.diagrams")
    snapshots = LazyModule("agentflow.runtime.checkpoints.snapshots")
    dispatcher = LazyModule("agentflow.runtime.remote.dispatcher")
    workflow_agent = LazyModule("agentflow.workflow.agent")
    upgrades = LazyModule("agentflow.workflow.upgrades")


class Workflow:
    """An immutable graph, made by a builder. Any number of runs can use it at once."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._plan = Plan(graph)

    def __repr__(self) -> str:
        return f"<Workflow {self.name!r} of {len(self._graph.nodes)} nodes>"

    @property
    def name(self) -> str:
        """What stores, servers and workers know it by."""
        return self._graph.name

    async def run(
        self,
        input: object,
        *,
        store: stores.Store | None = None,
        run_id: str | None = None,
        limits: Limits | None = None,
        engine: dispatcher.ExternalEngine | None = None,
        deps: object = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Run:
        """Run until there is nothing left to do. A failure raises a `RunError`.

        With a `TemporalEngine` as `engine`, its workers run the nodes, and the store is its own.
        `deps` is any object, for handlers and tools, and is never stored. `metadata` is stored.
        """
        if input is None:
            start = self._plan.start
            raise InvalidInputError(f"{start.id!r} needs {start.handlers.takes}, not None.")
        return await self._new_run(run_id, store, engine, metadata).resume(
            input, limits=limits, deps=deps
        )

    def run_sync(
        self,
        input: object,
        *,
        store: stores.Store | None = None,
        run_id: str | None = None,
        limits: Limits | None = None,
        engine: dispatcher.ExternalEngine | None = None,
        deps: object = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Run:
        """`run`, for a script that has no event loop."""
        with suppress(anyio.NoEventLoopError):
            anyio.lowlevel.current_token()
            raise RunStateError("An event loop is running here. Use `await workflow.run(...)`.")
        run = partial(self.run, input, store=store, run_id=run_id, limits=limits, engine=engine)
        return anyio.run(partial(run, deps=deps, metadata=metadata))

    def stream(
        self,
        input: object = None,
        *,
        store: stores.Store | None = None,
        run_id: str | None = None,
        limits: Limits | None = None,
        engine: dispatcher.ExternalEngine | None = None,
        deps: object = None,
        metadata: Mapping[str, str] | None = None,
        lockstep: bool = False,
    ) -> AbstractAsyncContextManager[StreamingRun]:
        """Open a run to read its events. Leaving the block cancels whatever is in flight.

        With `lockstep`, a step starts only when you ask for the event after the last one.
        """
        run = self._new_run(run_id, store, engine, metadata)
        return run.resume_stream(input, limits=limits, deps=deps, lockstep=lockstep)

    async def resume(
        self,
        run_id: str,
        *,
        store: stores.Store | None = None,
        responses: Mapping[str, object] | None = None,
        message: object = None,
        limits: Limits | None = None,
        engine: dispatcher.ExternalEngine | None = None,
        deps: object = None,
    ) -> Run:
        """Go on with a stored run, from any process. `limits` replace all that it had."""
        run = self._stored_run(run_id, store, engine)
        return await run.resume(message, responses=responses, limits=limits, deps=deps)

    def resume_stream(
        self,
        run_id: str,
        *,
        store: stores.Store | None = None,
        responses: Mapping[str, object] | None = None,
        message: object = None,
        limits: Limits | None = None,
        engine: dispatcher.ExternalEngine | None = None,
        deps: object = None,
        lockstep: bool = False,
    ) -> AbstractAsyncContextManager[StreamingRun]:
        """Like `resume`, but read the events as they come, after those of the open requests."""
        run = self._stored_run(run_id, store, engine)
        return run.resume_stream(
            message, responses=responses, limits=limits, deps=deps, lockstep=lockstep
        )

    async def get_run(
        self,
        run_id: str,
        *,
        store: stores.Store | None = None,
        engine: dispatcher.ExternalEngine | None = None,
    ) -> Run:
        """A stored run as it stands, to read or to resume. This neither owns nor changes it."""
        run = self._stored_run(run_id, store, engine)
        await run._control.look()
        return run

    @checked(InvalidInputError)
    async def check_runs(self, store: stores.Store) -> dict[str, str]:
        """Why, by id, each stored run can't go on as it was in this build. Nothing is changed."""
        return await upgrades.check_runs(self._plan, store)

    @checked(InvalidInputError)
    async def get_snapshot(
        self, checkpoint: Checkpoint, *, store: stores.Store
    ) -> snapshots.Snapshot:
        """The run at `checkpoint`, as typed values.

        It has `mail` as `{node: [messages]}`, `fields` as `{node: {field: value}}`, and keyed
        `state` as `{scope or node: {key: value}}`.
        """
        return await snapshots.read_snapshot(self._plan, store, checkpoint)

    @checked(InvalidInputError)
    async def fork(
        self,
        checkpoint: Checkpoint,
        *,
        store: stores.Store,
        mail: Mapping[str, list[Any]] | None = None,
        fields: Mapping[str, Mapping[str, Any]] | None = None,
        run_id: str | None = None,
    ) -> str:
        """Like `store.fork`, with these nodes' mail and these fields replaced. Gives the new id."""
        return await snapshots.fork(self._plan, store, checkpoint, run_id, mail or {}, fields or {})

    def bind_as_executor(self, id: str | None = None) -> Executor:
        """This workflow as a node of another. Its final outputs go along that node's edges."""
        return Subworkflow(self.name if id is None else id, self._graph)

    @checked(WorkflowBuildError, "name")
    def as_agent(
        self, name: str | None = None, *, description: str = "", output_type: Any = None
    ) -> agent.AIAgent:
        """This workflow as an agent, whose reply is what a turn adds to its outputs."""
        name = self.name if name is None else name
        return workflow_agent.WorkflowAgent(
            self._plan, name, description=description, output_type=output_type
        )

    def to_mermaid(self, *, expand: bool = False) -> str:
        """A Mermaid flowchart. With `expand`, the nodes inside sub-workflows are drawn too."""
        return diagrams.to_mermaid(diagram_model.diagram_of(self._graph, expand))

    def to_dot(self, *, expand: bool = False) -> str:
        """Like `to_mermaid`, in Graphviz's language."""
        return diagrams.to_dot(diagram_model.diagram_of(self._graph, expand))

    @checked(InvalidInputError)
    def export_image(self, path: str | PathLike[str], *, expand: bool = False) -> None:
        """Write an SVG or PNG, by the name's ending, with the Graphviz on this machine."""
        diagrams.export_image(self.to_dot(expand=expand), Path(path))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        if diagrams.has_graphviz():
            return {"image/svg+xml": diagrams.render(self.to_dot(), "svg").decode()}
        return {"text/markdown": f"```mermaid\n{self.to_mermaid()}```"}

    def _new_run(
        self,
        run_id: str | None,
        store: stores.Store | None,
        engine: dispatcher.ExternalEngine | None,
        metadata: Mapping[str, str] | None,
    ) -> Run:
        return Run(Control(self._plan, run_id, store, True, engine, metadata=metadata))

    def _stored_run(
        self, run_id: str, store: stores.Store | None, engine: dispatcher.ExternalEngine | None
    ) -> Run:
        if run_id is None or (store is None and engine is None):
            raise InvalidInputError("A stored run is found by its id and its store. Give both.")
        return Run(Control(self._plan, run_id, store, is_new=False, external=engine))
