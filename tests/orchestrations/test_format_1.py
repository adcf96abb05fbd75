"""The recipes' runs as format 1 stored them. `format_1/write.py` shows how they came about."""

import shutil
from pathlib import Path

import pytest

from agentflow import Limits, RunStatus, ToolApprovalRequest
from agentflow.stores import SQLiteStore
from orchestrations.recipes.translate import Translation, translate
from orchestrations.recipes.triage import triage
from tests.kit import Scripted, warnings_in
from tests.orchestrations.format_1.write import verdict

BEST = "It has rained on the coast since Monday."
REPLIES = [
    *(BEST, verdict(8)),
    *("It rains since Monday on the coast.", verdict(4)),
    *("Rain since Monday on the coast.", verdict(6)),
]


@pytest.fixture
def stored(tmp_path):
    return SQLiteStore(shutil.copy(Path(__file__).with_name("format_1") / "runs.db", tmp_path))


@pytest.mark.parametrize("paid", range(len(REPLIES) + 1))
async def test_a_translation_ends_with_its_best_draft_and_pays_only_for_the_rest(stored, paid):
    model = Scripted(*REPLIES[paid:])
    run = await translate(model).resume(f"translate-{paid}", store=stored, limits=Limits())
    assert run.outputs == [Translation(BEST, 8, "why 8", passed=False, rounds=3)]
    assert (run.status, run.usage.model_calls) == (RunStatus.IDLE, len(REPLIES))


async def test_a_refund_that_waited_for_approval_is_made(stored):
    model = Scripted("It is on its way back to you.")
    run = await triage(model).get_run("triage", store=stored)
    [request] = run.pending_requests
    assert request.data == ToolApprovalRequest("refund", {"order": 1002, "amount": 89})
    await run.resume(responses={request.id: True})
    assert model.requests[0].messages[-1].tool_results[0].text == "Refunded 89.00 for order 1002."
    assert (run.text, warnings_in(run.events)) == ("It is on its way back to you.", [])
