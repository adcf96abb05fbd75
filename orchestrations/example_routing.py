"""Choosing a handoff's target by comparing the user's message with examples."""

import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

import anyio
from anyio.lowlevel import RunVar

from agentflow import (
    Embedder,
    LimitExceededError,
    ModelError,
    StoreError,
    WorkflowBuildError,
    WorkflowContext,
    WorkflowWarningEvent,
)
from orchestrations.participants import name_of

if TYPE_CHECKING:  # NumPy is slow to import, and most teams never need it
    from orchestrations.example_classifier import ExampleClassifier

_LONGEST_TEXT = 2000  # characters, which is within what embedders take


@dataclass
class _Embedded:
    """What one embedder has made of examples, in any workflow of this process."""

    vectors: dict[str, list[float]] = field(default_factory=dict)
    locks: RunVar[anyio.Lock] = field(default_factory=lambda: RunVar("agentflow_examples"))

    def lock(self) -> anyio.Lock:
        if (lock := self.locks.get(None)) is None:
            self.locks.set(lock := anyio.Lock())
        return lock


_by_embedder: dict[int, _Embedded] = {}


@dataclass
class ExampleRouting:
    """A matcher of messages to agents, by `examples` under each agent's name."""

    embedder: Embedder
    examples: Mapping[str, list[str]]
    threshold: float | None = None
    margin: float = 0
    every_turn: bool = False
    _classifier: "ExampleClassifier | None" = None

    def among(self, start: str, descriptions: Mapping[str, str]) -> Self:
        """With the `descriptions` of the start agent's targets as examples too."""
        if not find_spec("numpy"):
            raise WorkflowBuildError(
                'with_routing needs agentflow\'s `routing` extra: pip install ".[routing]".'
            )
        if strangers := [name for name in self.examples if name not in (start, *descriptions)]:
            raise WorkflowBuildError(
                f"with_routing has examples for {strangers[0]!r}, who is no target of {start!r}. "
                "Check the name, or add that with with_handoffs."
            )
        texts = {
            name: [*self.examples.get(name, ()), *filter(None, [descriptions.get(name)])]
            for name in (*descriptions, start)
        }
        if not any(texts[name] for name in descriptions):
            raise WorkflowBuildError("with_routing needs a target with examples or a description.")
        return replace(self, examples={name: each for name, each in texts.items() if each})

    async def choose(self, text: str, ctx: WorkflowContext[Any, Any]) -> str | None:
        """The agent that clearly matches, if any. The choice is recorded, so a replay keeps it."""

        async def compare(text: str) -> str | None:
            try:
                return await self.match(text)
            except (LimitExceededError, StoreError):
                raise
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                warning = f"The embedder failed, so this message was not routed by example. {cause}"
                await ctx.add_event(WorkflowWarningEvent(warning))
                return None

        return await ctx.once("routing", compare, text.strip()) if text.strip() else None

    async def match(self, text: str) -> str | None:
        classifier = self._classifier or await self._fit()
        return classifier.match((await self._embed([text]))[0])

    async def _fit(self) -> "ExampleClassifier":
        from orchestrations.example_classifier import ExampleClassifier

        key = id(self.embedder)  # it may not be hashable
        if key not in _by_embedder:
            _by_embedder[key] = _Embedded()
            weakref.finalize(self.embedder, _by_embedder.pop, key, None)
        known = _by_embedder[key]
        async with known.lock():  # runs that start together pay once
            texts = dict.fromkeys(text for each in self.examples.values() for text in each)
            if new := [text for text in texts if text not in known.vectors]:
                known.vectors.update(zip(new, await self._embed(new), strict=True))
        vectors = {name: [known.vectors[t] for t in each] for name, each in self.examples.items()}
        self._classifier = self._classifier or ExampleClassifier(
            vectors, self.threshold, self.margin
        )
        return self._classifier

    async def _embed(self, texts: list[str]) -> list[list[float]]:
        vectors = await self.embedder.embed([text[:_LONGEST_TEXT] for text in texts])
        if len(vectors) != len(texts):
            raise ModelError(f"It gave {len(vectors)} vectors for {len(texts)} texts.")
        return vectors


def by_name(examples: Mapping[Any, Iterable[str]] | None) -> dict[str, list[str]]:
    if not isinstance(examples, Mapping | None):
        raise WorkflowBuildError(f"examples maps agents to messages, unlike {examples!r:.80}.")
    named: dict[str, list[str]] = {}
    for agent, given in (examples or {}).items():
        is_list = isinstance(given, Iterable) and not isinstance(given, str)
        texts = list(given) if is_list else []
        if not (is_list and all(isinstance(text, str) and text.strip() for text in texts)):
            raise WorkflowBuildError(
                f"The examples for {name_of(agent)!r} must be a list of texts, none of them blank."
            )
        named.setdefault(name_of(agent), []).extend(texts)
    return named
