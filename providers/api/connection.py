"""A connection to an OpenAI-compatible server through the SDK, with its failures as ours."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from anyio.lowlevel import RunVar

from agentflow import ConfigurationError, ModelError, ModelUnavailableError
from providers.api.endpoint import Endpoint, Key
from providers.api.failures import StreamError, refusal
from providers.api.profiles import ServerProfile
from providers.options import check_options

if TYPE_CHECKING:  # the SDK takes most of a second to import, so that waits for the first call
    from openai import AsyncOpenAI

T = TypeVar("T")

_CONNECT_TIMEOUT, _LONGEST_SILENCE = 5.0, 300.0
_TRIES_AT_AN_UNKNOWN_ADDRESS = 3  # one that has never answered is more likely wrong than down

# A connection pool belongs to the event loop that opened it.
_pools: RunVar[dict[Connection, AsyncOpenAI]] = RunVar("agentflow_openai_connections")


class Connection:
    """An endpoint, and an SDK client for it on each event loop that uses it."""

    def __init__(
        self,
        base_url: str | None,
        api_key: Key | None,
        client: AsyncOpenAI | None,
        profile: ServerProfile | str | None,
        timeout: float | None,
    ) -> None:
        check_options(base_url=base_url, timeout=timeout)
        if not (isinstance(api_key, str | None) or callable(api_key)):
            raise ConfigurationError("api_key takes text, or a function that gives a token.")
        if client is not None:
            if not hasattr(client, "with_options"):
                raise ConfigurationError(
                    f"client takes an AsyncOpenAI, not {type(client).__name__}."
                )
            if base_url or api_key:
                raise ConfigurationError(
                    "A ready client has its own base URL and key. Give neither."
                )
            base_url, api_key = str(client.base_url), client.api_key or "ready"
        self.endpoint = Endpoint(base_url, api_key, profile)
        self.has_answered = False
        self._ready_client = client
        self._timeout = timeout

    async def call(
        self, request: Callable[[AsyncOpenAI], Awaitable[T]], model: Callable[[], str | None]
    ) -> T:
        """`model` names the model in an error. A request may be what finds it out."""
        import openai

        endpoint = self.endpoint
        failure: ModelError
        try:
            return await request(self._sdk())
        except openai.APIConnectionError as error:
            is_slow = isinstance(error, openai.APITimeoutError)
            failure = ModelUnavailableError(
                f"{endpoint} did not answer in time."
                if is_slow
                else f"The connection to {endpoint} failed. Check the base URL, and that the "
                "server is running.",
                most_attempts=None if self.has_answered else _TRIES_AT_AN_UNKNOWN_ADDRESS,
            )
        except openai.APIStatusError as error:
            response = error.response
            failure = refusal(endpoint, model(), error.body, response.status_code, response.headers)
        except openai.APIError as error:
            failure = refusal(endpoint, model(), error.body)
        except StreamError as error:
            failure = refusal(endpoint, model(), error.args[0])
        raise failure  # outside the handlers, since the SDK's error may quote the key

    async def aclose(self) -> None:
        sdk = _pools.get({}).pop(self, None)
        if sdk is not None and self._ready_client is None:
            await sdk.close()

    def _sdk(self) -> AsyncOpenAI:
        import openai

        pools = _pools.get({})
        if self not in pools:
            if self._ready_client is not None:
                timeout = self._timeout or self._ready_client.timeout
                sdk = self._ready_client.with_options(max_retries=0, timeout=timeout)
            else:
                sdk = openai.AsyncOpenAI(
                    base_url=self.endpoint.url,
                    api_key=self.endpoint.key_for_sdk,
                    timeout=openai.Timeout(
                        self._timeout or _LONGEST_SILENCE, connect=_CONNECT_TIMEOUT
                    ),
                    max_retries=0,
                )
            pools[self] = sdk
            _pools.set(pools)
        return pools[self]
