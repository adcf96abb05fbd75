"""What is measured, and what the libraries' versions of it share."""

import os
from collections.abc import Awaitable, Callable
from typing import NamedTuple

# It checks its result, or gives a job that does, which is not timed.
Job = Callable[[], Awaitable["Job | None"]]

CHUNK, NAP, GAP = "word ", 0.05, 0.001


class Workload(NamedTuple):
    title: str
    size: int
    unit: str = ""  # the time is given for each of these, or else whole


WORKLOADS = {
    "loop": Workload("One node looping 2,000 steps", 2000, "step"),
    "fan_out": Workload("Fan-out to 2,000 nodes and a join", 2000),
    "chunks": Workload("20,000 chunks from an in-process model", 20_000, "chunk"),
    "burst": Workload("20,000 chunks in one burst from a loopback server", 20_000, "chunk"),
    "paced": Workload("1,000 chunks 1 ms apart from that server", 1000, "chunk"),
    "many_runs": Workload("1,000 runs at once, three nodes that sleep 50 ms", 1000),
    "durable": Workload("1,000 steps that each add 1 KB, on SQLite", 1000),
    "durable_dicts": Workload("The same, with each message a dict", 1000),
    "mapped": Workload("A map of 10,000 items, on SQLite", 10_000),
    "group_chat": Workload("A group chat of 200 turns", 200),
    "handoff": Workload("A handoff with 50 transfers", 50),
    "start": Workload("In a new process: import, build and run one node", 1),
    "start_agent": Workload("The same, for an agent's reply from a loopback server", 1),
}


def kilobyte() -> str:
    return os.urandom(500).hex()


def server_url() -> str:
    return os.environ["BENCHMARK_SERVER"]


def model_name(chunks: int, is_paced: bool) -> str:
    """Tells the loopback server what to send."""
    return f"{chunks}-{GAP if is_paced else 0}"


def kilobyte_dict() -> dict[str, str]:
    return {"role": "user", "content": kilobyte()}
