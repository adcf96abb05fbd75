"""What a command needs to build its workflow, and what a later one must repeat."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from agentflow.cli.options import DEFAULT_STORE, open_store
from agentflow.cli.output import note
from agentflow.cli.parameters import PlaceholderClient
from agentflow.cli.targets import OpenWorkflow, load_deps, load_workflow
from agentflow.clients.client import ChatClient
from agentflow.clients.discovery import load_client
from agentflow.errors import InvalidInputError
from agentflow.execution.deps import opened_deps
from agentflow.stores import Store
from agentflow.support.lazy_dataclasses import frozen
from agentflow.testing.replay import RecordingClient, ReplayClient

if TYPE_CHECKING:
    from agentflow.temporal import TemporalEngine


@frozen
class Invocation:
    target: str
    store: str | None
    settings: list[str]
    model: str | None
    base_url: str | None
    temporal: str | None = None
    record: Path | None = None
    replay: Path | None = None
    output: Path | None = None
    deps: str | None = None

    def load(self) -> Callable[[], OpenWorkflow]:
        """Check the target now. Building waits, since a client may be slow to make."""
        if self.record and self.replay:
            raise InvalidInputError("Choose one of --record and --replay.")
        if self.output is not None:
            _refuse_unwritable(self.output)
        build, replaying = load_workflow(self.target, self.settings), cache(ReplayClient)
        if self.temporal:
            self._check_model_options()
            return lambda: build(lambda spec: PlaceholderClient())
        clients: list[ChatClient] = []

        def make_client(spec: str | None) -> ChatClient:
            if self.replay:
                clients.append(replaying(self.replay))
            else:
                real = load_client(spec or self.model, base_url=self.base_url)
                clients.append(RecordingClient(real, self.record) if self.record else real)
            return clients[-1]

        def build_with_clients() -> OpenWorkflow:
            opened = build(make_client)
            if (self.record or self.replay) and not clients:  # or a replay would call the model
                raise InvalidInputError(
                    "--record and --replay need a target with a parameter typed ChatClient."
                )
            return opened

        return build_with_clients

    def open(self, *, may_create: bool) -> tuple[Store | None, TemporalEngine | None]:
        if self.temporal:
            store = open_store(self.store or DEFAULT_STORE, may_create=may_create)
            return store, open_engine(self.temporal, store, self.settings)
        return None if self.store is None else open_store(self.store, may_create=may_create), None

    def opened_deps(self, metadata: Mapping[str, str]) -> AbstractAsyncContextManager[object]:
        return opened_deps(None if self.temporal else load_deps(self.deps), metadata)

    @property
    def is_saved(self) -> bool:
        return bool(self.store or self.temporal)

    @property
    def wake_command(self) -> str:
        return replace(self, output=None).command("runs wake")

    def command(self, verb: str, *arguments: str) -> str:
        options = ["--store", _unless_secret(self.store or DEFAULT_STORE)]
        options += [word for setting in self.settings for word in ("--set", setting)]
        options += ["--model", self.model] if self.model else []
        options += ["--base-url", _unless_secret(self.base_url)] if self.base_url else []
        options += ["--temporal", self.temporal] if self.temporal else []
        options += ["--output", str(self.output)] if self.output else []
        options += ["--deps", self.deps] if self.deps else []
        return shlex.join(["agentflow", *verb.split(), self.target, *arguments, *options])

    def _check_model_options(self) -> None:
        if self.record or self.replay:
            raise InvalidInputError("--record and --replay work only without --temporal.")
        if self.model or self.base_url or self.deps:
            note(
                "With --temporal, the workers' own --model, --base-url and --deps count, and not "
                "these."
            )


def open_engine(address: str, store: Store, settings: list[str]) -> TemporalEngine:
    """A worker with other settings has another workflow, even if its graph looks the same."""
    from agentflow.temporal import TemporalEngine

    return TemporalEngine(address, store=store, version=shlex.join(sorted(settings)))


def _refuse_unwritable(output: Path) -> None:
    """Before the run is paid for."""
    path = output.expanduser()
    place = path if path.exists() and not path.is_file() else path.resolve().parent
    if path.is_dir() or not (place.is_dir() or place == path) or not os.access(place, os.W_OK):
        raise InvalidInputError(
            f"The output {str(output)!r} can't be written. Name a file in a folder that exists, "
            "and that you may write to."
        )


def _unless_secret(address: str) -> str:
    """A URL may hold a password or a key."""
    return "URL" if "://" in address and set(address) & set("@?") else address
