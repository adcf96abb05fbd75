"""Images and files, from the forms in which clients attach them."""

import base64
import mimetypes

from agentflow.errors import InvalidInputError
from agentflow.messages.contents import FileContent, ImageContent, Media


def from_url(url: str, media_type: str | None = None, name: str | None = None) -> Media:
    """The server fetches nothing, so only an image may be at an address, for a model to get."""
    if url.startswith("data:"):
        head, _, data = url.removeprefix("data:").partition(",")
        if not head.endswith(";base64"):
            raise InvalidInputError("A file's data: URL must be in base64.")
        return from_base64(data, head.partition(";")[0] or media_type, name)
    if (media_type or "").startswith("image/") and url.startswith(("https://", "http://")):
        return ImageContent(url)
    raise InvalidInputError("Send a file's own bytes, in base64. The server fetches no address.")


def from_base64(text: str, media_type: str | None, name: str | None = None) -> Media:
    try:
        data = base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise InvalidInputError(f"The file {name or ''!r:.80} is not valid base64.") from None
    return from_bytes(data, media_type, name)


def from_bytes(data: bytes, media_type: str | None, name: str | None = None) -> Media:
    media_type = media_type or mimetypes.guess_type(name or "")[0] or "application/octet-stream"
    if media_type.startswith("image/"):
        return ImageContent.from_bytes(data, media_type)
    return FileContent(
        data, media_type, name or f"file{mimetypes.guess_extension(media_type) or ''}"
    )
