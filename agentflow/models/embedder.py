"""The base class of embedding models."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import replace

from agentflow.execution.connections import Connections
from agentflow.execution.retry import Retry
from agentflow.execution.scopes import current_call
from agentflow.execution.tracing import current_tracer
from agentflow.messages.response import Usage
from agentflow.models.model import Model
from agentflow.models.retries import with_model_retries

_NAME_IN_USAGE = "embedder"


class Embedder(ABC):
    """A model that turns texts into vectors, which lie close if the texts mean alike.

    Implement `embed`.
    """

    model: str | None = None
    provider: str | None = None  # both for traces
    retry: Retry | None = Model.retry

    @abstractmethod
    async def embed(self, texts: list[str]) -> list[list[float]]:
        """One vector for each text, in their order."""

    async def call_model(
        self, request: Callable[[], Awaitable[tuple[list[list[float]], Usage]]]
    ) -> list[list[float]]:
        """Make one paid request, which gives vectors and their usage, as a model call is made.

        It is tried again on a `ModelUnavailableError`, and counts against the run's limits.
        """
        call = current_call.get()
        node = call.node if call is not None and call.is_open else None
        provider = self.provider or type(self).__name__
        about = {"gen_ai.provider.name": provider, "gen_ai.request.model": self.model}

        async def attempt() -> list[list[float]]:
            if node is not None:
                await node.run.budget.reserve_call(node.run.full_id(node.id), _NAME_IN_USAGE)
            with (tracer := current_tracer()).span("embeddings", self.model, about):
                vectors, usage = await request()
                size = len(vectors[0]) if vectors else None
                tracer.note({"gen_ai.embeddings.dimension.count": size})
                tracer.note({"gen_ai.usage.input_tokens": usage.input_tokens})
            if node is not None:
                node.run.budget.spend(_NAME_IN_USAGE, replace(usage, model_calls=0))
                node.run.note_usage(replace(usage, model_calls=1))
            return vectors

        own_connections = Connections()
        (own_connections if node is None else node.run.connections).hold(self)
        try:
            return await with_model_retries(self.retry, attempt)
        finally:
            await own_connections.release()

    async def aclose(self) -> None:  # noqa: B027 (most embedders hold nothing)
        """Let go of connections, as `ChatClient.aclose` does."""
