"""The logs by which a chat client's words lead to a run, and dropping them with that run."""

import json
from collections.abc import Collection

from agentflow.stores.log import Backend, Log

_BOOKMARK = "\tbookmark"  # no run's own id holds a tab


def bookmark_log(store: Backend, digest: str) -> Log:
    """Each entry starts with a run's id, or is null."""
    return Log(store, digest + _BOOKMARK)


async def note_bookmark(store: Backend, run_id: str, digest: str) -> None:
    """Before the bookmark is written, so that none is ever out of a deletion's reach."""
    await _bookmarks_of(store, run_id).add(json.dumps(digest))


async def unnoted_bookmarks(store: Backend, log_ids: Collection[str]) -> dict[str, list[str]]:
    """Their digests by run. Format 1 noted none, so this reads them all."""
    by_run: dict[str, list[str]] = {}
    for digest in (id.removesuffix(_BOOKMARK) for id in log_ids if id.endswith(_BOOKMARK)):
        for _, text in await bookmark_log(store, digest).read():
            if mark := json.loads(text):
                by_run.setdefault(mark[0], []).append(digest)
    return by_run


async def drop_bookmarks(store: Backend, run_id: str, unnoted: Collection[str]) -> None:
    """One that others have written since stays theirs."""
    noted = [json.loads(text) for _, text in await _bookmarks_of(store, run_id).read()]
    for digest in {*noted, *unnoted}:
        if last := await (log := bookmark_log(store, digest)).last():
            is_ours = (json.loads(last[1]) or [None])[0] == run_id
            await log.drop(None if is_ours else last[0])
    if noted:
        await _bookmarks_of(store, run_id).drop()


def _bookmarks_of(store: Backend, run_id: str) -> Log:
    return Log(store, f"{run_id}\tbookmarks")
