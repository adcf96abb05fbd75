"""OpenTelemetry spans, by the GenAI conventions. They are on once a tracer provider is set."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from agentflow.errors import describe_error
from agentflow.messages.texts import as_json
from agentflow.support.secrets import without_keys, without_secrets

_CONTENT_SETTING = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_NO_SPAN = nullcontext()
# Those of the conventions. Any other kind of span is our own.
_OPERATIONS = ("invoke_workflow", "invoke_agent", "chat", "execute_tool", "embeddings")


class Tracer:
    """The tracer that does nothing and loads nothing, and the base of the real one."""

    captures_content = False

    def span(
        self, kind: str, subject: object, attributes: dict[str, Any] | None = None
    ) -> AbstractContextManager[None]:
        return _NO_SPAN

    def note(self, attributes: dict[str, Any]) -> None:
        """Add to the current span."""

    def note_content(self, name: str, value: object) -> None:
        if self.captures_content:
            self.note({name: without_keys(value if isinstance(value, str) else as_json(value))})

    def carrier(self) -> dict[str, str]:
        return {}

    def continuing(self, carrier: Mapping[str, str]) -> AbstractContextManager[None]:
        """Inside, spans hang under the one that made `carrier`, in another task or process."""
        return _NO_SPAN


class _OpenTelemetry(Tracer):
    def __init__(self, trace: Any) -> None:
        self._trace = trace
        self._tracer = trace.get_tracer("agentflow")
        setting = os.getenv(_CONTENT_SETTING, "").lower()
        self.captures_content = setting in ("true", "span_only", "span_and_event")

    @contextmanager
    def span(
        self, kind: str, subject: object, attributes: dict[str, Any] | None = None
    ) -> Iterator[None]:
        trace = self._trace
        label = (
            {"gen_ai.operation.name": kind}
            if kind in _OPERATIONS
            else {f"agentflow.{kind}": subject}
        )
        attributes = label | (attributes or {})
        with self._tracer.start_as_current_span(
            kind if subject is None else f"{kind} {subject}",
            kind=trace.SpanKind.CLIENT
            if kind in ("chat", "embeddings")
            else trace.SpanKind.INTERNAL,
            attributes={name: value for name, value in attributes.items() if value is not None},
            record_exception=False,  # an error's text may quote a message
            set_status_on_exception=False,
        ) as span:
            try:
                yield
            except Exception as error:
                text = without_secrets(describe_error(error)) if self.captures_content else None
                span.set_status(trace.StatusCode.ERROR, text)
                span.set_attribute("error.type", type(error).__name__)
                raise

    def note(self, attributes: dict[str, Any]) -> None:
        known = {name: value for name, value in attributes.items() if value is not None}
        self._trace.get_current_span().set_attributes(known)

    def carrier(self) -> dict[str, str]:
        from opentelemetry.propagate import inject

        inject(headers := dict[str, str]())
        return headers

    @contextmanager
    def continuing(self, carrier: Mapping[str, str]) -> Iterator[None]:
        from opentelemetry import context, propagate

        token = context.attach(propagate.extract(carrier, context.get_current()))
        try:
            yield
        finally:
            context.detach(token)


OFF = Tracer()


def current_tracer() -> Tracer:
    trace = sys.modules.get("opentelemetry.trace")  # whoever set a provider has imported it
    if trace is None:
        return OFF
    is_unset = isinstance(
        trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider
    )
    return OFF if is_unset else _OpenTelemetry(trace)
