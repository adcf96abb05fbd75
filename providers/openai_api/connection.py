"""What is particular to OpenAI's SDK."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import cache
from typing import Any, cast

from providers.api.connection import Connection
from providers.api.endpoint import OPENAI


class OpenAIConnection(Connection):
    vendor, ready_type = OPENAI, "AsyncOpenAI"

    def _options(self) -> dict[str, Any]:
        """The SDK would send OPENAI_ORG_ID and OPENAI_PROJECT_ID to any host."""
        own = ("OpenAI-Organization", "OpenAI-Project") * self.endpoint.is_another_vendors
        return {"default_headers": dict.fromkeys(own, self.library.Omit())}


@cache
def stream_type() -> Any:
    import openai

    class Stream(openai.AsyncStream[object]):
        """One that notes the closing `[DONE]`, which the SDK keeps to itself."""

        is_done = False

        def __aiter__(self) -> AsyncIterator[object]:
            return self._iterator  # the SDK wraps it in one more generator, which each chunk pays

        async def _iter_events(self) -> AsyncIterator[Any]:
            async with aclosing(events := cast(Any, super()._iter_events())):
                async for event in events:
                    self.is_done = event.data.startswith("[DONE]")
                    yield event

    return Stream
