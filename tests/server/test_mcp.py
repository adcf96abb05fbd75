"""Workflows as MCP tools, with the SDK's own client in both eras of the protocol."""

import os
from contextlib import asynccontextmanager

import anyio
import httpx2
import pytest
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from tests.cli.conftest import COMMAND
from tests.server.served import ROOT, broken, form, game
from tests.server.shop import PAID, TARGET, eventually, payments, serving, shop, signed

ERAS = pytest.mark.parametrize("mode", ["auto", "legacy"])


def filling(*contents):
    """An elicitation callback. A content that is text is the action instead."""

    async def fill(context, params):
        fill.forms.append(params)
        if isinstance(content := left.pop(0), str):
            return types.ElicitResult(action=content)
        return types.ElicitResult(action="accept", content=content)

    fill.forms, left = [], list(contents)
    return fill


@asynccontextmanager
async def connected(url, mode="auto", fill=None, caller="ann"):
    async with httpx2.AsyncClient(headers=signed(caller), timeout=30) as http:
        transport = streamable_http_client(f"{url}/mcp", http_client=http)
        async with Client(transport, mode=mode, elicitation_callback=fill) as client:
            yield client


@ERAS
@pytest.mark.servers
async def test_a_conversation_with_an_approval_across_a_restart(shop_server, mode):
    fill, progress = filling("cancel", {"approve": True}), []

    async def note(count, total, message):
        progress.append(message)

    async with connected(shop_server.url, mode, fill) as client:
        offered = [tool.name for tool in (await client.list_tools()).tools]
        assert offered == ["shop", "guess", "delegates", "asks_twice"]
        waiting = await client.call_tool("shop", {"input": "Refund 7"}, progress_callback=note)
        assert waiting.structured_content["status"] == "pending_requests"
        assert 'refund {"order": 7}' in fill.forms[0].message
        assert "front_desk hands over to billing" in progress

        shop_server.restart()
        same = {"conversation": waiting.structured_content["conversation"]}
        assert (await client.call_tool("shop", same | {"input": "yes"})).is_error
        assert (await client.call_tool("shop", same)).content[0].text.endswith(PAID)
        later = await client.call_tool("shop", same | {"input": "Thanks"})
        assert "know ['Refunded order 7.']" in later.content[0].text
    assert len(payments(shop_server.folder)) == 1


@pytest.mark.servers
async def test_an_approval_is_given_after_a_restart_within_one_call(shop_server):
    async def fill(context, params):
        shop_server.restart()
        return types.ElicitResult(action="accept", content={"approve": True})

    async with connected(shop_server.url, fill=fill) as client:
        assert (
            (await client.call_tool("shop", {"input": "Refund 7"})).content[0].text.endswith(PAID)
        )


@ERAS
async def test_forms_are_flat_and_a_declined_approval_is_refused(folder, mode):
    fill = filling({"answer": 41}, {"answer": 42}, {"answer": '{"size": {"width": 2}}'}, "decline")
    async with (
        serving(game(), form(), broken(), shop()) as server,
        connected(server.url, mode, fill) as client,
    ):
        assert (await client.call_tool("guess", {"input": "start"})).content[
            0
        ].text == "42 found in 2 tries"
        assert '"width":2' in (await client.call_tool("form", {"input": "Order"})).content[0].text
        assert "refused" in (await client.call_tool("shop", {"input": "Refund 7"})).content[0].text
        failed = await client.call_tool("broken", {"input": "Hi"})
    assert fill.forms[0].requested_schema["properties"] == {"answer": {"type": "integer"}}
    assert (failed.is_error, "private" in str(failed), payments()) == (True, False, [])


@ERAS
async def test_a_client_that_cannot_be_asked_answers_questions_in_its_input(mode):
    async with serving(game()) as server, connected(server.url, mode) as client:
        asked = await client.call_tool("guess", {"input": "start", "conversation": "c"})
        assert "Answer in your next input." in asked.content[0].text
        done = await client.call_tool("guess", {"input": 42, "conversation": "c"})
    assert done.content[0].text == "42 found in 1 tries"


@ERAS
async def test_a_cancelled_call_stops_its_run_and_the_same_call_goes_on_with_it(folder, mode):
    (hold := folder / "hold").touch()

    async def stop_at_words(count, total, message):
        if "Mailed" in message:
            call.cancel()

    async def is_cancelled():
        return [run.status.value for run in await server.store.list_runs()] == ["cancelled"]

    async with serving() as server, connected(server.url, mode) as client:
        with anyio.CancelScope() as call:
            await client.call_tool("shop", {"input": "Voucher"}, progress_callback=stop_at_words)
        await eventually(is_cancelled)
        hold.unlink()
        again = await client.call_tool("shop", {"input": "Voucher"})
        assert (again.content[0].text[:6], len(payments())) == ("Mailed", 1)
        await client.call_tool("shop", {"input": "Voucher"})
        assert len(payments()) == 2


@ERAS
async def test_the_command_speaks_on_standard_input_and_output(tmp_path, mode):
    command = StdioServerParameters(
        command=COMMAND[0],
        args=[*map(str, COMMAND[1:]), "serve", TARGET, "--stdio"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    )
    async with Client(
        command, mode=mode, elicitation_callback=filling({"approve": True})
    ) as client:
        assert (
            (await client.call_tool("shop", {"input": "Refund 7"})).content[0].text.endswith(PAID)
        )
    assert len(payments(tmp_path)) == 1
