"""A wrong argument is refused by name, with one of our errors, before anything runs."""

import inspect

import numpy
import pytest

import agentflow as af
import orchestrations as teams
import providers
from agentflow import stores
from agentflow.server import Server
from agentflow.temporal import TemporalEngine
from agentflow.testing import RecordingClient
from orchestrations.recipes.translate import translate
from tests.kit import Scripted, chain, relay


class Wrong:
    pass


async def echo(text: str) -> str:
    return text


def agent(name="a"):
    return Scripted("Hi").as_agent(name)


def handoff():
    return teams.HandoffBuilder(agent())


def builder():
    return af.WorkflowBuilder(relay("a"))


# Each gives a callable and the arguments of a call that works.
CALLS = {
    "ChatAgent": lambda: (af.ChatAgent, Scripted()),
    "FunctionAgent": lambda: (af.FunctionAgent, "a", echo),
    "run": lambda: (agent().run, "Hi"),
    "stream": lambda: (agent().stream, "Hi"),
    "as_tool": lambda: (agent().as_tool,),
    "bind_as_executor": lambda: (agent().bind_as_executor,),
    "ModelSettings": lambda: (af.ModelSettings,),
    "Retry": lambda: (af.Retry,),
    "Limits": lambda: (af.Limits,),
    "AgentSession": lambda: (af.AgentSession,),
    "Approve": lambda: (af.Approve,),
    "Refuse": lambda: (af.Refuse,),
    "InputGuardrail": lambda: (af.InputGuardrail, echo),
    "OutputGuardrail": lambda: (af.OutputGuardrail, echo),
    "Executor": lambda: (af.Executor, "a"),
    "load_client": lambda: (af.load_client, "m"),
    "WorkflowBuilder": lambda: (af.WorkflowBuilder, relay("a")),
    "add_edge": lambda: (builder().add_edge, "a", relay("b")),
    "add_switch": lambda: (builder().add_switch, "a", [], relay("b")),
    "add_fan_out_edges": lambda: (builder().add_fan_out_edges, "a", [relay("b")]),
    "Workflow.run": lambda: (chain(relay("a")).run, "Hi"),
    "Workflow.stream": lambda: (chain(relay("a")).stream, "Hi"),
    "as_agent": lambda: (chain(relay("a")).as_agent,),
    "export_image": lambda: (chain(relay("a")).export_image, "a.svg"),
    "SQLiteStore": lambda: (stores.SQLiteStore, "runs.db"),
    "FileStore": lambda: (stores.FileStore, "runs"),
    "PostgresStore": lambda: (stores.PostgresStore, "postgresql://127.0.0.1/none"),
    "Server": lambda: (
        lambda **o: Server(chain(relay("a")), **{"store": stores.MemoryStore()} | o),
        Server,
    ),
    "TemporalEngine": lambda: (
        lambda **o: TemporalEngine(**{"store": stores.MemoryStore()} | o),
        TemporalEngine,
    ),
    "RecordingClient": lambda: (RecordingClient, Scripted(), "calls.json"),
    "HandoffBuilder": lambda: (teams.HandoffBuilder, agent()),
    "with_handoffs": lambda: (handoff().with_handoffs, "a", agent("b")),
    "with_routing": lambda: (handoff().with_routing, providers.LocalEmbedder()),
    "with_autonomous_mode": lambda: (handoff().with_autonomous_mode,),
    "GroupChatBuilder": lambda: (teams.GroupChatBuilder, agent()),
    "ConcurrentBuilder": lambda: (teams.ConcurrentBuilder, agent()),
    "MagenticBuilder": lambda: (teams.MagenticBuilder, Scripted(), agent()),
    "translate": lambda: (translate, Scripted()),
    "OpenAIChatClient": lambda: (providers.OpenAIChatClient, "m"),
    "OpenAIEmbedder": lambda: (providers.OpenAIEmbedder, "m"),
    "LocalChatClient": lambda: (providers.LocalChatClient,),
}
TAKE_ANYTHING = ("bool", "Any", "object", "TextIO | None", "typing.TextIO | None")


async def finish(made):
    if inspect.isawaitable(made):
        await made
    elif hasattr(made, "__aenter__") and not isinstance(made, af.ChatClient):
        async with made:
            pass
    elif hasattr(made, "build"):
        made.build()


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_each_optional_argument(name, anyio_backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    function, *given = CALLS[name]()
    is_wrapped = given and inspect.isclass(given[0])
    parameters = [*inspect.signature(given[0] if is_wrapped else function).parameters.values()]
    unnamed = []
    for parameter in parameters[0 if is_wrapped else len(given) :]:
        hint = getattr(parameter.annotation, "__name__", str(parameter.annotation))
        if hint in TAKE_ANYTHING or parameter.kind is parameter.VAR_POSITIONAL:
            continue
        function, *given = CALLS[name]()
        try:
            await finish(function(*([] if is_wrapped else given), **{parameter.name: Wrong()}))
            unnamed.append(f"{parameter.name}: accepted")
        except Exception as error:
            if not (isinstance(error, af.AgentflowError) and parameter.name in str(error)):
                unnamed.append(f"{parameter.name}: {error!r}")
    assert not unnamed, "\n".join(unnamed)


@pytest.mark.parametrize("option", ["name", "description", "parameters", "timeout", "types"])
def test_a_tools_options(option):
    with pytest.raises(af.WorkflowBuildError, match=f"as {option}, not Wrong"):
        af.tool(echo, **{option: Wrong()})


async def test_wrong_limits_leave_the_workflow_usable():
    class Resetting(af.Executor):
        async def reset(self): ...

        @af.handler
        async def take(self, text: str) -> str:
            return text

    workflow = chain(Resetting("a"))
    with pytest.raises(af.InvalidInputError, match="as limits, not dict"):
        await workflow.run("Hi", limits={})
    assert (await workflow.run("Hi")).text == "Hi"


async def test_what_worked_before_is_still_taken():
    options = {"instructions": None, "description": None, "tools": (f for f in [echo])}
    numbers = {
        "context_window": 8e3,
        "temperature": numpy.float32(1),
        "output_retries": float("inf"),
    }
    assert (await Scripted("Hi").as_agent(**options, **numbers).run("Hi")).text == "Hi"
