"""One workload on one library, in a process of its own: LIBRARY WORKLOAD SIZE REPEATS."""

import asyncio
import contextlib
import gc
import importlib
import json
import resource
import sys
import tempfile
from pathlib import Path
from time import process_time


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def megabytes_here() -> float:
    return sum(file.stat().st_size for file in Path().iterdir() if file.is_file()) / 1e6


async def measure(library: str, workload: str, size: int, repeats: int) -> dict[str, float]:
    make = getattr(importlib.import_module(f"benchmarks.libraries.{library}"), workload, None)
    if make is None:
        return {}
    await make(1)()  # so that lazy imports are not counted
    if workload.startswith("start"):
        return {"seconds": process_time()}
    results = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            job = make(size)
            gc.collect()
            before, start = peak_megabytes(), process_time()
            check = await job()
            results.append((process_time() - start, peak_megabytes() - before, megabytes_here()))
            if check is not None:
                await check()
    return {"seconds": min(results)[0], "memory": results[0][1], "stored": results[0][2]}


if __name__ == "__main__":
    library, workload, size, repeats = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print(json.dumps(asyncio.run(measure(library, workload, int(size), int(repeats)))))
