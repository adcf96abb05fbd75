"""Requests in the forms that Open WebUI 0.12's source builds, with words of our own in them."""

import json

import pytest

from agentflow import ToolCall, ToolContext
from agentflow.testing import ScriptedClient
from tests.kit import chain
from tests.server.served import game
from tests.server.shop import PAID, at_rest, authenticate, payments, serving, signed
from tests.server.test_retries import deltas, reply, user

pytestmark = pytest.mark.usefixtures("folder")


def task(key, history):
    """It sends one for a title, one for tags and one for follow-ups, with no stream."""
    said = "\n".join(f"{m['role'].upper()}: {m['content']}" for m in history)
    asked = (
        f'### Task:\nName it.\n### Output:\nJSON format: {{ "{key}": "..." }}\n### Chat History:\n'
    )
    return user(f"{asked}<chat_history>\n{said}\n</chat_history>")


def with_passages(text):
    """Only the last message has them, and only while it is the last."""
    return f'### Task:\nUse these.\n<context>\n<source id="1">Terms</source>\n</context>\n\n{text}'


class Chat:
    """It streams, keeps only `content`, and trims that."""

    def __init__(self, server, model="shop", has_file=False):
        self.http, self.model, self.has_file, self.history = server.http, model, has_file, []

    async def say(self, text):
        system = {"role": "system", "content": f"It is minute {len(self.history)}."}
        last = user(with_passages(text) if self.has_file else text)
        coming = deltas(self.http, system, *self.history, last, model=self.model)
        said = "".join([delta.get("content", "") async for delta in coming]).strip()
        self.history += [user(text), {"role": "assistant", "content": said}]
        self.asides = [
            json.loads(
                (await reply(self.http, task(key, self.history), model=self.model))["content"]
            )
            for key in ("title", "tags", "follow_ups")
        ]
        return said


@pytest.mark.parametrize("has_file", [False, True])
async def test_an_approval_is_asked_and_answered_in_words(has_file):
    async with serving(chat_style="plain") as server:
        chat = Chat(server, has_file=has_file)
        asked = await chat.say("Refund 7")
        assert asked.startswith(
            'That needs a yes. \n\nbilling wants to call:\n\n    refund {"order": 7}'
        )
        assert (chat.asides, payments()) == ([{"title": "Refund 7"}, {}, {}], [])
        before = chat.history[:]
        assert await chat.say("Yes, please!") == PAID.strip()
        chat.history = before  # its button to regenerate
        assert await chat.say("Yes, please!") == PAID.strip()
        await chat.say("Refund 8")
        assert "refused" in await chat.say("no")
        assert (len(await server.store.list_runs()), len(payments())) == (1, 1)


async def test_other_words_refuse_the_call_and_reach_the_agent():
    async with serving(chat_style="plain") as server:
        await (chat := Chat(server)).say("Refund 7")
        assert "'Yes, but only half'" in await chat.say("Yes, but only half")
    assert payments() == []


async def test_a_yes_approves_nothing_that_was_not_shown():
    async with serving(chat_style="plain") as server:
        await (chat := Chat(server)).say("Hello")
        [run] = await server.store.list_runs()
        await server.http.post(f"/runs/{run.id}/messages", json={"input": "Refund 7"})
        await at_rest(server.http, run.id)
        await chat.say("yes")
    assert payments() == []


async def test_a_wrong_answer_is_explained_and_can_be_given_again():
    async with serving(game(), chat_style="plain") as server:
        chat = Chat(server, "guess")
        assert "Answer with a number." in await chat.say('"start"')
        assert "Your answer needs int" in await chat.say("Forty-two")
        assert await chat.say("42") == "42 found in 1 tries"


async def test_a_customer_waits_for_staff_and_then_hears_the_outcome():
    async with serving(chat_style="plain", authenticate=authenticate) as server:
        server.http.headers.update(signed("guest"))
        assert "waits for someone's approval" in await (chat := Chat(server)).say("Refund 7")
        assert "waits for someone's approval" in await chat.say("yes")
        [request], as_boss = await server.store.list_requests(), {"headers": signed("boss")}
        answer = {"request_id": request.id, "value": True}
        await server.http.post(f"/runs/{request.run_id}/responses", json=answer, **as_boss)
        await at_rest(server.http, request.run_id)
        assert (await chat.say("And now?")).startswith(PAID)
    assert len(payments()) == 1


@pytest.mark.parametrize("style", ["tools", "plain"])
async def test_housekeeping_starts_no_run(style):
    choice = [
        {"role": "system", "content": "Available Tools: []"},
        user("History:\nQuery: Voucher"),
    ]
    async with serving(chat_style=style) as server:
        assert await reply(server.http, task("title", [user("Voucher")]))
        assert (await reply(server.http, *choice))["content"] == '{"tool_calls": []}'
        assert await server.store.run_ids() == []
        assert "I heard" in (await reply(server.http, user("### Task: say hello")))["content"]


async def test_a_user_can_drop_a_question_that_takes_no_free_text():
    async def book(ctx: ToolContext) -> int:
        return await ctx.ask("How many?", int)

    client = ScriptedClient(ToolCall("book"), "As you wish.")
    async with serving(chain(client.as_agent(tools=[book])), chat_style="plain") as server:
        assert "How many?" in await (chat := Chat(server, "workflow")).say("A table")
        assert await chat.say("Never mind.") == "As you wish."
