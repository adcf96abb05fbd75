"""This checkout's CPU time as a ratio of an earlier commit's: COMMIT [WORKLOAD...]."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.__main__ import ROUNDS, loopback_server, measure
from benchmarks.peers import OURS, ROOT
from benchmarks.workloads import WORKLOADS


def ratio(name: str, earlier: Path) -> float:
    """Of the best times. The two take turns, so that a slow spell hits both."""
    size, roots = WORKLOADS[name].size, (ROOT, earlier)
    rounds = [
        [measure(sys.executable, "on_agentflow", name, size, root)["seconds"] for root in roots]
        for _ in range(2 * ROUNDS)
    ]
    now, then = map(min, zip(*rounds, strict=True))
    return float(now / then)


def main(commit: str, *names: str) -> None:
    with tempfile.TemporaryDirectory() as folder, loopback_server():
        archive = subprocess.check_output(["git", "archive", commit, *OURS], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        for root in (ROOT, folder):
            subprocess.run([sys.executable, "-m", "compileall", "-q", *OURS], check=True, cwd=root)
        for name in names or WORKLOADS:
            print(f"| {WORKLOADS[name].title} | {ratio(name, Path(folder)):.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
