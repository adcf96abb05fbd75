import io

import anyio
import pytest

from agentflow import ExecutorError, WorkflowBuilder
from agentflow.console import print_stream
from tests.kit import Answering, Scripted, chain, relay


class Terminal(io.StringIO):
    def isatty(self):
        return True


async def printed(workflow, file):
    async with workflow.stream("x") as run:
        await print_stream(run, file=file)
    return file.getvalue()


def speaker(name, words):
    async def speak(request, write):
        for word in words:
            await write(word)
            await anyio.lowlevel.checkpoint()
        return "".join(words)

    return Answering(speak).as_agent(name)


@pytest.mark.parametrize("file", [io.StringIO, Terminal])
async def test_agents_that_speak_at_once_never_blend(file, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    agents = [speaker("digits", "12345"), speaker("letters", "abc")]
    workflow = WorkflowBuilder(relay("s")).add_fan_out_edges("s", agents).build()
    blocks = (await printed(workflow, file())).strip().split("\n\n")
    assert sorted(blocks) == ["digits:\n12345", "letters:\nabc"]


async def test_a_token_is_printed_before_the_next_is_made():
    file = io.StringIO()

    async def speak(request, write):
        await write("first")
        await anyio.wait_all_tasks_blocked()
        await write(f" saw {file.getvalue()!r}")
        return "unused"

    assert await printed(chain(Answering(speak).as_agent("a")), file) == (
        "a:\nfirst saw 'a:\\nfirst'\n"
    )


async def test_markup_and_escape_sequences_stay_text():
    agent = Scripted(["[bold]x[/] \x1b", "[2J\x9b\r\u202e\ud83d"]).as_agent("a\x1b[0m\nb")
    assert await printed(chain(agent), io.StringIO()) == (
        "a\\x1b[0m b:\n[bold]x[/] \\x1b[2J\\x9b\\u202e\\ud83d\n"
    )


async def test_what_was_said_before_a_failure_is_shown():
    file = io.StringIO()
    with pytest.raises(ExecutorError):
        await printed(chain(Scripted(["half", OSError()]).as_agent("a")), file)
    assert file.getvalue() == "a:\nhalf\n[That reply broke off, and is discarded.]\n"
