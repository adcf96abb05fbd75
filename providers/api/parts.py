"""What the APIs do alike with a message's parts and a reply's counts."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from zlib import crc32

from agentflow import ChatMessage, CitationContent, FileContent, ModelError, ProviderContent, Usage

PDF = "application/pdf"


def data_url(file: FileContent) -> str:
    return f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}"


def text_in(file: FileContent) -> str | None:
    """None for a PDF, or any other file that is not text."""
    if file.media_type == PDF:
        return None
    with suppress(UnicodeError):
        if "\0" not in (text := file.data.decode("utf-8-sig")):
            return text
    if file.media_type.startswith("text/"):
        raise ModelError(f"The file {file.name!r} is not UTF-8 text. Save it as UTF-8.")
    return None


def read_citations(annotations: Iterable[dict[str, Any]]) -> list[CitationContent]:
    """Each once. Chat Completions nests the fields that Responses has at the top."""
    cited = (each.get("url_citation", each) for each in annotations)
    found = (
        CitationContent(
            c.get("url") or "", c.get("title") or c.get("filename") or "", c.get("content") or ""
        )
        for c in cited
        if c.get("url") or c.get("filename")
    )
    return list(dict.fromkeys(found))


def own_data(message: ChatMessage, origin: str) -> dict[str, Any] | None:
    """What this server attached to the message, if it did."""
    parts = (part for part in message.contents if isinstance(part, ProviderContent))
    return next((part.data for part in parts if part.origin == origin), None)


def as_written(message: ChatMessage, origin: str) -> dict[str, Any] | None:
    """That server's own form of the message, unless something has changed its text since."""
    data, now = own_data(message, origin), text_mark(message.text)
    return data if data is not None and data.get("says", now["says"]) == now["says"] else None


def text_mark(text: str) -> dict[str, int]:
    """For a reply's own data."""
    return {"says": crc32(text.encode(errors="replace"))}


def read_usage(usage: dict[str, Any], input_name: str, output_name: str) -> Usage:
    details = usage.get(f"{input_name}_details") or {}
    cached = details.get("cached_tokens")
    reasoning = (usage.get(f"{output_name}_details") or {}).get("reasoning_tokens")
    read, written = int(usage.get(input_name) or 0), int(usage.get(output_name) or 0)
    # Some servers count thinking only in the total.
    unlisted = max(int(usage.get("total_tokens") or 0) - read - written, 0)
    return Usage(
        read,
        written + unlisted,
        cached_tokens=int(cached or usage.get("prompt_cache_hit_tokens") or 0),
        reasoning_tokens=int(reasoning or unlisted),
        cache_write_tokens=int(details.get("cache_write_tokens") or 0),
    )
