"""Wrote runs.db, with commit f557f0d first on PYTHONPATH. Never run it on later code."""

import json
from contextlib import suppress
from pathlib import Path

import anyio

from agentflow import LimitExceededError, Limits, ToolCall
from agentflow.stores import SQLiteStore
from agentflow.testing import ScriptedClient
from orchestrations.recipes.translate import translate
from orchestrations.recipes.triage import triage

SOURCE = "Il pleut depuis lundi sur la côte."


def verdict(score):
    return json.dumps({"score": score, "reason": f"why {score}"})


async def main():
    store = SQLiteStore(Path(__file__).with_name("runs.db"))
    replies = [
        *("It has rained on the coast since Monday.", verdict(8)),
        *("It rains since Monday on the coast.", verdict(4)),
        *("Rain since Monday on the coast.", verdict(6)),
    ]
    for calls in range(len(replies) + 1):  # stopped before each call, and at the end
        with suppress(LimitExceededError):
            await translate(ScriptedClient(*replies)).run(
                SOURCE,
                store=store,
                run_id=f"translate-{calls}",
                limits=Limits(max_model_calls=calls),
            )
    model = ScriptedClient(
        ToolCall("transfer_to_billing"), ToolCall("refund", {"order": 1002, "amount": 89})
    )
    await triage(model).run("Please refund order 1002.", store=store, run_id="triage")


if __name__ == "__main__":
    anyio.run(main)
