"""Real `agentflow worker` processes, and a workflow that tells which of them does what."""

import os
import subprocess
from pathlib import Path

import anyio

from agentflow import ToolCall
from tests.cli.conftest import COMMAND
from tests.kit import Answering, chain
from tests.server.served import ROOT
from tests.services import until


def looper():
    """An agent looks up four things. Its third reply stops halfway while `hold` exists."""

    def log(call):
        with Path("calls").open("a") as file:
            print(call, os.getpid(), file=file)

    def look(number: int) -> str:
        log(f"tool{number}")
        return "seen"

    async def answer(request, write):
        number = sum(message.role == "tool" for message in request.messages)
        log(f"model{number}")
        await write(f"{number} by ")
        while number == 2 and await anyio.Path("hold").exists():  # noqa: ASYNC110
            await anyio.sleep(0.02)
        await write(str(os.getpid()))
        text = f"{number} by {os.getpid()}"
        return text if number == 4 else [text, ToolCall("look", {"number": number})]

    return chain(Answering(answer).as_agent("a", tools=[look]), name="looper")


class Crew:
    def __init__(self, folder, address, store):
        self.folder = folder
        self.options = ["--temporal", address, "--store", str(store)]
        self.processes = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def hire(self, *arguments, count=1):
        logs = []
        for _ in range(count):
            logs.append(self.folder / f"worker{len(self.processes)}.log")
            with logs[-1].open("w") as file:
                process = subprocess.Popen(
                    [*COMMAND, "worker", *arguments, *self.options],
                    cwd=self.folder,
                    env=os.environ | {"PYTHONPATH": str(ROOT)},
                    stderr=file,
                )
            self.processes[process.pid] = process
        for log in logs:
            assert until(log.read_text).startswith("Working on"), log.read_text()

    def kill(self):
        for process in self.processes.values():
            process.kill()
            process.wait()

    def calls(self):
        return [line.split() for line in (self.folder / "calls").read_text().splitlines()]
