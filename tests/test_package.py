"""The distribution as a user gets it, and the shape of its imports."""

import graphlib
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import grimp
import pytest
from hatchling.builders.wheel import WheelBuilder

PACKAGES = ("agentflow", "orchestrations", "providers")
USERS_PROGRAM = """
from agentflow import Executor, WorkflowContext, handler, state_field
from orchestrations import SequentialBuilder
from providers import OpenAIChatClient

class Judge(Executor):
    tries: int = state_field(0)

    @handler
    async def judge(self, guess: int, ctx: WorkflowContext[int, str]) -> None:
        await ctx.send_message(guess)
        await ctx.send_message("too low")  # wrong
        await ctx.yield_output("found")
        await ctx.yield_output(self.tries)  # wrong
        (await ctx.ask("How many?", int)).upper()  # wrong

SequentialBuilder(OpenAIChatClient("m").as_agent("poet", temperature=0.5)).build()
OpenAIChatClient("m").as_agent("poet", temprature=0.5)  # wrong
SequentialBuilder("poet")  # wrong
"""
TYPED_PROGRAM = """
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import assert_type

from agentflow import (
    AgentContext, ChatAgent, ChatReply, ChatRequest, InputGuardrail, Middleware, ModelSettings,
    ToolCall, ToolContext, ToolResult, WorkflowContext, tool,
)
from orchestrations import SequentialBuilder
from providers import OpenAIChatClient

@dataclass
class Deps:
    shop: str

@dataclass
class Verdict:
    passed: bool

class Audit(Middleware):
    async def wrap_model_call(
        self,
        request: ChatRequest,
        call_next: Callable[[ChatRequest], Awaitable[ChatReply]],
        ctx: AgentContext[Deps],
    ) -> ChatReply:
        assert_type(ctx.deps, Deps)
        return await call_next(replace(request, settings=ModelSettings(seed=1)))

    async def wrap_tool_call(
        self,
        call: ToolCall,
        call_next: Callable[[ToolCall], Awaitable[ToolResult]],
        ctx: ToolContext[Deps],
    ) -> ToolResult:
        return await call_next(call)

@tool(requires_approval=True)
async def shop(ctx: ToolContext[Deps]) -> str:
    assert_type(await ctx.ask("How many?", int), int)
    return assert_type(ctx.deps, Deps).shop

async def handle(text: str, ctx: WorkflowContext[str, None, Deps]) -> None:
    assert_type(ctx.deps, Deps)

def instructions(ctx: AgentContext[Deps]) -> str:
    return ctx.deps.shop

def on_topic(text: str, ctx: AgentContext[Deps]) -> str | None:
    return None if ctx.deps.shop in text else "Off topic."

async def main() -> None:
    client, guard = OpenAIChatClient("m"), InputGuardrail(on_topic)
    judge = client.as_agent(instructions=instructions, output_type=Verdict, middleware=[guard])
    assert_type((await judge.run("Hi", deps=Deps("Acme"))).value, Verdict)
    assert_type((await judge.run("Hi", output_type=list[int])).value, list[int])
    assert_type((await ChatAgent(client, output_type=Verdict).run("Hi")).value, Verdict)
    async with judge.stream("Hi") as stream:
        assert_type(stream.response.value, Verdict)
    SequentialBuilder(judge, client.as_agent(tools=[shop])).with_middleware(Audit()).build()
"""


@pytest.fixture
def installed(tmp_path):
    [wheel] = WheelBuilder(str(Path(__file__).parent.parent)).build(directory=str(tmp_path))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    return tmp_path / "site"


def test_the_wheel_is_typed_whole_and_needs_no_namesake_from_an_index(installed):
    assert all((installed / package / "py.typed").is_file() for package in PACKAGES)
    assert (installed / "agentflow/server/inspector/index.html").is_file()
    [metadata] = installed.glob("*.dist-info/METADATA")
    assert "Requires-Dist: agentflow" not in metadata.read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_users_own_mypy_finds_wrong_types(installed, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(installed))  # where mypy demands py.typed
    (tmp_path / "program.py").write_text(USERS_PROGRAM)
    (tmp_path / "typed.py").write_text(TYPED_PROGRAM)  # which must pass
    command = [sys.executable, "-m", "mypy", "--strict", "program.py", "typed.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    wrong = [str(n) for n, line in enumerate(USERS_PROGRAM.split("\n"), 1) if "# wrong" in line]
    found = re.findall(r"^.*:(\d+): error", report.stdout, re.M)
    assert list(dict.fromkeys(found)) == wrong, report.stdout


def test_no_module_imports_itself_by_any_route():
    """Imports inside functions, and those only for type checkers, count too."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 100


WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["babel", "numpy", "py3langid"]))
from agentflow import InvalidInputError, WorkflowBuildError
from agentflow.testing import ScriptedClient
from orchestrations import HandoffBuilder
from orchestrations.recipes.translate import translate
from providers import OpenAIEmbedder

text, good = "the shop is open on every weekday", '{"score": 10, "reason": "Good."}'
model = ScriptedClient(text, "der Laden ist an jedem Werktag offen", good)
[result] = translate(model, to="German").run_sync(text).outputs
print(result.passed, result.rounds)
try:
    translate(model, memory="de.po")
except InvalidInputError as error:
    print(error)
a, b = map(model.as_agent, "ab")
try:
    embedder = OpenAIEmbedder("m", api_key="k")
    HandoffBuilder(a).with_handoffs(a, b).with_routing(embedder, {b: ["Hi"]}).build()
except WorkflowBuildError as error:
    print(error)
"""


def test_the_base_install_is_light_and_says_what_an_extra_would_add(installed):
    [metadata] = installed.glob("*.dist-info/METADATA")
    base = re.findall(r"^Requires-Dist: ([\w-]+)[^;\n]*$", metadata.read_text("utf-8"), re.M)
    assert "openai" in base
    assert not {"babel", "numpy", "py3langid"} & {*base}
    command = [sys.executable, "-c", WITHOUT_EXTRAS]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert re.match("True 2\n.*memory need .*`translate`.*\n.*`routing` extra", done.stdout)
    assert "without agentflow's `translate` extra" in done.stderr
