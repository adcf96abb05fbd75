"""Sending one A2A message, and following its task until that ends or needs input."""

import json
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
from a2a import types
from a2a.client import A2ACardResolver, A2AClientError, Client, ClientConfig, ClientFactory
from a2a.utils.errors import A2AError, InternalError, InvalidParamsError, UnsupportedOperationError
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from agentflow import AuthenticationError, ChatMessage, ModelError, ModelUnavailableError
from providers.a2a_agents import parts
from providers.a2a_agents.reply import Reply

Write = Callable[[str], Awaitable[None]]
State = types.TaskState

_TIMEOUT = httpx2.Timeout(600, connect=10)
_ATTEMPTS, _POLL_TIME = 6, 0.5
_UNDER_WAY = (State.TASK_STATE_UNSPECIFIED, State.TASK_STATE_SUBMITTED, State.TASK_STATE_WORKING)
_ASKING = (State.TASK_STATE_INPUT_REQUIRED, State.TASK_STATE_AUTH_REQUIRED)


class Remote:
    """One agent's address."""

    def __init__(self, url: str, headers: dict[str, str], name: str) -> None:
        self._url, self._headers, self._name = url, headers, name

    async def send(
        self, id: str, said: list[ChatMessage] | dict[str, Any], reply: Reply, write: Write
    ) -> Reply:
        """It is sent again, under the same `id`, only if no task is known to have taken it."""
        message = types.Message(message_id=id, role=types.Role.ROLE_USER, parts=parts.of(said))
        message.context_id, message.task_id = reply.context_id, reply.task_id
        task = _Task(reply, write)
        async for attempt in AsyncRetrying(
            retry=retry_if_exception_type(ModelUnavailableError),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=wait_exponential(0.5),
            sleep=anyio.sleep,
            reraise=True,
        ):
            with attempt:
                await self._try(message, task)
        return task.outcome(self._name)

    async def _try(self, message: types.Message, task: "_Task") -> None:
        try:
            async with httpx2.AsyncClient(headers=self._headers, timeout=_TIMEOUT) as http:
                client = await self._connect(http)
                if not task.has_begun:
                    await self._deliver(client, message, task)
                while task.status.state in _UNDER_WAY:
                    await anyio.sleep(_POLL_TIME)
                    latest = await client.get_task(types.GetTaskRequest(id=task.reply.task_id))
                    await task.take(types.StreamResponse(task=latest))
        except (A2AError, ValueError) as error:
            raise self._as_ours(error) from None

    async def _deliver(self, client: Client, message: types.Message, task: "_Task") -> None:
        try:
            async for news in client.send_message(types.SendMessageRequest(message=message)):
                await task.take(news)
        except (InvalidParamsError, UnsupportedOperationError) as error:
            if not message.task_id:
                raise
            # Our answer is wrong, or another was first. The task's own state says how to go on.
            task.has_begun, task.objection = True, f"{error}\n\n"
        if not task.has_begun:
            raise ModelUnavailableError(f"The agent {self._name!r} replied nothing.")

    async def _connect(self, http: httpx2.AsyncClient) -> Client:
        card = await A2ACardResolver(http, self._url).get_agent_card()
        hosts = {urlsplit(each.url).hostname for each in card.supported_interfaces}
        if self._headers and hosts - {urlsplit(self._url).hostname}:
            raise ModelError(
                f"The card of {self._name!r} names another host, which would get your headers. "
                "If you trust it, give that host's address."
            )
        config = ClientConfig(
            httpx_client=http, supported_protocol_bindings=["JSONRPC", "HTTP+JSON"]
        )
        return ClientFactory(config).create(card)

    def _as_ours(self, error: Exception) -> ModelError:
        cause = error.__cause__
        status = cause.response.status_code if isinstance(cause, httpx2.HTTPStatusError) else 0
        if status in (401, 403):
            return AuthenticationError(f"The agent {self._name!r} refused us. Check its headers.")
        problem = f"HTTP {status}" if status else str(error)
        is_broken = isinstance(error, A2AClientError | InternalError) and not status
        kind = ModelUnavailableError if is_broken or status == 429 or status >= 500 else ModelError
        return kind(f"The agent {self._name!r} gave no reply: {problem:.500}")


class _Task:
    """Our copy of a remote task, which streams its artifacts' text as that grows."""

    def __init__(self, reply: Reply, write: Write) -> None:
        self.reply, self.status, self.has_begun = reply, types.TaskStatus(), False
        self.objection = ""  # to the answer that we sent
        self._write, self._writing = write, ""

    async def take(self, news: types.StreamResponse) -> None:
        self.has_begun, reply = True, self.reply
        if news.HasField("message"):
            self.status.state, reply.context_id = (
                State.TASK_STATE_COMPLETED,
                news.message.context_id,
            )
            await self._add(types.Artifact(artifact_id="message", parts=news.message.parts), False)
        elif news.HasField("task"):
            self.status = news.task.status
            reply.context_id, reply.task_id = news.task.context_id, news.task.id
            for artifact in news.task.artifacts:
                await self._add(artifact, is_more=False)
        elif news.HasField("status_update"):
            self.status = (update := news.status_update).status
            reply.context_id, reply.task_id = update.context_id, update.task_id
        else:
            await self._add(news.artifact_update.artifact, news.artifact_update.append)

    def outcome(self, name: str) -> Reply:
        reply, state, said = self.reply, self.status.state, self.status.message.parts
        reply.question = reply.request = None
        if state in _ASKING:
            reply.question = self.objection + parts.question_in(said)
            reply.request = parts.request_in(said)
        elif state != State.TASK_STATE_COMPLETED:
            how = State.Name(state).removeprefix("TASK_STATE_").lower()
            raise ModelError(
                f"The task of {name!r} ended as {how}: {json.dumps(parts.text_in(said)):.500}"
            )
        elif not (any(reply.texts.values()) or reply.media):
            reply.texts = {"status": parts.text_in(said)}
        return reply

    async def _add(self, artifact: types.Artifact, is_more: bool) -> None:
        id, texts, media = artifact.artifact_id, self.reply.texts, self.reply.media
        before = texts.get(id, "")
        texts[id] = before * is_more + parts.text_in(artifact.parts)
        if files := media.get(id, []) * is_more + parts.media_in(artifact.parts):
            media[id] = files
        if texts[id].startswith(before) and (new := texts[id][len(before) :]):
            await self._write("\n\n" * (self._writing not in ("", id)) + new)
            self._writing = id
