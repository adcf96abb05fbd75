"""One conversation on one library, in a process of its own: LIBRARY CONVERSATION."""

import asyncio
import importlib
import sys

if __name__ == "__main__":
    library, name = sys.argv[1:]
    if conversation := getattr(
        importlib.import_module(f"benchmarks.prompts.{library}"), name, None
    ):
        asyncio.run(conversation())
