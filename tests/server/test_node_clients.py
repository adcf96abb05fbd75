"""The protocols' own JavaScript clients, each in a process of Node."""

import json
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import pytest

from tests.server.shop import PAID, payments, signed
from tests.services import node_with_packages, until

FOLDER = Path(__file__).with_name("node")


@pytest.fixture
def connect(shop_server):
    def connect(protocol, workflow="shop", caller="ann", sending="automatic"):
        url, thread = f"{shop_server.url}/{protocol.replace('_', '-')}/{workflow}", uuid4().hex
        command = [node_with_packages(FOLDER), FOLDER / f"{protocol}.mjs", url, thread, caller]
        command.append(sending)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = stack.enter_context(subprocess.Popen(command, **pipes))
        stack.callback(process.kill)

        def do(*command):
            print(json.dumps(command), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        do.run = lambda: shop_server.http.get(f"/runs/{thread}", headers=signed(caller)).json()
        do.as_staff = lambda value: answer_as_staff(do.run(), value)
        return do

    def answer_as_staff(run, value):
        answer = {"request_id": run["requests"][0]["id"], "value": value}
        path = f"/runs/{run['id']}/responses"
        shop_server.http.post(path, json=answer, headers=signed("boss")).raise_for_status()

    with ExitStack() as stack:
        yield connect


def words(state):
    return [(m.get("name"), m["content"]) for m in state["messages"] if m.get("content")]


def parts(state):
    return [
        p for p in state["messages"][-1]["parts"] if p["type"] not in ("step-start", "data-event")
    ]


@pytest.mark.servers
def test_ag_ui_holds_a_conversation_with_an_approval_across_a_restart(connect, shop_server):
    do = connect("ag_ui")
    asked = do("say", "Refund 7")
    [interrupt] = asked["events"][-1]["outcome"]["interrupts"]
    call = asked["messages"][-1]["toolCalls"][0]
    assert (interrupt["toolCallId"], call["function"]["name"]) == (call["id"], "refund")
    assert words(asked)[-1] == ("billing", "That needs a yes. ")

    shop_server.restart()
    resume = {"resume": [{"interruptId": interrupt["id"], "status": "resolved", "payload": True}]}
    done = do("run", resume)
    assert (done["error"], done["events"][-1]["outcome"]) == (None, {"type": "success"})
    assert words(done)[-3:] == [
        ("billing", "That needs a yes. "),
        (None, "Refunded order 7."),
        ("billing", PAID),
    ]
    assert do("run", resume)["messages"] == done["messages"]
    assert "know ['Refunded order 7.']" in words(do("say", "Thanks"))[-1][1]
    assert len(payments(shop_server.folder)) == 1


def test_ag_ui_stops_a_reply_and_gets_the_rest_when_it_runs_again(connect, shop_server):
    (hold := shop_server.folder / "hold").touch()
    do = connect("ag_ui")
    assert words(do("say", "Voucher", True))[-1][1].startswith("Mailed")
    until(lambda: do.run()["status"] == "cancelled")
    hold.unlink()
    said = [text for name, text in words(do("run")) if name == "billing"]
    assert said == ["Mailed voucher V1. It is on its way to your card. "]
    assert len(payments(shop_server.folder)) == 1


def test_ag_ui_is_not_left_with_a_reply_that_broke(connect):
    state = connect("ag_ui")("say", "Stumble")
    assert "This " in str(state["events"])
    assert (state["error"], words(state)[-2:]) == (
        None,
        [(None, "billing has taken over."), ("billing", "I heard ['Stumble'] and know [] ")],
    )


def test_ag_ui_shows_a_customer_what_followed_someone_elses_approval(connect, shop_server):
    do = connect("ag_ui", caller="guest")
    [interrupt] = do("say", "Refund 7")["events"][-1]["outcome"]["interrupts"]
    entry = {"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}
    assert interrupt["metadata"]["can_answer"] is False
    assert "403" in do("run", {"resume": [entry]})["error"]
    do.as_staff(True)
    after = do("run", {"resume": [{"interruptId": interrupt["id"], "status": "cancelled"}]})
    assert [text for name, text in words(after) if name] == ["That needs a yes. ", PAID]


@pytest.mark.servers
def test_the_ai_sdk_holds_a_conversation_with_an_approval_across_a_restart(connect, shop_server):
    do = connect("ai_sdk")
    *_, explanation, call = parts(do("say", "Refund 7"))
    assert explanation["providerMetadata"]["agentflow"]["author"] == "billing"
    assert (call["type"], call["state"], call["input"]) == (
        "tool-refund",
        "approval-requested",
        {"order": 7},
    )

    shop_server.restart()
    done = do("decide", True)
    *_, call, reply = parts(done)
    assert (done["error"], call["output"], reply["text"]) == (None, "Refunded order 7.", PAID)
    *_, call, reply = parts(do("regenerate"))
    assert (call["state"], reply["text"]) == ("output-available", PAID)
    assert "know ['Refunded order 7.']" in parts(do("say", "Thanks"))[-1]["text"]

    do("say", "Refund 8")
    *_, call, reply = parts(do("decide", False, "Too old."))
    assert (call["state"], "Too old." in reply["text"]) == ("output-denied", True)
    assert len(payments(shop_server.folder)) == 1


def test_the_ai_sdk_stops_retries_and_edits(connect, shop_server):
    (hold := shop_server.folder / "hold").touch()
    do = connect("ai_sdk")
    do("sayAndStop", "Voucher")
    until(lambda: do.run()["status"] == "cancelled")
    hold.unlink()
    assert parts(do("regenerate"))[-1]["text"].startswith("Mailed voucher V1. It is on its way")
    assert len(payments(shop_server.folder)) == 1

    first, _, second, _ = do("say", "Two")["messages"]
    edited = do("say", "Three", {"messageId": second["id"]})
    assert parts(edited)[-1]["text"].startswith("I heard ['Voucher', 'Three']")
    edited = do("say", "One", {"messageId": first["id"]})
    assert parts(edited)[-1]["text"] == "I heard ['One'] and know [] "


def test_the_ai_sdk_shows_news_once_however_often_it_polls(connect):
    do = connect("ai_sdk", caller="guest")
    do("say", "Refund 7")
    do("poll")
    do.as_staff(True)
    assert parts(do("poll"))[-1]["text"] == PAID
    thanked = do("say", "Thanks")
    assert [part["text"][:7] for part in parts(thanked)] == ["I heard"]
    shown = [part for message in thanked["messages"] for part in message["parts"]]
    assert [p["data"]["type"] for p in shown if p["type"] == "data-event"] == ["HandoffEvent"]

    do("say", "Refund 8")
    do.as_staff(True)
    do("poll")
    asked = parts(do("say", "Refund 9"))
    assert parts(do("poll")) == asked
    assert [part.get("state") for part in asked] == ["done", "approval-requested"]


def test_the_ai_sdk_shows_news_that_it_did_not_poll_for_in_the_next_reply(connect):
    do = connect("ai_sdk", caller="guest")
    do("say", "Refund 7")
    do.as_staff(True)
    until(lambda: do.run()["status"] == "idle")
    call, paid, _ = parts(do("say", "Thanks"))
    assert (call["output"], paid["text"]) == ("Refunded order 7.", PAID)


def test_the_ai_sdk_is_shown_the_outcome_of_an_approval_that_it_answers_too_late(
    connect, shop_server
):
    do = connect("ai_sdk")
    do("say", "Refund 7")
    do.as_staff(False)
    for state in (do("decide", True), do("poll")):
        assert (state["error"], parts(state)[-2]["state"]) == (None, "output-denied")
    assert payments(shop_server.folder) == []


def test_the_ai_sdk_is_told_that_its_answer_to_a_question_came_too_late(connect):
    do = connect("ai_sdk", "guess")
    do("say", '"start"')
    do.as_staff(42)
    for state in (do("answer", 41), do("poll")):
        assert state["error"] is None
        question, outcome = parts(state)
        assert (question["state"], outcome["text"]) == ("output-error", "42 found in 1 tries")
        assert "too late" in question["errorText"]


def test_the_ai_sdk_answers_the_next_question_after_a_late_answer(connect):
    do = connect("ai_sdk", "guess")
    do("say", '"start"')
    do("answer", 40)
    do.as_staff(50)
    do("answer", 41)
    *questions, outcome = parts(do("answer", 42))
    assert [each["state"] for each in questions] == [
        "output-available",
        "output-error",
        "output-available",
    ]
    assert outcome["text"] == "42 found in 3 tries"


def test_the_ai_sdk_tells_an_agents_tool_named_answer_from_a_question(connect):
    do = connect("ai_sdk")
    said, polled = do("say", "Quiz"), do("poll")
    assert (parts(said)[-2]["type"], parts(said)[-2]["output"]) == ("tool-answer", "Blue.")
    assert (polled["error"], parts(polled)) == (None, parts(said))


@pytest.mark.parametrize("cause", ["edit", "cancel"])
def test_the_ai_sdk_is_not_offered_an_approval_that_was_withdrawn(connect, shop_server, cause):
    do = connect("ai_sdk")
    do("say", "Hi")
    edited = {"messageId": do("say", "Refund 7")["messages"][2]["id"]}
    if cause == "cancel":
        shop_server.http.post(f"/runs/{do.run()['id']}/cancel", headers=signed("ann"))
        until(lambda: do.run()["status"] == "cancelled")
    asked = parts(do("say", "Refund 8", edited if cause == "edit" else {}))
    assert [part["input"] for part in asked if "approval" in part] == [{"order": 8}]
    assert parts(do("decide", True))[-2]["output"] == "Refunded order 8."


def test_an_edit_does_not_make_the_agent_forget_what_staff_approved(connect, shop_server):
    do = connect("ai_sdk", caller="guest")
    edited = {"messageId": do("say", "Refund 7")["messages"][0]["id"]}
    do.as_staff(True)
    until(lambda: do.run()["status"] == "idle")
    state = do("say", "Money back", edited)
    call, paid, reply = parts(state)
    assert (call["output"], paid["text"]) == ("Refunded order 7.", PAID)
    assert "'Refunded order 7.']" in reply["text"]
    assert "could not go back" in str(state["messages"][-1])


def test_an_edit_goes_back_past_an_approval_that_its_client_gave(connect):
    do = connect("ai_sdk")
    edited = {"messageId": do("say", "Refund 7")["messages"][0]["id"]}
    do("decide", True)
    assert parts(do("say", "Hello", edited))[-1]["text"] == "I heard ['Hello'] and know [] "


def test_the_ai_sdk_sends_an_approval_after_a_poll(connect):
    do = connect("ai_sdk")
    asked = do("say", "Refund 7")["messages"][-1]["parts"]
    assert do("poll")["messages"][-1]["parts"] == asked
    assert parts(do("decide", True))[-1]["text"] == PAID


def test_the_ai_sdk_sends_an_inner_agents_approval_as_the_manual_shows(connect):
    do = connect("ai_sdk", "delegates", sending="by hand")
    do("say", "Go")
    state = do("decideAndSend", True)
    assert (state["error"], parts(state)[-1]["text"]) == (None, "The clerk is done.")


def test_the_ai_sdk_sends_an_approval_once_though_nothing_follows_it(connect):
    do = connect("ai_sdk", "asks_twice")
    do("say", "Go")
    do.as_staff("Ann")
    until(lambda: any(request["is_approval"] for request in do.run()["requests"]))
    do("poll")
    assert (do("decide", True)["requests"], do.run()["status"]) == (3, "idle")


def test_the_ai_sdk_follows_the_work_that_an_earlier_answer_began(connect, shop_server):
    do = connect("ai_sdk")
    do("say", "Refund 7")
    (hold := shop_server.folder / "hold").touch()
    do.as_staff(True)
    state = do("decideAndStop", False, "Refunded")
    hold.unlink()
    assert (state["error"], parts(state)[-2]["output"]) == (None, "Refunded order 7.")


def test_the_ai_sdk_gets_a_whole_reply_though_its_ids_come_again(connect, shop_server):
    do = connect("ai_sdk")
    first = do("say", "Hi")["messages"][-1]["parts"]
    shop_server.http.delete(f"/runs/{do.run()['id']}", headers=signed("ann")).raise_for_status()
    second = do("say", "Hi")["messages"][-1]["parts"]
    assert [part["type"] for part in second] == [part["type"] for part in first]


def test_a_poll_that_stops_leaves_the_work_that_staff_approved(connect, shop_server):
    do = connect("ai_sdk", caller="guest")
    do("say", "Refund 7")
    (hold := shop_server.folder / "hold").touch()
    do.as_staff(True)
    do("pollAndStop", "Refunded")
    time.sleep(0.5)  # for the server to notice
    hold.unlink()
    assert until(lambda: (status := do.run()["status"]) != "running" and status) == "idle"


def test_the_ai_sdk_is_not_left_with_a_reply_that_broke(connect):
    texts = [part["text"] for part in parts(connect("ai_sdk")("say", "Stumble")) if "text" in part]
    assert texts == ["I heard ['Stumble'] and know [] "]


def test_the_ai_sdk_answers_a_question_as_a_tool_or_in_words(connect):
    do = connect("ai_sdk", "guess")
    assert parts(do("say", '"start"'))[-1]["input"]["response_schema"] == {"type": "integer"}
    assert "needs int" in do("say", "Many")["error"]
    assert parts(do("say", "41"))[-1]["type"] == "tool-answer"
    assert parts(do("answer", 42))[-1]["text"] == "42 found in 2 tries"
