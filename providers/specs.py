"""The entry points behind model specs: each takes what follows the colon, and a base URL."""

import os
import re

from agentflow import ChatClient, ConfigurationError
from providers.anthropic_api.client import AnthropicClient
from providers.bridge.client import PydanticAIClient
from providers.local.client import LocalChatClient
from providers.openai_api.clients import OpenAIChatClient, OpenAIResponsesClient

_NOT_OPENAIS = re.compile(r"(?i)claude-|gemini-|(anthropic|google|bedrock|pydantic.ai):")


def openai(name: str | None, base_url: str | None) -> ChatClient:
    if _NOT_OPENAIS.match(name or "") and not (base_url or os.getenv("OPENAI_BASE_URL")):
        raise ConfigurationError(
            f"{name} is no model of OpenAI's. Write anthropic:NAME for Claude, or "
            "pydantic-ai:PROVIDER:NAME for another's."
        )
    return OpenAIChatClient(name, base_url=base_url, profile=os.getenv("AGENTFLOW_PROFILE"))


def responses(name: str | None, base_url: str | None) -> ChatClient:
    return OpenAIResponsesClient(name, base_url=base_url, profile=os.getenv("AGENTFLOW_PROFILE"))


def azure(name: str | None, base_url: str | None) -> ChatClient:
    if not (url := base_url or os.getenv("AZURE_OPENAI_ENDPOINT")):
        raise ConfigurationError(
            "Azure needs its address: set AZURE_OPENAI_ENDPOINT or --base-url."
        )
    return OpenAIChatClient(name, base_url=url, profile="azure")


def anthropic(name: str | None, base_url: str | None) -> ChatClient:
    return AnthropicClient(name or "", base_url=base_url)


def pydantic_ai(name: str | None, base_url: str | None) -> ChatClient:
    return PydanticAIClient(name or "", base_url=base_url)


def local(name: str | None, base_url: str | None) -> ChatClient:
    client = LocalChatClient(name) if name else LocalChatClient()
    client.load()  # a wrong name fails, and the progress bar shows, before a run begins
    return client
