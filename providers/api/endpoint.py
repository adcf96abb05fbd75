"""Where a server is, what kind it is, and its key."""

import inspect
import os
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeAlias
from urllib.parse import unquote, urlsplit

import anyio

from agentflow import ConfigurationError
from providers.api.profiles import ServerProfile, profile_for

Key: TypeAlias = str | Callable[[], str | Awaitable[str]]

_OPENAI_URL = "https://api.openai.com/v1"
_SHORTEST_KEY = 8  # placeholders such as "none" or "x" are ordinary words too


class Endpoint:
    """A server's address, key and profile: as given, or else from the environment."""

    def __init__(
        self, base_url: str | None, api_key: Key | None, profile: ServerProfile | str | None
    ) -> None:
        self.url = (base_url or os.getenv("OPENAI_BASE_URL") or _OPENAI_URL).strip()
        if not _is_http_url(self.url):
            raise ConfigurationError(
                "The base URL is not an http(s) address such as http://127.0.0.1:8080/v1."
            )
        self.profile = profile_for(self.url, profile)
        if self.profile.name == "azure" and not urlsplit(self.url).path.strip("/"):
            self.url = f"{self.url.rstrip('/')}/openai/v1"
        variable = self.profile.key_variable
        if api_key is None:
            api_key = os.getenv(variable) or os.getenv("OPENAI_API_KEY", "")
        self._get_token = api_key if callable(api_key) else None
        self.key = "" if callable(api_key) else _checked(api_key)
        if self.profile.price_list and not (self.key or self._get_token):
            raise ConfigurationError(
                f"{self} needs a key. Set {variable}, or set a base URL for another server."
            )

    def __str__(self) -> str:
        """The address without the credentials or query that it may hold."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"

    @property
    def key_for_sdk(self) -> str | Callable[[], Awaitable[str]]:
        if self._get_token is not None:
            return partial(self._fresh_token, self._get_token)
        return self.key or "none"  # the SDK insists on one

    def without_secrets(self, text: str) -> str:
        for secret in (self.key, unquote(urlsplit(self.url).password or "")):
            text = text.replace(secret, "[key]") if len(secret) >= _SHORTEST_KEY else text
        return " ".join(text.split())

    async def _fresh_token(self, get_token: Callable[[], str | Awaitable[str]]) -> str:
        # In a thread, since a plain function may go to the network. In a list, since trio takes
        # a coroutine from a thread for a mistake.
        [token] = await anyio.to_thread.run_sync(lambda: [get_token()])
        self.key = _checked(await token if inspect.isawaitable(token) else token)
        return self.key


def _checked(key: str) -> str:
    if not re.fullmatch(r"[!-~]*", key.strip()):
        raise ConfigurationError(
            "The API key holds a space or a character that is not ASCII. Copy it again."
        )
    return key.strip()


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and has_host and url.isprintable() and " " not in url
