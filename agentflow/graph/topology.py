"""A graph as plain data: all that the scheduler knows of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from agentflow.support.lazy_dataclasses import frozen


@frozen
class Join:
    sources: tuple[str, ...]
    target: str
    skip_dead_branches: bool


@frozen
class Topology:
    start: str
    order: Mapping[str, int]  # graph order: each node's rank by first mention
    predecessors: Mapping[str, Sequence[str]]
    joins: tuple[Join, ...]


def reachable(
    origins: Iterable[str], neighbours: Mapping[str, Sequence[str]], barrier: str | None = None
) -> Iterator[str]:
    """The origins and all that they lead to without entering `barrier`, nearest first."""
    found = list(origins)
    seen = {*found, barrier}
    for node in found:
        yield node
        for neighbour in neighbours[node]:
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
