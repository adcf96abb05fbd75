"""How servers differ, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from agentflow import ConfigurationError


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerProfile:
    """The needs of one kind of server. The defaults are those that nearly any server accepts.

    `price_list` is a provider's id in genai-prices. `typed_output` is how a schema is sent; beside
    tools it goes in the prompt, unless `schema_beside_tools`. The `foreign_` fields are added to an
    assistant's message, or a call, that this server didn't write. The next three are for the
    Responses API. Without `names_tool_choice`, a forced tool is offered alone and required.
    Without `shows_schema`, the server only constrains a reply, so the prompt has the schema too.
    A call's id that doesn't match `call_id_pattern` is replaced.
    """

    name: str = "generic"
    key_variable: str = "OPENAI_API_KEY"
    price_list: str | None = None
    max_tokens_field: str = "max_tokens"
    typed_output: Literal["json_schema", "json_object", "prompt"] = "json_schema"
    schema_beside_tools: bool = False  # or else a schema stops the model from calling tools
    needs_alternating_roles: bool = True
    foreign_message_fields: Mapping[str, Any] = field(default_factory=dict)
    foreign_call_fields: Mapping[str, Any] = field(default_factory=dict)
    schema_as_response_format: bool = False
    encrypts_reasoning: bool = False
    reports_cut_off: bool = False
    names_tool_choice: bool = False
    unsupported_settings: tuple[str, ...] = ()
    shows_schema: bool = False
    call_id_pattern: str = ".+"


_AS_OPENAI: dict[str, Any] = {
    "max_tokens_field": "max_completion_tokens",  # reasoning models refuse the older name
    "schema_beside_tools": True,
    "needs_alternating_roles": False,
    "encrypts_reasoning": True,
    "reports_cut_off": True,
    "names_tool_choice": True,
    "shows_schema": True,
    "call_id_pattern": ".{1,40}",
}
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}

PROFILES = {
    profile.name: profile
    for profile in (
        ServerProfile(),
        ServerProfile(name="openai", price_list="openai", **_AS_OPENAI),
        ServerProfile(
            name="azure", key_variable="AZURE_OPENAI_API_KEY", price_list="azure", **_AS_OPENAI
        ),
        ServerProfile(
            name="deepseek",
            key_variable="DEEPSEEK_API_KEY",
            price_list="deepseek",
            typed_output="json_object",
            foreign_message_fields={"reasoning_content": ""},
        ),
        ServerProfile(
            name="gemini",
            key_variable="GEMINI_API_KEY",
            price_list="google",
            foreign_call_fields={"extra_content": _UNSIGNED},
            shows_schema=True,
        ),
        ServerProfile(
            name="anthropic",
            key_variable="ANTHROPIC_API_KEY",
            price_list="anthropic",
            typed_output="prompt",  # for its OpenAI-compatible API, which ignores a schema
            needs_alternating_roles=False,
            call_id_pattern="[A-Za-z0-9_-]+",
        ),
        ServerProfile(
            name="openrouter", key_variable="OPENROUTER_API_KEY", price_list="openrouter"
        ),
        ServerProfile(name="groq", key_variable="GROQ_API_KEY", price_list="groq"),
        ServerProfile(
            name="mistral",
            key_variable="MISTRAL_API_KEY",
            price_list="mistral",
            unsupported_settings=("seed",),  # which it calls random_seed
            call_id_pattern="[A-Za-z0-9]{9}",
        ),
        ServerProfile(name="xai", key_variable="XAI_API_KEY", price_list="x-ai"),
        ServerProfile(name="vllm"),
        ServerProfile(name="ollama", unsupported_settings=("parallel_tool_calls",)),
        ServerProfile(name="llama.cpp", schema_as_response_format=True),
    )
}
_BY_DOMAIN = {
    "api.openai.com": "openai",
    "openai.azure.com": "azure",
    "services.ai.azure.com": "azure",
    "cognitiveservices.azure.com": "azure",
    "api.deepseek.com": "deepseek",
    "generativelanguage.googleapis.com": "gemini",
    "api.anthropic.com": "anthropic",
    "openrouter.ai": "openrouter",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral",
    "api.x.ai": "xai",
    "ollama.com": "ollama",
}
# Where OpenTelemetry's conventions have another name for a provider than ours or pydantic-ai's.
NAMES_IN_TRACES = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_BY_LOCAL_PORT = {8000: "vllm", 8080: "llama.cpp", 11434: "ollama"}


def profile_for(url: str, chosen: ServerProfile | str | None) -> ServerProfile:
    if isinstance(chosen, ServerProfile):
        return chosen
    if chosen:
        if chosen not in PROFILES:
            raise ConfigurationError(
                f"There is no profile {chosen!r}. Choose from {', '.join(PROFILES)}."
            )
        return PROFILES[chosen]
    parts = urlsplit(url)
    if parts.hostname in ("localhost", "127.0.0.1", "::1"):
        return PROFILES[_BY_LOCAL_PORT.get(parts.port or 0, "generic")]
    return PROFILES[vendor_at(url) or "generic"]


def vendor_at(url: str) -> str | None:
    """The name of the profile whose domain that is."""
    host = f".{urlsplit(url).hostname}"
    return next((name for domain, name in _BY_DOMAIN.items() if host.endswith(f".{domain}")), None)
