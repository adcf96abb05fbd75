"""Where a server is, what kind it is, and its key."""

import inspect
import os
import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeAlias
from urllib.parse import parse_qsl, unquote, urlsplit

import anyio

from agentflow import ConfigurationError
from providers.api.profiles import ServerProfile, profile_for, vendor_at

Key: TypeAlias = str | Callable[[], str | Awaitable[str]]

_SHORTEST_KEY = 8  # placeholders such as "none" or "x" are ordinary words too


class Vendor(NamedTuple):
    """The maker of an API and its SDK. `own_keys` matches the keys that only it issues."""

    name: str  # that of its profile, its package, and its variables in upper case
    url: str
    own_keys: str


OPENAI = Vendor("openai", "https://api.openai.com/v1", "sk-(proj|svcacct|admin)-.*|sk-.*T3BlbkFJ.*")
ANTHROPIC = Vendor("anthropic", "https://api.anthropic.com", "sk-ant-.*")


class Endpoint:
    """A server of `vendor`'s API: its address, key and profile, or else the environment's."""

    def __init__(
        self,
        vendor: Vendor,
        base_url: str | None,
        api_key: Key | None,
        profile: ServerProfile | str | None,
    ) -> None:
        prefix = vendor.name.upper()
        url = checked_url(base_url or os.getenv(f"{prefix}_BASE_URL") or vendor.url)
        self.url, _, query = url.partition("?")  # which an SDK would put a route after
        self.query = dict(parse_qsl(query))
        self.profile = profile_for(self.url, profile)
        self.is_another_vendors = vendor_at(self.url) not in (None, vendor.name)
        if self.profile.name == "azure" and not urlsplit(self.url).path.strip("/"):
            self.url = f"{self.url.rstrip('/')}/openai/v1"
        variable, usual = self.profile.key_variable, os.getenv(f"{prefix}_API_KEY", "").strip()
        if variable == ServerProfile().key_variable:  # the profile names none of its own
            variable = f"{prefix}_API_KEY"
        if self.is_another_vendors and re.fullmatch(vendor.own_keys, usual):
            usual = ""
        if api_key is None:
            api_key = (variable != f"{prefix}_API_KEY" and os.getenv(variable)) or usual
        self.key_variable = variable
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

    async def current_key(self) -> str:
        if (get_token := self._get_token) is not None:
            # In a thread, since a plain function may go to the network. In a list, since trio takes
            # a coroutine from a thread for a mistake.
            [token] = await anyio.to_thread.run_sync(lambda: [get_token()])
            self.key = _checked(await token if inspect.isawaitable(token) else token)
        return self.key

    def without_secrets(self, text: str) -> str:
        for secret in (self.key, unquote(urlsplit(self.url).password or "")):
            text = text.replace(secret, "[key]") if len(secret) >= _SHORTEST_KEY else text
        return " ".join(text.split())


def checked_url(url: str) -> str:
    if not _is_http_url(url.strip()):
        raise ConfigurationError(
            "The base URL is not an http(s) address such as http://127.0.0.1:8080/v1."
        )
    return url.strip()


def without_v1(url: str) -> str:
    """Anthropic's SDK adds the /v1 that OpenAI's needs to be given."""
    return url.strip().rstrip("/").removesuffix("/v1")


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
