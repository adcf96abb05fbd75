"""Print a table of agentflow's CPU time beside its peers': python -m benchmarks [WORKLOAD ...].

The peers are installed into an environment of their own, `.benchmarks`.
"""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.peers import NO_TELEMETRY, PEERS, ROOT, environment_with_peers, versions_in
from benchmarks.workloads import WORKLOADS

ROUNDS, REPEATS = 4, 2  # processes for each measurement, and runs in each process
STARTS = 40  # a start is so short that one slow spell can cover a few


@contextmanager
def loopback_server() -> Iterator[None]:
    command = [sys.executable, "-m", "benchmarks.server"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as server:
        assert server.stdout is not None
        os.environ["BENCHMARK_SERVER"] = server.stdout.readline().strip()
        try:
            yield
        finally:
            server.kill()


def measure(
    python: Path | str, library: str, workload: str, size: int, root: Path = ROOT
) -> dict[str, float]:
    command = [python, "-m", "benchmarks.measure", library, workload, str(size), str(REPEATS)]
    settings = os.environ | NO_TELEMETRY | {"PYTHONPATH": str(root)}
    result: dict[str, float] = json.loads(subprocess.check_output(command, env=settings, cwd=root))
    return result


def best_of_each(
    python: Path | str, workload: str, cases: Sequence[tuple[str, int]]
) -> list[dict[str, float]]:
    """A case is a library and a size. They take turns, so that a slow spell hits them all."""
    rounds = [
        [measure(python, library, workload, size) for library, size in cases]
        for _ in range(STARTS if workload.startswith("start") else ROUNDS)
    ]
    return [
        min(results, key=lambda result: result.get("seconds", 0))
        for results in zip(*rounds, strict=True)
    ]


def cell(name: str, result: dict[str, float]) -> str:
    if not result:
        return ""
    workload, seconds = WORKLOADS[name], result["seconds"]
    if workload.unit:
        return f"{seconds / workload.size * 1e6:.3g} µs a {workload.unit}"
    size = "memory" if name in ("many_runs", "mapped") else "stored" * name.startswith("durable")
    return f"{seconds * 1e3:,.0f} ms" + (f", {result[size]:.1f} MB" if size else "")


def main(names: list[str]) -> None:
    python = environment_with_peers()
    print(versions_in(python))
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
    print(f"| Workload | agentflow | {' | '.join(PEERS.values())} | Fastest peer ÷ agentflow |")
    print("|---" * (len(PEERS) + 3) + "|")
    with loopback_server():
        for name in names or WORKLOADS:
            cases = [(library, WORKLOADS[name].size) for library in ("on_agentflow", *PEERS)]
            ours, *theirs = results = best_of_each(python, name, cases)
            ratio = min(result["seconds"] for result in theirs if result) / ours["seconds"]
            cells = " | ".join(cell(name, result) for result in results)
            print(f"| {WORKLOADS[name].title} | {cells} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
