"""Values whose types are named not by the workflow, but by the call that reads them."""

from agentflow.codec.names import TypeNames
from agentflow.codec.value_pool import Json, ValuePool
from agentflow.support.copies import immutable
from agentflow.support.lazy_dataclasses import frozen


@immutable
@frozen
class Sealed:
    """A value to be saved by the rules of `names`; with None, whatever its classes."""

    value: object
    names: TypeNames | None = None


@immutable
@frozen
class StillSealed:
    """A restored `Sealed`, which stays JSON until someone names its type."""

    node: Json
    pool: ValuePool
