"""Middleware that checks what goes into a model, and what comes out."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import takewhile
from typing import Any, ClassVar, Literal, TypeAlias

from agentflow.agents.context import AgentContext
from agentflow.agents.middleware import Middleware
from agentflow.agents.transcript import RefusedError, Transcript
from agentflow.agents.view import view_for
from agentflow.errors import ContractError, GuardrailError, WorkflowBuildError
from agentflow.events import GuardrailEvent
from agentflow.execution.scopes import current_call
from agentflow.execution.tracing import current_tracer
from agentflow.messages.message import PROMPT, ChatMessage
from agentflow.messages.refusals import UNCHECKED, refusal_mark, without_refused
from agentflow.models.model import ChatReply, ChatRequest
from agentflow.support.ids import new_id
from agentflow.support.secrets import without_secrets
from agentflow.support.signatures import Signature
from agentflow.support.tasks import awaited

Verdict: TypeAlias = str | Awaitable[str | None] | None
Check: TypeAlias = Callable[[str], Verdict] | Callable[[str, AgentContext], Verdict]
CallModel: TypeAlias = Callable[[ChatRequest], Awaitable[ChatReply]]


class Guardrail(Middleware):
    """The part that both guardrails share: a check, and what to do when it gives a reason."""

    _stage: ClassVar[Literal["input", "output"]]

    def __init__(self, check: Check, *, reply: str | None = None) -> None:
        signature = Signature(check)
        if not (callable(check) and (signature.takes(1) or signature.takes(2))):
            raise WorkflowBuildError("check must be a function of (text) or of (text, ctx).")
        if not (reply is None or (isinstance(reply, str) and reply.strip())):
            raise WorkflowBuildError(f"reply is some text, or None, unlike {reply!r:.80}.")
        second = signature.parameters[1].name if signature.takes(2) else ""
        self._takes_context = not signature.takes(1) or second in ("ctx", "context")
        self._check: Callable[..., Any] = check
        self._reply = reply

    async def _reason_against(self, text: str, ctx: AgentContext) -> str | None:
        with (tracer := current_tracer()).span("guardrail", self._stage):
            reason = await awaited(self._check(text, *[ctx] * self._takes_context))
            tracer.note({"agentflow.guardrail.refused": reason is not None})
            if isinstance(reason, str):
                tracer.note_content("agentflow.guardrail.reason", reason)
        if reason is None:
            return None
        if not isinstance(reason, str):
            raise ContractError(
                f"A guardrail's check returns None or a reason, not {reason!r:.80}."
            )
        reason = without_secrets(reason)
        if (call := current_call.get()) is not None:
            call.node.run.emit(GuardrailEvent(call.node.id, ctx.agent_name, self._stage, reason))
        return reason

    def _refusal(self, reason: str, hidden: list[ChatMessage]) -> Exception:
        if self._reply is None:
            return GuardrailError(reason)
        return RefusedError(self._reply, refusal_mark(self._stage, hidden))


class InputGuardrail(Guardrail):
    """A check of each user's message, before the agent's model gets it.

    `check(text)` or `check(text, ctx)` gives None, or a reason to refuse. Then the agent says
    `reply`, or with none raises `GuardrailError`. No model is sent that message, then or later.
    """

    _stage = "input"

    async def wrap_model_call(
        self, request: ChatRequest, call_next: CallModel, ctx: AgentContext
    ) -> ChatReply:
        unheard, latest = _unchecked(ctx._transcript, request)
        reasons = {message: await self._reason_against(message.text, ctx) for message in unheard}
        if not (refused := [message for message in unheard if reasons[message] is not None]):
            return await call_next(request)
        sent = {message.id for message in request.messages}
        if any(message in latest or message.id not in sent for message in refused):
            raise self._refusal(str(reasons[refused[-1]]), refused)
        # Older ones, from before this agent joined in, must not fail every turn from now on.
        rest = [message for message in request.messages if message not in refused]
        reply = await call_next(replace(request, messages=view_for(ctx.agent_name, rest, False)))
        return replace(reply, contents=[*reply.contents, refusal_mark(None, refused)])


class OutputGuardrail(Guardrail):
    """A check of each reply's text. No token goes out until it has passed.

    `check` and `reply` are as for `InputGuardrail`. Up to `retries` times, a reason first goes
    back to the model.
    """

    _stage = "output"

    def __init__(self, check: Check, *, reply: str | None = None, retries: int = 0) -> None:
        if not isinstance(retries, int) or retries < 0:
            raise WorkflowBuildError(f"retries must be an int >= 0, not {retries!r}.")
        super().__init__(check, reply=reply)
        self._retries = retries

    async def wrap_model_call(
        self, request: ChatRequest, call_next: CallModel, ctx: AgentContext
    ) -> ChatReply:
        if ctx._transcript is not None:
            if ctx._transcript.is_aside:
                return await call_next(request)
            ctx._transcript.sink.hold()
        retries_left = self._retries
        while True:
            reply = await call_next(request)
            text = ChatMessage("assistant", reply.contents).text
            if not text or (reason := await self._reason_against(text, ctx)) is None:
                return reply
            if not retries_left:
                raise self._refusal(reason, [])
            retries_left -= 1
            again = f"That reply was refused: {reason}\nAnswer again."
            exchange = (
                ChatMessage("assistant", text),
                ChatMessage("user", again, id=new_id() + PROMPT),
            )
            request = replace(request, messages=[*request.messages, *exchange])


def _unchecked(
    transcript: Transcript | None, request: ChatRequest
) -> tuple[list[ChatMessage], list[ChatMessage]]:
    """The users' messages since the agent last spoke, and the last unbroken run of them."""
    if transcript is not None and transcript.has_reply:
        return [], []
    name = transcript.name if transcript else None
    backwards = reversed(without_refused(transcript.earlier if transcript else request.messages))
    since = takewhile(
        lambda m: (m.role, m.author_name) != ("assistant", name) or UNCHECKED in m.contents,
        backwards,
    )
    said = [m for m in since if not m.id.endswith(PROMPT)]
    users = [m for m in said if m.role == "user"]
    latest = takewhile(lambda m: m.role == "user", said[said.index(users[0]) :] if users else ())
    return users[::-1], list(latest)
