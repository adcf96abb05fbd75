"""`--file` and `--output`."""

import pytest

FLOW = """
from agentflow import Document, WorkflowBuilder, WorkflowContext, executor

def only(function):
    return WorkflowBuilder(executor(function)).build()

@only
async def copy(document: Document) -> Document:
    return Document(document.text + document.name)

@only
async def text(text: str) -> str:
    return repr(text)

@only
async def failing(text: str, ctx: WorkflowContext[None, str]) -> None:
    await ctx.yield_output(text)
    raise ValueError("no")

@only
async def asking(text: str, ctx: WorkflowContext[None]) -> str:
    return await ctx.ask(text, str)

@only
async def number(text: str) -> int:
    return 1
"""
SAVED = "\ufeff\r\n  Ça \u2068va\u2069\r\n\r\n".encode()


@pytest.fixture
def out(tmp_path):
    (tmp_path / "flow.py").write_text(FLOW)
    (tmp_path / "in.md").write_bytes(SAVED)
    (out := tmp_path / "out.md").write_text("old")
    return out


def test_a_document_goes_in_and_out_byte_for_byte(agentflow, out):
    out.chmod(0o640)
    (link := out.with_name("link.md")).symlink_to(out)
    done = agentflow("run", "flow.py:copy", "--file", "in.md", "--output", "link.md")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert (out.read_bytes(), out.stat().st_mode & 0o777) == (SAVED + b"in.md", 0o640)
    assert link.is_symlink()
    assert not [*out.parent.glob(".*.tmp")]


def test_a_node_that_takes_text_gets_it_with_plain_line_ends(agentflow, out):
    agentflow("run", "flow.py:text", "--file", "in.md", "--output", "out.md")
    assert out.read_text(encoding="utf-8") == repr("  Ça \u2068va\u2069")


@pytest.mark.parametrize(("target", "cause"), [("failing", "no"), ("number", "gave no text")])
def test_a_run_that_does_not_end_well_leaves_the_file_alone(agentflow, out, target, cause):
    assert cause in agentflow.refusal("run", f"flow.py:{target}", "x", "--output", "out.md")
    assert out.read_text() == "old"


def test_a_paused_run_writes_once_it_is_resumed(agentflow, out):
    paused = agentflow("run", "flow.py:asking", "x", "--store", "db", "--output", "out.md")
    assert (out.read_text(), "not written until" in paused.stderr) == ("old", True)
    agentflow(*paused.stdout.split("To answer: agentflow ")[1].replace("JSON", "new").split())
    assert out.read_text() == "new"


@pytest.mark.parametrize("output", ["nowhere/out.md", ".", "in.md/out.md"])
def test_a_place_that_cant_be_written_is_refused_before_the_run(agentflow, out, output):
    assert "can't be written" in agentflow.refusal(
        "run", "flow.py:failing", "x", "--output", output
    )


@pytest.mark.parametrize("data", [b"one\ntwo \xe9\n", b"one\n\0"])
def test_a_file_that_is_not_text_is_refused_with_its_line(agentflow, out, data):
    out.write_bytes(data)
    assert "'out.md', line 2" in agentflow.refusal("run", "flow.py:copy", "--file", "out.md")
