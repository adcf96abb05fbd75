import functools
import io
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import pandas
import pytest

from agentflow import (
    ImageContent,
    Middleware,
    ToolCall,
    ToolContext,
    WorkflowBuildError,
    tool,
)
from agentflow.stores import MemoryStore
from agentflow.tools.results import readable
from tests.kit import Scripted, chain

if TYPE_CHECKING:
    from sqlite3 import Connection

PNG = b"\x89PNG\n\n"


@tool(requires_approval=True)
def refund(amount: int, shop: str = "") -> str:
    """Pay back."""
    return "paid"


def logged(function):
    return functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


@pytest.mark.parametrize(
    "again", [tool(refund, name="refund"), logged(refund), functools.partial(refund, shop="a")]
)
async def test_a_gated_tool_stays_gated_inside_another(again):
    client = Scripted(ToolCall("refund", {"amount": 5}), "Done.")
    run = await chain(client.as_agent(tools=[again])).run("Go")
    [shown] = client.requests[0].tools
    assert (shown.description, shown.parameters["required"]) == ("Pay back.", ["amount"])
    await run.resume(responses={run.pending_requests[0].id: True})
    assert client.requests[1].messages[-1].tool_results[0].text == "paid"


def test_types_that_the_model_never_sees_need_not_exist():
    def look(db: "Connection", order: int, ctx: "ToolContext[Connection]") -> "Connection": ...

    assert [*tool(functools.partial(look, None)).parameters["properties"]] == ["order"]


@dataclass
class Sure:
    tool: str


async def test_a_tool_that_middleware_hid_does_not_run_even_in_a_replay():
    class Hide(Middleware):
        async def wrap_model_call(self, request, call_next, ctx):
            return await call_next(replace(request, tools=request.tools[:1]))

        async def wrap_tool_call(self, call, call_next, ctx):
            await ctx.ask(Sure(call.name), bool)
            return await call_next(call)

    def build():
        tools = [tool(lambda: "seen", name="look"), tool(lambda: "wiped", name="wipe")]
        return chain(client.as_agent(tools=tools, middleware=[Hide()]))

    client, store = Scripted([ToolCall("look"), ToolCall("wipe")], "Done."), MemoryStore()
    [request] = (await build().run("Go", store=store, run_id="r")).pending_requests
    await build().resume("r", store=store, responses={request.id: True})
    assert [m.tool_results[0].text for m in client.requests[1].messages[-2:]] == [
        "seen",
        "Error: there is no tool 'wipe'. The tools are ['look'].",
    ]


def test_middleware_with_a_misspelt_method_is_refused():
    class Deny(Middleware):
        async def wrap_tool(self, call, call_next, ctx): ...

    with pytest.raises(WorkflowBuildError, match="Deny must override"):
        Scripted().as_agent(middleware=[Deny()])


@dataclass
class Report:
    title: str
    chart: ImageContent


class Slot(NamedTuple):
    hour: int


@pytest.mark.parametrize(
    ("result", "text", "media"),
    [
        (
            Report("May", ImageContent.from_bytes(PNG, "image/png")),
            '{"title":"May","chart":"[Attachment 1]"}',
            1,
        ),
        (io.BytesIO(PNG), "[Attachment 1]", 1),
        ([Slot(9)], '[{"hour":9}]', 0),
        ({"paid": pandas.NaT}, '{"paid":null}', 0),
        (pandas.DataFrame({"id": [7]}), "id\n7\n", 0),
        (pandas.DataFrame({"n": [7]}, index=["May"]), ",n\nMay,7\n", 0),
    ],
)
def test_a_result_keeps_its_meaning(result, text, media):
    assert (readable(result)[0], len(readable(result)[1])) == (text, media)
