"""How time and memory grow at ten times each size: python -m benchmarks.growth [WORKLOAD ...]."""

import sys

from benchmarks.__main__ import best_of_each

SIZES = {
    "loop": 5000,
    "fan_out": 1000,
    "build": 1000,
    "chunks": 50_000,
    "many_runs": 500,
    "durable": 500,
    "durable_dicts": 100,
    "group_chat": 40,
    "mapped": 1000,
    "document": 100,
}

if __name__ == "__main__":
    print("| Workload | From | To | Time | Added memory |\n|---|---|---|---|---|")
    for name, size in ((name, SIZES[name]) for name in sys.argv[1:] or SIZES):
        cases = [("on_agentflow", size), ("on_agentflow", 10 * size)]
        small, large = best_of_each(sys.executable, name, cases)
        memory = f"{small['memory']:.1f} to {large['memory']:.1f} MB"
        growth = large["seconds"] / small["seconds"]
        print(
            f"| `{name}` | {size:,} | {10 * size:,} | {growth:.1f} times | {memory} |", flush=True
        )
