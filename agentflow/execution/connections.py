"""Keeping a client's connections open exactly as long as some run is using them."""

from collections import Counter
from typing import Protocol

import anyio
from anyio.lowlevel import RunVar


class Closable(Protocol):
    async def aclose(self) -> None: ...


# Connections belong to one event loop, so users are counted per loop.
_users: RunVar[Counter[int]] = RunVar("agentflow_client_users")


class Connections:
    """The clients that one run, or one agent call outside a run, has used."""

    def __init__(self) -> None:
        self._held: dict[int, Closable] = {}

    def __len__(self) -> int:
        return len(self._held)

    def hold(self, client: Closable) -> None:
        if id(client) not in self._held:
            self._held[id(client)] = client
            users = _users.get(None) or Counter()
            users[id(client)] += 1
            _users.set(users)

    async def release(self) -> None:
        """Close each client that nobody else holds."""
        while self._held:
            key, client = self._held.popitem()
            users = _users.get()
            users[key] -= 1
            if not users[key]:
                del users[key]
                with anyio.CancelScope(shield=True):
                    await client.aclose()
