"""What a tool returned, as the text and media that a model can read."""

import base64
import io
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import Any

from agentflow.errors import AgentflowError
from agentflow.messages.contents import FileContent, ImageContent, Media, TextContent
from agentflow.messages.texts import has_own_str
from agentflow.support.lazy import pydantic_core
from agentflow.support.unicode import well_formed

_SIGNATURES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"%PDF-": "application/pdf",
}
# The methods by which tables and arrays give all of their data. Their `str` leaves rows out.
_EXPORTS = ("to_csv", "write_csv", "to_pylist", "tolist")


def readable(result: object) -> tuple[str, tuple[Media, ...]]:
    media: list[Media] = []

    def plain(value: Any) -> Any:
        """Each medium is set aside, and leaves its number in its place."""
        if isinstance(value := _decoded(value), Media):
            media.append(value)
            return f"[Attachment {len(media)}]"
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            return plain(value._asdict())
        if type(value) in (list, tuple):
            return list(map(plain, value))
        if type(value) is dict:
            return {key: plain(item) for key, item in value.items()}
        if not isinstance(value, type) and (names := _shown_fields(value)):
            count, parts = len(media), {name: plain(getattr(value, name)) for name in names}
            with suppress(ValueError):
                if len(media) == count:  # it may have its own way to be JSON
                    return pydantic_core.from_json(_as_text(value))
            return parts
        return value

    items = result if isinstance(result, list | tuple) else ()
    has_contents = any(isinstance(item, TextContent | Media) for item in items)
    try:
        text = "\n".join(_as_text(plain(part)) for part in (items if has_contents else [result]))
    except RecursionError:  # it holds itself
        return repr(result), ()
    return text, tuple(media)


def _shown_fields(record: Any) -> list[str]:
    if declared := getattr(type(record), "__pydantic_fields__", None):
        return [name for name, field in declared.items() if not field.exclude]
    return [field.name for field in fields(record)] if is_dataclass(record) else []


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return pydantic_core.to_json(value, bytes_mode="base64", fallback=_data_of).decode()


def _decoded(value: Any) -> Any:
    if isinstance(value, TextContent | str):
        return well_formed(value if isinstance(value, str) else value.text)
    if isinstance(value, datetime) and value != value:  # pandas' NaT
        return None
    if isinstance(value, io.BytesIO | io.StringIO):
        return _decoded(value.getvalue())
    if hasattr(type(value), "_repr_png_") and isinstance(png := value._repr_png_(), bytes):
        value = png
    if not isinstance(value, bytes | bytearray | memoryview):
        return _exported(value)
    data = bytes(value)
    kind = next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), "")
    if kind.startswith("image/"):
        return ImageContent.from_bytes(data, kind)
    if kind:
        return FileContent(data, kind, "result.pdf")
    try:
        return data.decode()
    except UnicodeError:
        return f"{len(data):,} bytes, in base64: {base64.b64encode(data).decode()}"


def _exported(value: Any) -> Any:
    method = next((name for name in _EXPORTS if hasattr(type(value), name)), None)
    if method == "to_csv" and type(index := getattr(value, "index", None)).__name__ == "RangeIndex":
        return value.to_csv(
            index=getattr(index, "name", None) is not None
        )  # rows' numbers are no data
    return value if method is None else getattr(value, method)()


def _data_of(value: Any) -> object:
    """For what pydantic can't write."""
    cls = type(value)
    if (exported := _exported(value)) is not value:
        return exported
    if hasattr(cls, "keys") and hasattr(cls, "__getitem__"):  # such as a database's row
        return dict(value)
    if has_own_str(value) or isinstance(value, BaseException):
        return str(value)
    if hasattr(cls, "__iter__"):
        return list(value)
    author = next(base for base in cls.__mro__ if "__repr__" in vars(base))
    if author.__module__ != "builtins":  # who may have left something out on purpose
        return repr(value)
    names = [*getattr(value, "__dict__", ()), *getattr(cls, "__slots__", ())]
    if public := [name for name in names if not name.startswith("_") and hasattr(value, name)]:
        return {name: getattr(value, name) for name in public}
    raise AgentflowError(f"a {cls.__name__} has no text or data to show")
