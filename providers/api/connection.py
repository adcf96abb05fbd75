"""A connection to a server through its API's SDK, with its failures as ours.

An SDK takes most of a second to import, so that waits for the first call. OpenAI's and Anthropic's
have the same options and errors.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeVar

from anyio.lowlevel import RunVar

from agentflow import ConfigurationError, ModelError, ModelUnavailableError
from providers.api.endpoint import Endpoint, Key, Vendor
from providers.api.failures import StreamError, refusal
from providers.api.profiles import ServerProfile
from providers.api.stalls import LONGEST_SILENCE
from providers.options import check_options

T = TypeVar("T")

_CONNECT_TIMEOUT = 5.0
TRIES_AT_AN_UNKNOWN_ADDRESS = 3  # one that has never answered is more likely wrong than down

# A connection pool belongs to the event loop that opened it.
_pools: RunVar[dict["Connection", Any]] = RunVar("agentflow_api_connections")


class Connection:
    """An endpoint, and an SDK client for it on each event loop that uses it."""

    vendor: Vendor
    ready_type: str  # the name of the SDK's client

    def __init__(
        self,
        base_url: str | None,
        api_key: Key | None,
        client: Any,
        profile: ServerProfile | str | None,
        timeout: float | None,
    ) -> None:
        check_options(base_url=base_url, timeout=timeout)
        if not (isinstance(api_key, str | None) or callable(api_key)):
            raise ConfigurationError("api_key takes text, or a function that gives a token.")
        if client is not None:
            if not (hasattr(client, "with_options") and hasattr(client, "__aenter__")):
                raise ConfigurationError(
                    f"client takes an {self.ready_type}, not {type(client).__name__}."
                )
            if base_url or api_key:
                raise ConfigurationError(
                    "A ready client has its own base URL and key. Give neither."
                )
            own = getattr(
                client, "api_key", None
            )  # a stand-in such as "<missing API key>", or none
            base_url, api_key = str(client.base_url), own if own and " " not in own else "ready"
            timeout = timeout or getattr(client.timeout, "read", client.timeout)
        self.endpoint = Endpoint(self.vendor, base_url, api_key, profile)
        self.has_answered = False
        self.timeout = timeout or LONGEST_SILENCE
        self._ready_client = client

    @property
    def library(self) -> Any:
        return import_module(self.vendor.name)

    async def call(
        self, request: Callable[[Any], Awaitable[T]], model: Callable[[], str | None]
    ) -> T:
        """`model` names the model in an error. A request may be what finds it out."""
        endpoint, library = self.endpoint, self.library
        failure: ModelError
        try:
            return await request(await self._sdk())
        except library.APIConnectionError as error:
            is_slow = isinstance(error, library.APITimeoutError)
            failure = ModelUnavailableError(
                f"{endpoint} did not answer in time."
                if is_slow
                else f"The connection to {endpoint} failed. Check the base URL, and that the "
                "server is running.",
                most_attempts=None if self.has_answered else TRIES_AT_AN_UNKNOWN_ADDRESS,
            )
        except library.APIStatusError as error:
            status = error.status_code if error.status_code >= 400 else None  # or it was streaming
            failure = refusal(endpoint, model(), error.body, status, error.response.headers)
        except library.APIError as error:
            failure = refusal(endpoint, model(), error.body)
        except StreamError as error:
            failure = refusal(endpoint, model(), error.args[0])
        raise failure  # outside the handlers, since the SDK's error may quote the key

    async def aclose(self) -> None:
        sdk = _pools.get({}).pop(self, None)
        if sdk is not None:
            await (sdk.close() if self._ready_client is None else _hang_up_idle(sdk))

    def _options(self) -> dict[str, Any]:
        """Those of the SDK's client that only this vendor has."""
        return {}

    async def _sdk(self) -> Any:
        pools, endpoint, ready = _pools.get({}), self.endpoint, self._ready_client
        if self not in pools:
            connect = getattr(ready and ready.timeout, "connect", _CONNECT_TIMEOUT)
            timeout = self.library.Timeout(self.timeout, connect=connect)
            options = {"max_retries": 0, "timeout": timeout}
            if endpoint.query:
                options |= {"base_url": endpoint.url, "default_query": endpoint.query}
            if ready is None:
                options |= {"base_url": endpoint.url, "api_key": "none", **self._options()}
            make = getattr(self.library, self.ready_type) if ready is None else ready.with_options
            pools[self] = make(**options)
            _pools.set(pools)
        sdk = pools[self]
        if ready is None:
            sdk.api_key = await endpoint.current_key() or "none"  # the SDK insists on one
        return sdk


async def _hang_up_idle(sdk: Any) -> None:
    """On another event loop, a connection left open would send a request and then fail."""
    with suppress(AttributeError):  # its transport is not the usual one
        for connection in sdk._client._transport._pool.connections:
            if connection.is_idle():
                await connection.aclose()
