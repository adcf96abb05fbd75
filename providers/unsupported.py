"""Leaving out the settings that a server can't take, and saying so once."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from agentflow import ChatRequest


class Unsupported:
    """The `names` of the settings that `server` can't take."""

    def __init__(self, server: str, names: Collection[str]) -> None:
        self._server, self._names = server, names
        self._warned: set[str] = set()

    def left_out_of(self, request: ChatRequest) -> ChatRequest:
        cleared: dict[str, Any] = dict.fromkeys(self._in(request))
        return (
            replace(request, settings=replace(request.settings, **cleared)) if cleared else request
        )

    def warning_for(self, request: ChatRequest) -> str:
        return self.warning_of(self._in(request))

    def warning_of(self, left_out: Collection[str]) -> str:
        new = [name for name in left_out if name not in self._warned]
        self._warned.update(new)
        return f"{self._server} can't take {', '.join(new)}, so that is left out." if new else ""

    def _in(self, request: ChatRequest) -> list[str]:
        return [name for name in self._names if getattr(request.settings, name) is not None]
