"""What both APIs do alike with a message's parts and a reply's counts."""

import base64
from typing import Any

from agentflow import ChatMessage, FileContent, ProviderContent, Usage


def data_url(file: FileContent) -> str:
    return f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}"


def own_data(message: ChatMessage, origin: str) -> dict[str, Any] | None:
    """What this server attached to the message, if it did."""
    parts = (part for part in message.contents if isinstance(part, ProviderContent))
    return next((part.data for part in parts if part.origin == origin), None)


def read_usage(usage: dict[str, Any], input_name: str, output_name: str) -> Usage:
    cached = (usage.get(f"{input_name}_details") or {}).get("cached_tokens")
    reasoning = (usage.get(f"{output_name}_details") or {}).get("reasoning_tokens")
    read, written = int(usage.get(input_name) or 0), int(usage.get(output_name) or 0)
    # Some servers count thinking only in the total.
    unlisted = max(int(usage.get("total_tokens") or 0) - read - written, 0)
    return Usage(
        read,
        written + unlisted,
        cached_tokens=int(cached or usage.get("prompt_cache_hit_tokens") or 0),
        reasoning_tokens=int(reasoning or unlisted),
    )
