"""Embeddings from OpenAI, or from any server with its API."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from agentflow import ConfigurationError, Embedder, InvalidInputError, ModelError, Retry, Usage
from providers.api.endpoint import Key
from providers.api.profiles import ServerProfile
from providers.openai_api.connection import OpenAIConnection
from providers.options import check_options
from providers.prices import priced

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_MOST_BYTES = 300_000  # OpenAI takes that many tokens in a request, and none is under a byte


class OpenAIEmbedder(Embedder):
    """Embeds with `model`, `batch_size` texts to a request. The rest is as for `OpenAIChatClient`.

    In a run, each request counts as a model call of the agent `embedder`.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: Key | None = None,
        client: AsyncOpenAI | None = None,
        profile: ServerProfile | str | None = None,
        timeout: float | None = None,
        retry: Retry | None = Embedder.retry,
        batch_size: int = 100,
    ) -> None:
        check_options(model=model, retry=retry, batch_size=batch_size)
        if batch_size < 1:
            raise ConfigurationError("batch_size must be 1 or more.")
        self._connection = OpenAIConnection(base_url, api_key, client, profile, timeout)
        self._batch_size = batch_size
        self.model, self.retry = model, retry
        self.provider = self._connection.endpoint.profile.name

    def __repr__(self) -> str:
        return f"OpenAIEmbedder({self.model!r}, base_url='{self._connection.endpoint}')"

    async def embed(self, texts: list[str]) -> list[list[float]]:
        if isinstance(texts, str):
            raise InvalidInputError("embed takes a list of texts, not one text.")
        vectors = []
        for batch in self._batches(texts):
            post = partial(self._post, batch)
            vectors += await self.call_model(
                partial(self._connection.call, post, lambda: self.model)
            )
        return vectors

    async def aclose(self) -> None:
        await self._connection.aclose()

    def _batches(self, texts: list[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        size = 0
        for text in texts:
            data = text.encode(errors="replace") or b" "  # the API refuses an empty text
            if batch and (len(batch) == self._batch_size or size + len(data) > _MOST_BYTES):
                yield batch
                batch, size = [], 0
            batch.append(data.decode())
            size += len(data)
        if batch:
            yield batch

    async def _post(self, batch: list[str], sdk: AsyncOpenAI) -> tuple[list[list[float]], Usage]:
        endpoint = self._connection.endpoint
        body = {"model": self.model, "input": batch, "encoding_format": "float"}
        try:
            reply: Any = await sdk.post("/embeddings", body=body, cast_to=object)
            self._connection.has_answered = True
            rows = sorted(reply["data"], key=lambda row: row.get("index", 0))
            vectors = [list(map(float, row["embedding"])) for row in rows]
            tokens = int((reply.get("usage") or {}).get("prompt_tokens") or 0)
        except (AttributeError, LookupError, TypeError, ValueError):
            vectors = []
        if len(vectors) != len(batch):
            raise ModelError(f"{endpoint} did not answer with one embedding for each text.")
        usage = Usage(tokens or sum(map(len, batch)) // 3, is_estimate=not tokens)
        return vectors, priced(usage, endpoint.profile.price_list, reply.get("model"), self.model)
