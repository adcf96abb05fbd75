import json

import anyio
import pytest

from agentflow import ToolCall, WorkflowBuilder, tool
from agentflow.stores import SQLiteStore
from agentflow.testing import ScriptedClient
from tests.kit import chain, relay

NAPS = """
from agentflow import Executor, WorkflowBuilder, WorkflowContext, handler, state_field

class Napper(Executor):
    FIELD: int = state_field(0)

    @handler
    async def nap(self, text: str, ctx: WorkflowContext[None]) -> str:
        if text == "count":
            self.FIELD += 1
        else:
            await ctx.sleep(0.5)
        if text == "fail":
            raise ValueError("No luck.")
        return text

workflow = WorkflowBuilder(Napper("napper"), name="NAME").with_renames(RENAMES).build()
"""


@pytest.fixture
def store(tmp_path):
    return SQLiteStore(tmp_path / "agentflow.db")


@pytest.fixture
def deploy(tmp_path, monkeypatch):
    def write(field="total", name="naps", renames={}):  # noqa: B006
        code = NAPS.replace("FIELD", field).replace("RENAMES", repr(renames)).replace("NAME", name)
        (tmp_path / "naps.py").write_text(code)

    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return write


def begin_refund(store):
    @tool(requires_approval=True, approval_timeout=3600)
    async def refund(amount: int) -> str:
        return "Done."

    client = ScriptedClient(ToolCall("refund", {"amount": 7}))
    clerk = client.as_agent("clerk", instructions="Be kind.\nBe brief.", tools=[refund])
    workflow = WorkflowBuilder(clerk, name="desk").build()
    return workflow.run_sync("Refund \x1b[2Jme", store=store, run_id="r", metadata={"user": "7"})


def test_runs_and_requests_are_filtered(agentflow, store):
    def ids(*arguments):
        return [line.split()[0] for line in agentflow("runs", *arguments).stdout.splitlines()[1:]]

    [request] = begin_refund(store).pending_requests
    chain(relay("a")).run_sync("Hello", store=store, run_id="other")
    assert ids("list", "--metadata", "user=7", "--workflow", "desk", "--search", "REFUND") == ["r"]
    assert ids("list", "--limit", "1") == ["other"]
    assert ids("requests", "--metadata", "user=8") == []
    [_, row] = agentflow("runs", "requests", "--workflow", "desk").stdout.splitlines()
    assert row.split()[:3] == ["r", request.id, "clerk"]
    assert row.endswith('refund with {"amount": 7}')


def test_a_run_and_its_calls_are_shown_as_people_read_them(agentflow, store):
    begin_refund(store)
    shown = agentflow("runs", "show", "r").stdout
    assert 'clerk: refund with {"amount": 7} (until 2' in shown
    assert not any(noise in shown for noise in ("$type", "None", "ancelled", "\x1b"))
    assert agentflow("runs", "calls", "r").stdout.endswith('[calls refund with {"amount": 7}]\n')
    whole = agentflow("runs", "calls", "r", "1").stdout
    assert whole.startswith("system:\nBe kind.\nBe brief.\n\nuser:\nRefund \\x1b[2Jme\n\nreply of")
    assert json.loads(agentflow("runs", "calls", "r", "--json").stdout)["agent_name"] == "clerk"
    assert "no call 2" in agentflow.refusal("runs", "calls", "r", "2")


def test_old_runs_are_deleted_and_waiting_ones_only_by_status(agentflow, store):
    begin_refund(store)
    chain(relay("a")).run_sync("Hello", store=store, run_id="done")
    delete = "runs", "delete", "--older-than"
    assert agentflow(*delete, "1h").stdout == ""
    assert agentflow(*delete, "0s").stdout == "done\n"
    assert "such as 30d" in agentflow.refusal(*delete, "30")
    assert "either" in agentflow.refusal(*delete, "0s", "r")
    assert agentflow(*delete, "0s", "--status", "pending_requests").stdout == "r\n"
    assert anyio.run(store.run_ids) == []


def test_waking_goes_on_past_a_failure_and_finds_runs_under_a_former_name(agentflow, deploy):
    deploy()
    for text in ("fail", "rest"):
        agentflow("run", "naps.py:workflow", text, "--store", "agentflow.db", "--run-id", text)
    deploy(name="sleeps", renames={"naps": "sleeps"})
    anyio.run(anyio.sleep, 0.5)
    done = agentflow("runs", "wake", "naps.py:workflow")
    assert (done.returncode, done.stdout) == (1, "rest  idle\n")
    assert "No luck." in done.stderr
    again = agentflow("runs", "wake", "naps.py:workflow")
    assert (again.returncode, again.stdout, again.stderr) == (0, "", "")


def test_a_check_fails_until_the_rename_is_declared(agentflow, deploy):
    deploy()
    agentflow("run", "naps.py:workflow", "count", "--store", "agentflow.db", "--run-id", "r")
    deploy("balance")
    done = agentflow("runs", "check", "naps.py:workflow")
    assert done.returncode == 1
    assert '.with_renames({"napper.total": "napper.balance"})' in done.stdout
    deploy("balance", renames={"napper.total": "napper.balance"})
    assert agentflow("runs", "check", "naps.py:workflow").returncode == 0
    deploy(name="sleeps")
    assert '{"naps": "sleeps"}' in agentflow("runs", "check", "naps.py:workflow").stderr
