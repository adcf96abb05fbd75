import json

import pytest

from agentflow import ConfigurationError, Executor, ToolCall, WorkflowBuilder, handler
from agentflow.testing import RecordingClient, ReplayClient, assert_resumes_from_every_checkpoint
from orchestrations.recipes.triage import triage
from tests.flows import answer
from tests.kit import Scripted, chain, relay

KEY = "sk-never-to-be-shown"
REFUND = [
    ToolCall("transfer_to_billing"),
    ToolCall("refund", {"order": 1001, "amount": 5}),
    "Fait, été!",
]


async def test_a_recording_replays_offline_and_holds_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    file, question = tmp_path / "calls.json", f"Refund 1001. My key is {KEY}"
    real = await answer(await triage(RecordingClient(Scripted(*REFUND), file)).run(question), True)
    text = file.read_text(encoding="utf-8")
    assert (KEY in text, "Fait, été!" in text, len(json.loads(text)["calls"])) == (False, True, 3)
    replayed = await answer(await triage(ReplayClient(file)).run(question), True)
    assert (replayed.text, replayed.usage) == (real.text, real.usage)


async def test_a_changed_prompt_fails_with_a_diff(tmp_path):
    file = tmp_path / "calls.json"
    await (
        RecordingClient(Scripted("Hi"), file)
        .as_agent(instructions="One.\nBe brief.\nTwo.")
        .run("Hello")
    )
    with pytest.raises(AssertionError, match=r"\n-Be brief.*\n\+Be kind"):
        await ReplayClient(file).as_agent(instructions="One.\nBe kind.\nTwo.").run("Hello")


def test_another_file_is_neither_read_nor_written_over(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("My notes")
    for make in (ReplayClient, lambda path: RecordingClient(Scripted(), path)):
        with pytest.raises(ConfigurationError, match="no recording"):
            make(notes)


async def test_the_helper_passes_a_sound_workflow_and_calls_its_model_once():
    client = Scripted(*REFUND)
    run = await assert_resumes_from_every_checkpoint(
        lambda: triage(client), "Refund", answer=lambda _: True
    )
    assert (run.text, len(client.requests)) == (REFUND[-1], 3)


async def test_the_helper_finds_state_that_no_checkpoint_holds():
    class Leaky(Executor):
        def __init__(self):
            super().__init__("leaky")
            self.seen = []

        @handler
        async def take(self, text: str) -> str | int:
            self.seen.append(text)
            return len(self.seen) if "other" in text else text

    def build():
        return WorkflowBuilder(Leaky()).add_chain(["leaky", relay("other"), "leaky"]).build()

    with pytest.raises(AssertionError, match=r"after step 0, the run is IDLE with \[1\]"):
        await assert_resumes_from_every_checkpoint(build, "x")
    await assert_resumes_from_every_checkpoint(lambda: chain(relay("a"), relay("b")), "x")
