"""Model clients, embedders, MCP tools and remote agents for agentflow."""

from providers.a2a_agents.agent import A2AAgent
from providers.anthropic_api.client import AnthropicClient
from providers.api.profiles import ServerProfile
from providers.bridge.client import PydanticAIClient
from providers.local.client import LocalChatClient
from providers.local.embedder import LocalEmbedder
from providers.mcp_servers import mcp_tools
from providers.openai_api.clients import OpenAIChatClient, OpenAIResponsesClient
from providers.openai_api.embedder import OpenAIEmbedder

__all__ = [
    "A2AAgent",
    "AnthropicClient",
    "LocalChatClient",
    "LocalEmbedder",
    "OpenAIChatClient",
    "OpenAIEmbedder",
    "OpenAIResponsesClient",
    "PydanticAIClient",
    "ServerProfile",
    "mcp_tools",
]
