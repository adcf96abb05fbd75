"""Pins what a new release offers: python -m tests.compatibility.write_surface FOLDER."""

import json
import sys
from pathlib import Path

import anyio

from agentflow.stores import MemoryStore
from tests.api_page import MADE_BY_US, ROOT
from tests.compatibility import scenarios, surface


async def offered():
    async with scenarios.served(MemoryStore()) as http:
        served = {"routes": await surface.routes(http), "replies": await surface.reply_fields(http)}
    found = {"names": surface.names(), "commands": surface.commands()}
    for name in MADE_BY_US:  # the manual offers no constructor of these
        del found["names"][f"agentflow.{name}"]["parameters"]
    return found | served | {"imports": surface.imports(ROOT)}


def with_a_line_for_each(part):
    if not isinstance(part, dict):
        return json.dumps(part, indent=1)
    return "{\n" + ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in part.items()) + "}"


if __name__ == "__main__":
    parts = [f'"{name}": {with_a_line_for_each(part)}' for name, part in anyio.run(offered).items()]
    with Path(sys.argv[1], "surface.json").open("x") as file:  # never over a release's
        file.write("{\n" + ",\n".join(parts) + "\n}\n")
