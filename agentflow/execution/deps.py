"""What an application hands a run besides its input: dependencies and metadata."""

import inspect
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeAlias

from typing_extensions import TypeVar

from agentflow.errors import ContractError, InvalidInputError

Deps = TypeVar("Deps", covariant=True, default=Any)
MakeDeps: TypeAlias = Callable[[dict[str, str]], Any]

_MOST_METADATA = 16_000  # characters


def given_deps(deps: object) -> Any:
    if deps is None:
        raise ContractError(
            "ctx.deps was read, but the run was given none. Pass deps= to run, stream or resume, "
            "as they are never stored. A Server and engine.worker take a function as deps=, "
            "and so does the command line as --deps."
        )
    return deps


class DepsField:
    """A context's `deps` field, which can't be read unless it was given."""

    def __get__(self, context: object, owner: type | None = None) -> Any:
        return self if context is None else given_deps(vars(context).get("deps"))

    def __set__(self, context: object, deps: object) -> None:
        vars(context)["deps"] = None if deps is self else deps


@asynccontextmanager
async def opened_deps(make: MakeDeps | None, metadata: Mapping[str, str]) -> AsyncIterator[object]:
    """`make` is plain, async, or an async context manager's function."""
    made = make and make(dict(metadata))
    if isinstance(made, AbstractAsyncContextManager):
        async with made as deps:
            yield deps
    else:
        yield await made if inspect.isawaitable(made) else made


def checked_metadata(metadata: Mapping[str, str] | None) -> dict[str, str]:
    if metadata is None:
        return {}
    if not isinstance(metadata, Mapping):
        raise InvalidInputError(f"metadata maps text to text, unlike {metadata!r:.80}.")
    for key, value in metadata.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise InvalidInputError(f"metadata maps text to text, unlike {key!r}: {value!r:.80}.")
    if sum(map(len, [*metadata, *metadata.values()])) > _MOST_METADATA:
        raise InvalidInputError(f"metadata may have {_MOST_METADATA:,} characters in all.")
    return dict(metadata)
