"""Running once on a real model, and from then on without it."""

import json
import textwrap
from os import PathLike
from pathlib import Path

from agentflow.clients.client import ChatClient
from agentflow.errors import ConfigurationError, describe_error
from agentflow.models.model import ChatReply, ChatRequest, Write
from agentflow.models.retries import complete_with_retries
from agentflow.stores.entries import dump_json
from agentflow.support.arguments import checked
from agentflow.testing.recordings import Json, Recordings, describe_call

_FORMAT = 1
_OPENING, _CLOSING = f'{{\n  "format": {_FORMAT},\n  "calls": ['.encode(), b"\n  ]\n}\n"


class _File:
    """A recording's file, whole after every call. An earlier process's lasts until the first."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._end = 0
        if path.exists() and path.stat().st_size:
            _read_calls(path)  # never write over anything else

    def add(self, call: Json) -> None:
        entry = b"\n" + textwrap.indent(dump_json(call, indent=2), "    ").encode()
        if not self._path.exists():
            self._end = 0
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("r+b" if self._end else "wb") as file:
            file.seek(self._end)
            self._end += file.write((b"," if self._end else _OPENING) + entry)
            file.write(_CLOSING)


_open_files: dict[Path, _File] = {}


class RecordingClient(ChatClient):
    """A client that calls `client`, and writes each call to `path`. Several may share one file."""

    retry = None

    @checked(ConfigurationError)
    def __init__(self, client: ChatClient, path: str | PathLike[str]) -> None:
        self._client, self._wrapped = client, (client,)
        self._file = _open_files.setdefault(Path(path).resolve(), _File(Path(path).resolve()))
        self.model, self.provider = client.model, client.provider

    async def complete(self, request: ChatRequest, write: Write) -> ChatReply:
        reply = await complete_with_retries(self._client, request, write)
        self._file.add(describe_call(request, reply))
        return reply

    async def aclose(self) -> None:
        await self._client.aclose()


class ReplayClient(ChatClient):
    """A client that answers from a recording. A request that isn't in it fails with a diff."""

    @checked(ConfigurationError)
    def __init__(self, path: str | PathLike[str]) -> None:
        calls = _read_calls(Path(path))
        try:
            self._recordings = Recordings(calls, repr(str(path)))
        except (LookupError, TypeError, AttributeError) as error:
            raise _unreadable(Path(path), error) from None

    async def complete(self, request: ChatRequest, write: Write) -> ChatReply:
        return await self._recordings.replay(request, write)


def _read_calls(path: Path) -> list[Json]:
    try:
        recording = json.loads(path.read_bytes())
        if recording["format"] > _FORMAT:
            raise ConfigurationError(f"{str(path)!r} was recorded by a newer agentflow. Upgrade.")
        return list(recording["calls"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: Exception) -> ConfigurationError:
    return ConfigurationError(
        f"{str(path)!r} is no recording of model calls ({describe_error(error)})."
    )
