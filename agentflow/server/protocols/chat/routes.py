"""The models, and their chat completions."""

import re
from collections.abc import AsyncGenerator
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from starlette.types import Receive, Scope, Send

from agentflow.errors import InvalidInputError
from agentflow.server.protocols.chat.bodies import Completion, WireMessage
from agentflow.server.protocols.chat.completion import CompletionSender
from agentflow.server.protocols.chat.conversation import Conversation
from agentflow.server.protocols.chat.front_ends import housekeeping_reply
from agentflow.server.protocols.chat.reply import ChatStyle, Reply
from agentflow.server.protocols.context import Asker, Key, Service
from agentflow.server.protocols.problems import json_response
from agentflow.server.protocols.streams import EVENT_STREAM, does_client_leave, run_header
from agentflow.server.protocols.wording import error_in
from agentflow.server.service.attempts import Attempt
from agentflow.server.service.failures import ServiceError
from agentflow.server.service.turn import Turn
from agentflow.server.service.updates import End, Output, Said, Update
from agentflow.status import RunStatus
from agentflow.workflow.hosting import speakers_of
from agentflow.workflow.speakers import Speakers

router = APIRouter()

_Retries = Annotated[str, Header(alias="X-Stainless-Retry-Count", include_in_schema=False)]


@router.get("/v1/models")
async def models(service: Service) -> Response:
    """The served workflows, as models."""
    fields = {"object": "model", "created": 0, "owned_by": "agentflow"}
    data = [{"id": name, **fields} for name in service.catalog.workflows]
    return json_response({"object": "list", "data": data})


@router.post("/v1/chat/completions", responses=EVENT_STREAM)
async def complete(
    request: Request,
    body: Completion,
    service: Service,
    caller: Asker,
    key: Key = None,
    retries: _Retries = "0",  # which OpenAI's SDKs send
) -> Response:
    """Take one turn. An open request comes back as a tool call, or in the plain style as words."""
    style: ChatStyle = request.app.state.chat_style
    conversation = Conversation(service, caller, body, style == "plain", key)
    return _Completion(conversation, body, style, is_retry=key is not None or retries != "0")


class _Completion(Response):
    """A response that is one attempt at its turn, from before that is taken until it is sent."""

    def __init__(
        self, conversation: Conversation, body: Completion, style: ChatStyle, is_retry: bool
    ) -> None:
        super().__init__()
        self._conversation, self._body = conversation, body
        self._style, self._is_retry = style, is_retry

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (text := housekeeping_reply(self._body.messages)) is not None:
            return await self._sender_of(text).send({}, scope, send)
        async with self._conversation.attempt() as attempt:
            try:
                turn = await self._conversation.take_turn(attempt, self._is_retry)
            except (ServiceError, InvalidInputError) as error:
                attempt.is_delivered = True
                await self._sender_of(self._in_words(error)).send({}, scope, send)
            else:
                await self._send_turn(turn, attempt, scope, receive, send)

    async def _send_turn(
        self, turn: Turn, attempt: Attempt, scope: Scope, receive: Receive, send: Send
    ) -> None:
        conversation, body = self._conversation, self._body
        speakers = speakers_of(conversation.workflow) if body.stream else Speakers({})
        reply = Reply(speakers, self._style, conversation.replies)
        remember = partial(conversation.remember, turn=turn)
        sender = CompletionSender(body, reply, turn.updates(), remember)
        if await does_client_leave(receive, partial(sender.send, run_header(turn), scope, send)):
            await turn.leave()
        end = reply.end
        # One that failed after a tool ran stays open, for a retry to go on with.
        is_given_up = end and error_in(end) and not (end.error and end.has_acted)
        attempt.is_delivered = sender.is_delivered and bool(sender.is_remembered or is_given_up)

    def _in_words(self, error: ServiceError | InvalidInputError) -> str:
        """A front end leaves an error out of its history, and with it the question to answer."""
        question = self._conversation.question
        is_about_it = isinstance(error, InvalidInputError) or error.code == "awaiting_approval"
        if not (question and is_about_it):
            raise error
        if isinstance(error, ServiceError):
            return f"{error} {question}"
        problem = re.sub(r"^Request \w+:?", "Your answer", str(error))
        return f'{problem} Try again, or say "cancel". {question}'

    def _sender_of(self, text: str) -> CompletionSender:
        async def updates() -> AsyncGenerator[Update, None]:
            yield Output([Said("", "", text, was_streamed=False)])
            yield End(RunStatus.IDLE)

        async def remember(reply: WireMessage) -> None:
            await self._conversation.remember(reply, None)

        return CompletionSender(self._body, Reply(Speakers({}), "plain", []), updates(), remember)
