"""Who is asking, and what they may see and do."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

from agentflow.errors import ConfigurationError, InvalidInputError
from agentflow.execution.deps import checked_metadata
from agentflow.support.digests import digest

OWNER = "owner"


@dataclass(frozen=True, slots=True)
class Caller:
    """Someone whom a server's `authenticate` has recognised. Their runs have `id` as `owner`.

    `can_approve` lets them answer tool approvals, and `sees_all` reach the runs of others.
    `metadata` is added to that of each run that they start.
    """

    id: str
    _: KW_ONLY
    can_approve: bool = False
    sees_all: bool = False
    metadata: Mapping[str, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.id, str) and self.id):
            raise ConfigurationError(f"A caller's id is some text, unlike {self.id!r:.80}.")
        if not all(isinstance(right, bool) for right in (self.can_approve, self.sees_all)):
            raise ConfigurationError("A caller's can_approve and sees_all are True or False.")
        try:
            checked_metadata(self.metadata)
        except InvalidInputError as error:
            raise ConfigurationError(f"A caller's {error}") from None


class _Anyone(Caller):
    def __post_init__(self) -> None: ...


ANYONE: Caller = _Anyone("", can_approve=True, sees_all=True)  # on a server with no `authenticate`


def own_id(caller: Caller, id: str) -> str:
    """The stored id for one that a caller chose, which no other caller's choice can be."""
    return _prefix(caller) + chosen_id(caller, id)


def chosen_id(caller: Caller, stored_id: str) -> str:
    return stored_id.removeprefix(_prefix(caller))


def ownership(caller: Caller) -> dict[str, str]:
    """The metadata of all runs that the caller sees."""
    return {} if caller.sees_all else {OWNER: caller.id}


def metadata_for(caller: Caller, given: Mapping[str, str] | None = None) -> dict[str, str]:
    """That of a new run."""
    fixed = {**caller.metadata, OWNER: caller.id} if caller.id else {}
    for key, value in (given or {}).items():
        if fixed.get(key, value) != value:
            raise InvalidInputError(f"The metadata {key!r} is the server's to set. Leave it out.")
    return {**(given or {}), **fixed}


def _prefix(caller: Caller) -> str:
    return f"{digest(caller.id)[:16]}." if caller.id else ""
