import json
import os
import pty
import re
import shlex
import threading

import pytest

from tests.wire import serving, text_chunks

GAME = "tests.flows:guessing_game"


@pytest.fixture(autouse=True)
def _flows_can_be_imported(monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))


def answering(done, value):
    """The arguments of the command that `done` suggested."""
    [command] = re.findall("To answer: agentflow (.*)JSON", done.stdout)
    return shlex.split(command + value)


def at_terminal(agentflow, typed, *arguments):
    keyboard, terminal = pty.openpty()
    with agentflow.start(*arguments, stdin=terminal) as process:
        os.write(keyboard, typed.encode())
        stdout, stderr = process.communicate()
    os.close(keyboard)
    os.close(terminal)
    return process.returncode, stdout.decode(), stderr.decode()


def test_a_translation_killed_half_way_pays_only_for_the_rest(agentflow, tmp_path):
    (tmp_path / "a.txt").write_text("\n\n".join(f"Mot{letter}" for letter in "abcdefghij"))
    half_way, killed = threading.Event(), threading.Event()

    def answer(body):
        if len(server.bodies) == 12:  # the score of the sixth segment
            half_way.set()
            killed.wait(60)
        is_verdict = "response_format" in body
        return text_chunks('{"score": 10, "reason": ""}' if is_verdict else "Word")

    with serving(answer) as server:
        options = ["--store", "db", "--output", "b.txt", "--set", "concurrency=1"]
        options += ["--model", "m", "--base-url", server.url]
        with agentflow.start(
            "run", "translate", "--file", "a.txt", "--run-id", "r", *options
        ) as run:
            assert half_way.wait(60)
            run.kill()
        killed.set()
        assert not (tmp_path / "b.txt").exists()
        agentflow("resume", "translate", "r", *options)
    assert (tmp_path / "b.txt").read_text() == "\n\n".join(["Word"] * 10)
    assert len(server.bodies) == 2 * 10 + 1  # the call in flight is made again


def test_the_game_plays_at_a_terminal(agentflow):
    status, stdout, stderr = at_terminal(agentflow, "50\nmany\n42\n", "run", GAME, '"start"')
    assert (status, stdout) == (0, "42 found in 2 tries\n")
    assert "guess asks: Signal.ABOVE" in stderr
    assert "needs int" in stderr


@pytest.mark.parametrize("store", ["game.db", "games/"])
def test_the_game_plays_with_the_process_ended_between_guesses(agentflow, store):
    done = agentflow("run", GAME, '"start"', "--set", "target=7", "--store", store)
    done = agentflow(*answering(done, "3"))
    assert "guess asks: Signal.BELOW" in done.stdout
    assert "needs int" in agentflow.refusal(*answering(done, "true"))
    assert agentflow(*answering(done, "7")).stdout == "7 found in 2 tries\n"
    assert "no open request" in agentflow.refusal(*answering(done, "7"))


def test_ending_the_input_at_a_terminal_says_how_to_go_on(agentflow):
    status, stdout, _ = at_terminal(agentflow, "\x04", "run", GAME, '"start"', "--store", "db")
    assert (status, "To answer: agentflow resume" in stdout) == (0, True)


REVIEW = """
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Literal, TypedDict
import xml
from pydantic import ConfigDict, with_config
from agentflow import WorkflowBuilder, WorkflowContext, executor

@dataclass
class Review:
    stars: int
    remark: str = ""

Size = Enum("Size", {"S": "small", "L": "large"})
Verdict = Enum("Verdict", "KEEP DROP")
Opaque = Enum("Opaque", {"A": object()})

@with_config(ConfigDict(extra="forbid"))
class Order(TypedDict):
    count: int

class Page(TypedDict, total=False):
    tree: "xml.unimported.Document"

Urgent = Enum("Urgent", {"Y": True, "N": False})

@executor
async def double(order: Order) -> int:
    return 2 * order["count"]

doubling = WorkflowBuilder(double).build()

def asking(kind):
    @executor(types=[Opaque, Order, Page, Review, Size, Urgent, Verdict])
    async def ask(text: str, ctx: WorkflowContext[None, str]) -> None:
        await ctx.yield_output(repr(await ctx.ask("Well?", kind)))
    return WorkflowBuilder(ask).build()

review, reviews, size, text = map(asking, (Review, list[Review] | None, Size, str))
order, verdict, opaque, day = map(asking, (Order, Verdict, Opaque, date))
mixed, page, urgent = map(asking, (Literal["a", None], Page, Urgent))
"""


@pytest.mark.parametrize(
    ("target", "hint"),
    [
        ("review", '"required": ["stars"]'),
        ("reviews", '"remark"'),
        ("size", "small, large"),
        ("verdict", "1 (KEEP), 2 (DROP)"),
        ("mixed", "a, null"),
        ("urgent", "true, false"),
        ("day", "2030-01-31"),
    ],
)
def test_a_question_shows_the_form_of_its_answer(agentflow, tmp_path, target, hint):
    (tmp_path / "flow.py").write_text(REVIEW)
    arguments = "run", f"flow.py:{target}", "x", "--store", "db"
    assert hint in agentflow(*arguments).stdout
    assert hint in at_terminal(agentflow, "\x04", *arguments)[2]


def test_a_typed_dict_is_read_as_an_input(agentflow, tmp_path):
    (tmp_path / "flow.py").write_text(REVIEW)
    assert agentflow("run", "flow.py:doubling", '{"count": 2}').stdout == "4\n"
    assert "colour" in agentflow.refusal("run", "flow.py:doubling", '{"count": 2, "colour": 1}')


def test_a_question_is_asked_though_its_types_annotations_cannot_be_read(agentflow, tmp_path):
    (tmp_path / "flow.py").write_text(REVIEW)
    assert "To answer" in agentflow("run", "flow.py:page", "x", "--store", "db").stdout


BATCH = """
from agentflow import WorkflowBuilder, WorkflowContext, executor

@executor
async def read(text: str) -> list[str]:
    return text.split()

@executor
async def settle(item: str, ctx: WorkflowContext[None]) -> bool:
    if item == "bad":
        raise ValueError("No such account.")
    return await ctx.ask(item, bool)

@executor
async def report(answers: list[bool]) -> int:
    return sum(answers)

batch = WorkflowBuilder(read).add_map(read, settle, report).build()
"""


def test_a_run_that_fails_still_shows_the_requests_that_wait(agentflow, tmp_path):
    (tmp_path / "flow.py").write_text(BATCH)
    done = agentflow("run", "flow.py:batch", "one two bad", "--store", "db", "--run-id", "r")
    first, second = re.findall(r"--answer (\S+)", done.stdout)
    assert (done.returncode, "No such account." in done.stderr) == (1, True)
    done = agentflow("resume", "flow.py:batch", "r", "--store", "db", "--answer", first)
    assert (done.returncode, re.findall(r"--answer (\S+)", done.stdout)) == (1, [second])


def test_resuming_a_run_that_has_ended_says_so(agentflow, tmp_path):
    (tmp_path / "flow.py").write_text(REVIEW)
    agentflow("run", "flow.py:doubling", '{"count": 2}', "--store", "db", "--run-id", "r")
    done = agentflow("resume", "flow.py:doubling", "r", "--store", "db")
    assert (done.returncode, done.stdout) == (0, "")
    assert "had already ended" in done.stderr


def test_a_typed_dict_is_read_as_an_answer(agentflow, tmp_path):
    (tmp_path / "flow.py").write_text(REVIEW)
    done = agentflow("run", "flow.py:order", "x", "--store", "db")
    assert '"count"' in done.stdout
    assert agentflow(*answering(done, """'{"count": 2}'""")).stdout == "{'count': 2}\n"


@pytest.mark.parametrize("target", ["text", "opaque"])
def test_a_question_has_no_hint_if_none_would_help(agentflow, tmp_path, target):
    (tmp_path / "flow.py").write_text(REVIEW)
    done = agentflow("run", f"flow.py:{target}", "x", "--store", "db")
    assert done.stdout.startswith("ask asks: Well?\nTo answer: ")


def test_a_request_with_no_terminal_and_no_store_is_an_error(agentflow):
    assert "--store" in agentflow.refusal("run", GAME, '"start"')


def test_runs_are_listed_shown_forked_pruned_and_deleted(agentflow):
    def runs(*arguments):
        done = agentflow("runs", *arguments)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    assert "no store" in agentflow.refusal("runs", "list")
    agentflow("run", "tests.flows:counting", "go", "--store", "agentflow.db", "--run-id", "r")
    assert runs("fork", "r", "--checkpoint", "2", "--run-id", "copy") == "copy\n"
    assert agentflow("resume", "tests.flows:counting", "copy").stdout.split("\n\n")[0] == "12"
    runs("prune", "r", "--keep", "2")
    shown = json.loads(runs("show", "r", "--json"))
    assert [point["id"] for point in shown["checkpoints"]] == [3, 4]
    assert "The final count is 12" in runs("show", "r")
    assert "no checkpoint 0" in agentflow.refusal("runs", "fork", "r", "--checkpoint", "0")
    runs("delete", "r")
    assert [line.split()[:3] for line in runs("list").splitlines()[1:]] == [
        ["copy", "workflow", "idle"]
    ]


def test_a_run_at_a_limit_goes_on_under_a_higher_one_and_keeps_the_others(agentflow):
    def answer(body):
        return text_chunks('{"score": 10, "reason": ""}' if "response_format" in body else "Hello")

    with serving(answer) as server:
        options = ["--store", "agentflow.db", "--model", "m", "--base-url", server.url]
        limits = ["--max-model-calls", "1", "--max-tokens", "9999"]
        stopped = agentflow.refusal("run", "translate", "Hi", "--run-id", "r", *limits, *options)
        assert stopped.endswith("with a higher --max-model-calls.")
        assert "failed" in agentflow("runs", "list", "--status", "failed").stdout
        resumed = agentflow("resume", "translate", "r", "--max-model-calls", "2", *options)
    assert ("Passed" in resumed.stdout, resumed.stderr, len(server.bodies)) == (True, "", 2)
    assert "max_model_calls=2, max_tokens=9999" in agentflow("runs", "show", "r").stdout
    assert "failed" not in agentflow("runs", "list", "--status", "failed").stdout


def test_deps_are_made_from_the_metadata_at_each_command(agentflow, tmp_path):
    (tmp_path / "app.py").write_text(
        "from agentflow import *\n"
        "def greet(text: str, ctx: WorkflowContext[None]) -> str: return f'{text}, {ctx.deps}'\n"
        "def deps(metadata): return metadata['user'].title()\n"
        "flow = WorkflowBuilder(executor(greet)).build()\n"
    )
    shared = "--store", "db", "--deps", "app.py:deps", "--quiet"
    first = agentflow(
        "run", "app.py:flow", "Hi", "--run-id", "r", "--metadata", "user=ada", *shared
    )
    second = agentflow("resume", "app.py:flow", "r", "--message", "Well", *shared)
    third = agentflow("chat", "app.py:flow", "--run-id", "r", *shared, input=b"Bye")
    assert (first.stdout + second.stdout + third.stdout).split("\n") == [
        "Hi, Ada",
        "Well, Ada",
        "Bye, Ada",
        "",
    ]
