"""1,000 streams at once, and the time to a first token: python -m benchmarks.streams [STORE]."""

import asyncio
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import aclosing
from statistics import median
from time import perf_counter
from typing import Any

from agentflow import ChatMessage, FunctionAgent, Workflow, WorkflowBuilder

STREAMS, WORDS, GAP, SAMPLES = 1000, 100, 0.05, 30


def counter() -> Workflow:
    """For a crowd, it stops after a word until all have begun, so that all are open at once."""
    all_have_begun = asyncio.Barrier(STREAMS)

    async def count(messages: list[ChatMessage]) -> AsyncIterator[str]:
        name = messages[-1].text
        for number in range(2 if name.startswith("quick") else WORDS):
            yield f"{name}.{number} "
            is_held = number == 0 and name.startswith("crowd")
            await (all_have_begun.wait() if is_held else asyncio.sleep(GAP))

    return WorkflowBuilder(FunctionAgent("counter", count), name="counter").build()


def request_for(protocol: str, name: str) -> tuple[str, dict[str, Any]]:
    message = {
        "id": "m",
        "role": "user",
        "content": name,
        "parts": [{"type": "text", "text": name}],
    }
    return {
        "chat": (
            "/v1/chat/completions",
            {"model": "counter", "stream": True, "messages": [message]},
        ),
        "ag-ui": ("/ag-ui/counter", {"threadId": name, "runId": "r", "messages": [message]}),
        "ai-sdk": ("/ai-sdk/counter", {"id": name, "messages": [message]}),
        "runs": ("/runs", {"workflow": "counter", "input": name, "id": name}),
    }[protocol]


async def lines_of(port: int, path: str, body: object = None) -> AsyncIterator[str]:
    """By HTTP/1.0, since a client library would take more of the two cores than the server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    content = json.dumps(body) if body else ""
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.0\r\nHost: localhost\r\n"
    writer.write(f"{head}Content-Length: {len(content)}\r\n\r\n{content}".encode())
    try:
        assert (status := await reader.readline()).split()[1].startswith(b"2"), status
        async for line in reader:
            yield line.decode().strip()
    finally:
        writer.close()


async def words_of(port: int, protocol: str, name: str) -> AsyncIterator[str]:
    path, body = request_for(protocol, name)
    if protocol == "runs":
        assert [line async for line in lines_of(port, path, body)]
    ids = 0
    lines = (
        lines_of(port, f"/runs/{name}/events") if protocol == "runs" else lines_of(port, path, body)
    )
    async for line in lines:
        if line.startswith("id: "):
            assert int(line[4:]) == (ids := ids + 1)
        match json.loads(line[6:]) if line.startswith("data: {") else None:
            case (
                {"update": {"text": text}}
                | {"choices": [{"delta": {"content": text}}]}
                | {"delta": text}
            ):
                yield text


async def read_whole(port: int, protocol: str, name: str) -> None:
    text = "".join([words async for words in words_of(port, protocol, name)])
    assert text == "".join(f"{name}.{number} " for number in range(WORDS)), text


async def time_to_first(lines: Any) -> float:
    start = perf_counter()
    async with aclosing(lines):
        await anext(lines)
        took = perf_counter() - start
        async for _ in lines:
            pass
    return took


async def measure(port: int) -> None:
    protocols = ["runs", "chat", "ag-ui", "ai-sdk"]
    bare = median([await time_to_first(lines_of(port, "/health")) for _ in range(SAMPLES)])
    for protocol in protocols:
        streams = (words_of(port, protocol, f"quick-{protocol}{n}") for n in range(SAMPLES))
        took = median([await time_to_first(stream) for stream in streams])
        print(
            f"{protocol}: first token in {took * 1000:.0f} ms, or {took / bare:.0f} bare requests"
        )
    start = perf_counter()
    await read_whole(port, "runs", "alone")
    middle = perf_counter()
    await asyncio.gather(*(read_whole(port, protocols[n % 4], f"crowd{n}") for n in range(STREAMS)))
    ratio = (perf_counter() - middle) / (middle - start)
    print(f"{STREAMS:,} streams open at once, none lost a word, in {ratio:.1f} times one's time")


if __name__ == "__main__":
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", "from agentflow.cli.main import main; main()", "serve"]
        command += ["benchmarks.streams:counter", "--port", "0", "--max-runs", str(STREAMS)]
        command += ["--store", sys.argv[1] if sys.argv[1:] else f"{folder}/runs.db"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            assert server.stderr is not None
            try:
                asyncio.run(measure(int(server.stderr.readline().rpartition(":")[2])))
            finally:
                server.kill()
