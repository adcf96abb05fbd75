"""Text that can be encoded."""


def well_formed(text: str) -> str:
    """With U+FFFD for each half of a surrogate pair, which no request can hold."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeError:
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text
