import json
import re
import signal
import socket
import time

import pytest

from tests.wire import chunk, serving, text_chunks

KEY = "sk-never-to-be-shown"
FLOW = """
import os
from pydantic import BaseModel
from agentflow import WorkflowBuilder, executor

class Order(BaseModel):
    count: int

def total(price: float, tags: list[str] = []):
    @executor
    async def multiply(order: Order) -> dict:
        return {"total": order.count * price, "tags": tags}
    return WorkflowBuilder(multiply).build()

@executor
async def leak(text: str):
    raise ValueError(os.environ["OPENAI_API_KEY"])

leaky = WorkflowBuilder(leak).build()
"""


def translation_desk(body):
    if "response_format" in body:
        return text_chunks('{"score": 9, "reason": "Good."}')
    return text_chunks("Hel", "lo")


def endless(body):
    while True:
        yield chunk(content="word ")
        time.sleep(0.01)


def translate_on(server, *arguments):
    return ("run", "translate", *arguments, "--model", "m", "--base-url", server.url)


def test_translate_shows_each_speaker_and_the_result(agentflow):
    with serving(translation_desk) as server:
        done = agentflow(*translate_on(server, "--set", "evaluator=judge"), input=b"Bonjour\n")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.split("\n\n") == [
        "translator:\nHello",
        'evaluator:\n{"score": 9, "reason": "Good."}',
        "Passed: the best translation of 1 round scored 9/10.\nHello\n",
    ]
    assert [body["model"] for body in server.bodies] == ["m", "judge"]


def test_a_document_shows_a_bar_and_ends_with_what_passed_and_what_it_cost(agentflow, tmp_path):
    (tmp_path / "a.md").write_text("# Bonjour\n\nSalut `x`\n")
    with serving(translation_desk) as server:
        done = agentflow(*translate_on(server, "--file", "a.md", "--output", "b.md"))
    *_, bar, report = filter(None, done.stdout.splitlines())
    assert bar == "segments [####################] 2 of 2"
    assert report.startswith("[1 of 2 segments passed. Used 4 model calls, ")
    assert done.stderr.startswith("warning: 'a.md', line 3: 'Salut `x`' did not pass, and stays")
    assert (tmp_path / "b.md").read_text() == "# Hello\n\nSalut `x`\n"


def test_files_saved_on_windows_work(agentflow, tmp_path):
    with serving(translation_desk) as server:
        settings = f"OPENAI_BASE_URL={server.url}\nOPENAI_API_KEY={KEY}\nAGENTFLOW_MODEL=m\n"
        for name, text in [(".env", settings), ("in.txt", "Ça va ?\nOui.\n")]:
            (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
        done = agentflow("run", "translate", "--file", "in.txt", "--json")
    asked = {body["messages"][-1]["content"].partition("\n")[0] for body in server.bodies}
    assert {"Ça va ?", "Oui."} < asked
    assert server.keys[0] == KEY
    events = [json.loads(line) for line in done.stdout.splitlines()]
    [output] = [event for event in events if event["type"] == "WorkflowOutputEvent"]
    assert output["data"]["text"] == "\ufeffHello\r\nHello\r\n"


@pytest.mark.parametrize("target", ["flow.py:total", "flow:total"])
def test_a_target_gets_typed_parameters_and_json_input(agentflow, tmp_path, target):
    (tmp_path / "flow.py").write_text(FLOW)
    done = agentflow("run", target, '{"count": 2}', "--set", "price=1.5", "--set", 'tags=["a"]')
    assert json.loads(done.stdout) == {"total": 3.0, "tags": ["a"]}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["translate", "  "], "is empty"),
        (["translate", "--file", "missing.txt"], "'missing.txt' can't be read"),
        (["translate", "--file", "utf16.txt"], "UTF-8"),
        (["transalte", "x"], "no recipe 'transalte'"),
        (["translate", "x", "--set", "language=fr"], "no parameter 'language'"),
        (["translate", "x", "--set", "threshold=11"], "threshold"),
        (["translate", "x", "--colour"], "--colour"),
        (["translate", "x", "--model", "local:./nowhere/at/all"], "neither a folder"),
        (["missing.py:flow", "x"], "no file 'missing.py'"),
        (["flow.py:total", "two", "--set", "price=1"], "must be JSON"),
    ],
)
def test_bad_input_gets_one_clear_line(agentflow, tmp_path, arguments, cause):
    (tmp_path / "flow.py").write_text(FLOW)
    (tmp_path / "utf16.txt").write_text("Bonjour", encoding="utf-16")
    assert cause in agentflow.refusal("run", *arguments)


@pytest.mark.parametrize(
    ("status", "message", "cause"),
    [(401, f"Bad key {KEY}", "refused the API key"), (404, "model not found", "no model 'm'")],
)
def test_a_servers_refusal_gets_one_clear_line(agentflow, monkeypatch, status, message, cause):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving(lambda body: (status, {"error": {"message": message}})) as server:
        line = agentflow.refusal(*translate_on(server, "x"))
    assert cause in line
    assert KEY not in line


def test_a_dead_server_gets_one_clear_line(agentflow):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        assert f"{url} failed" in agentflow.refusal("run", "translate", "x", "--base-url", url)


def test_verbose_shows_the_traceback_and_never_the_key(agentflow, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (tmp_path / "flow.py").write_text(FLOW)
    done = agentflow("run", "flow.py:leaky", "x", "--verbose", "--json")
    assert "Traceback" in done.stderr
    assert KEY not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("stop", "status"),
    [(lambda it: it.send_signal(signal.SIGINT), 130), (lambda it: it.stdout.close(), 141)],
    ids=["ctrl-c", "closed pipe"],
)
def test_the_model_is_stopped_without_a_traceback(agentflow, stop, status):
    with serving(endless) as server, agentflow.start(*translate_on(server, "x")) as process:
        assert process.stdout.read(16) == b"translator:\nword"
        stop(process)
        assert process.wait(20) == status
        assert process.stderr.read() == b""
        assert server.client_left.wait(20)


def test_viz_needs_no_model(agentflow):
    done = agentflow("viz", "translate", "--set", "threshold=7")
    assert 'n2 -.->|"score #60; 7"| n1' in done.stdout
    assert done.stderr == ""


def test_a_recorded_run_replays_with_no_server(agentflow):
    with serving(translation_desk) as server:
        real = agentflow(
            *translate_on(server, "Salut", "--set", "evaluator=judge", "--record", "calls.json")
        )
    assert (
        agentflow("run", "translate", "Salut", "--replay", "calls.json").stdout == real.stdout != ""
    )
    changed = agentflow("run", "translate", "Bonsoir", "--replay", "calls.json")
    assert (changed.returncode, bool(re.search(r"\n\+.*Bonsoir", changed.stderr))) == (1, True)


def test_a_target_may_hold_something_open(agentflow):
    (agentflow.folder / "held.py").write_text(
        "import contextlib, agentflow\n"
        "@contextlib.asynccontextmanager\n"
        "async def flow():\n"
        "    yield agentflow.WorkflowBuilder(agentflow.executor(lambda text: text)).build()\n"
        "    print('closed')\n"
    )
    assert agentflow("run", "held.py:flow", "Hi").stdout == "Hi\nclosed\n"


@pytest.mark.parametrize("name", ["providers", "orchestrations"])
@pytest.mark.parametrize("target", ["flow.py:workflow", "flow:workflow"])
def test_an_applications_module_that_hides_ours_is_used_and_named(agentflow, name, target):
    (agentflow.folder / f"{name}.py").write_text("GREETING = 'Hello, '")
    (agentflow.folder / "flow.py").write_text(
        f"from agentflow import *\nfrom {name} import GREETING\n"
        "workflow = WorkflowBuilder(executor(lambda name: GREETING + name)).build()"
    )
    done = agentflow("run", target, "Ada")
    assert done.stdout == "Hello, Ada\n"
    assert f"{name}.py hides agentflow's own `{name}` package" in done.stderr


@pytest.mark.parametrize("name", ["providers", "orchestrations"])
def test_a_recipe_that_fails_for_a_hidden_package_says_why(agentflow, name):
    (agentflow.folder / name).mkdir()
    (agentflow.folder / name / "__init__.py").touch()
    done = agentflow("run", "translate", "Salut", "--model", "m")
    assert done.returncode == 1
    assert f"hides agentflow's own `{name}` package" in done.stderr


def test_a_folder_that_ours_hides_is_named_too(agentflow):
    (agentflow.folder / "providers").mkdir()
    (agentflow.folder / "providers/mine.py").touch()
    (agentflow.folder / "flow.py").write_text("import providers.mine")
    assert "`providers` package hides" in agentflow("viz", "flow.py:workflow").stderr


WITH_A_TOOL = """
from agentflow import WorkflowBuilder
from agentflow.testing import ScriptedClient

def pay(amount: int) -> str:
    "Pay a claim."

flow = WorkflowBuilder(ScriptedClient("No.").as_agent(tools=[pay], temperature=0.5)).build()
"""


def test_json_shows_a_request_as_its_model_saw_it(agentflow, tmp_path):
    (tmp_path / "flow.py").write_text(WITH_A_TOOL)
    events = map(json.loads, agentflow("run", "flow.py:flow", "Hi", "--json").stdout.splitlines())
    [request] = [event["request"] for event in events if event["type"] == "ModelCallEvent"]
    [message], [tool] = request.pop("messages"), request.pop("tools")
    assert (message["contents"], tool["description"]) == ([{"text": "Hi"}], "Pay a claim.")
    assert request == {"settings": {"temperature": 0.5}, "output_schema": None}
