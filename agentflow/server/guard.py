"""Who may call the server, and how much they may send."""

import hmac
import ipaddress
from collections.abc import Collection
from typing import TypeVar
from urllib.parse import urlsplit

import pydantic
from starlette.requests import Request

from agentflow.errors import InvalidInputError
from agentflow.server.protocols.problems import RefusalError
from agentflow.support.error_text import describe_invalid
from agentflow.support.secrets import note_key

Body = TypeVar("Body", bound=pydantic.BaseModel)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(
        self, token: str | None, allowed_hosts: Collection[str], max_body_bytes: int
    ) -> None:
        self._token = token
        note_key(token or "")
        self._allowed_hosts = {host.lower() for host in allowed_hosts}
        self._max_body_bytes = max_body_bytes

    def check_origin(self, request: Request) -> None:
        """So that a web page can't drive the server, from its own origin or by rebinding a name."""
        host = request.headers.get("host", "").lower()
        try:
            name = urlsplit(f"//{host}").hostname or ""
            origin = urlsplit(request.headers.get("origin", f"//{host}").lower()).netloc
        except ValueError:
            name, origin = "", None
        is_local = is_loopback(name) and (
            request.client is None or is_loopback(request.client.host)
        )
        is_open_to_all = self._token and not self._allowed_hosts
        if not (is_local or is_open_to_all or name in self._allowed_hosts):
            raise RefusalError(
                403,
                "forbidden_host",
                "This server answers only on loopback, or to its allowed hosts.",
            )
        if origin != host:
            raise RefusalError(
                403, "forbidden_origin", "Pages of other origins can't call this server."
            )

    def check_token(self, request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if self._token and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token.encode())
        ):
            raise RefusalError(401, "invalid_api_key", "This server needs its bearer token.")

    async def read(self, request: Request, model: type[Body]) -> Body:
        too_large = RefusalError(
            413, "too_large", f"A body may have {self._max_body_bytes:,} bytes."
        )
        declared = request.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > self._max_body_bytes:
            raise too_large
        body = bytearray()
        async for piece in request.stream():
            body += piece
            if len(body) > self._max_body_bytes:
                raise too_large
        try:
            return model.model_validate_json(body or b"{}")
        except pydantic.ValidationError as error:
            raise InvalidInputError(
                f"The body is not as it should be: {describe_invalid(error)}."
            ) from None
