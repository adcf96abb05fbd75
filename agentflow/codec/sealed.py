"""Values whose types are named not by the workflow, but by the call that reads them."""

from dataclasses import dataclass

from agentflow.codec.names import TypeNames
from agentflow.codec.value_pool import Json, ValuePool
from agentflow.support.copies import immutable


@immutable
@dataclass(frozen=True, slots=True)
class Sealed:
    """A value to be saved by the rules of `names`; with None, whatever its classes."""

    value: object
    names: TypeNames | None = None


@immutable
@dataclass(frozen=True, slots=True)
class StillSealed:
    """A restored `Sealed`, which stays JSON until someone names its type."""

    node: Json
    pool: ValuePool
