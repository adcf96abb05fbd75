"""Counting tokens with tiktoken, whose first use downloads an encoding with no time limit."""

import logging
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any

import anyio

_PATIENCE = 5.0  # seconds, once in a process
_PIECE = 10_000  # characters. A longer run of one kind is slow to count, and at last panics.
_DEFAULT = "o200k_base"  # for another maker's model, it is near enough


class _Loading:
    """One attempt, in a thread that nothing waits for at exit. If it ends late, it still counts."""

    def __init__(self, name: str) -> None:
        self.encoding: Any = None
        self.has_warned = False
        self.deadline = monotonic() + _PATIENCE
        self.thread = threading.Thread(target=self._load, args=(name,), daemon=True)
        self.thread.start()

    def count(self, text: str) -> int:
        pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
        return sum(map(len, map(self.encoding.encode_ordinary, pieces)))

    def _load(self, name: str) -> None:
        import tiktoken

        try:
            self.encoding = tiktoken.get_encoding(name)
        except Exception as error:  # whatever the network or the cache did, we can estimate
            logging.getLogger("agentflow").debug("tiktoken: %s", error)


_loadings: dict[str, _Loading] = {}


async def tokenizer_for(model: str) -> Callable[[str], int] | None:
    import tiktoken

    try:
        name = tiktoken.encoding_name_for_model(model)
    except KeyError:
        name = _DEFAULT
    if name not in _loadings:
        _loadings[name] = _Loading(name)
    loading = _loadings[name]
    while loading.thread.is_alive() and monotonic() < loading.deadline:  # noqa: ASYNC110
        await anyio.sleep(0.02)
    if loading.encoding is not None:
        return loading.count  # equal each time, so that messages keep their counts
    if not loading.has_warned:
        loading.has_warned = True
        logging.getLogger("agentflow").warning(
            "The encoding %s could not be loaded, so token counts are estimates. To count offline, "
            "point TIKTOKEN_CACHE_DIR at a copy of it.",
            name,
        )
    return None
