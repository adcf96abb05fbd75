"""The ways in which a chat client could pay twice, or lose its conversation."""

import base64
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import partial
from itertools import count

import anyio
import openai
import pytest

from agentflow import FileContent, ModelError, RequestPort, ToolCall
from agentflow.server.protocols import streams
from agentflow.stores import MemoryStore, SQLiteStore
from orchestrations import SequentialBuilder
from tests.kit import Answering, chain
from tests.server.served import Served, speak
from tests.server.shop import PAID, TARGET, at_rest, data_in, eventually, payments, serving
from tests.services import until

PATH = "/v1/chat/completions"

pytestmark = [pytest.mark.servers, pytest.mark.usefixtures("folder")]


def user(text):
    return {"role": "user", "content": text}


def result(message, text):
    return {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": text}


async def post(http, *messages, model="shop", headers=None):
    return await http.post(PATH, json={"model": model, "messages": messages}, headers=headers)


async def reply(http, *messages, **options):
    return (
        (await post(http, *messages, **options)).raise_for_status().json()["choices"][0]["message"]
    )


async def deltas(http, *messages, model="shop"):
    body = {"model": model, "messages": messages, "stream": True}
    async with http.stream("POST", PATH, json=body) as response:
        async for line in response.aiter_lines():
            if line.startswith("data: {"):
                yield json.loads(line[6:])["choices"][0]["delta"]


async def leave_at_first_words(server, folder, *messages):
    """Gives what the client has of the reply."""

    async def is_cancelled():
        return any(run.status.value == "cancelled" for run in await server.store.list_runs())

    (folder / "hold").touch()
    async with aclosing(deltas(server.http, *messages)) as coming:
        first = await anext(coming)
    await eventually(is_cancelled)
    (folder / "hold").unlink()
    return first


@pytest.mark.parametrize(
    ("how", "turn", "stream"),
    [(signal.SIGKILL, 1, False), (signal.SIGTERM, 2, False), (signal.SIGKILL, 2, True)],
)
def test_the_sdk_retries_across_the_death_of_its_server(folder, how, turn, stream):
    server = Served(folder, [TARGET], "--drain-seconds", "0")
    sdk = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=8)

    def complete():
        if not stream:
            return sdk.chat.completions.create(model="shop", messages=messages).choices[0].message
        with sdk.chat.completions.stream(model="shop", messages=messages) as events:
            return events.get_final_completion().choices[0].message

    try:
        messages = [user("Hello")] * (turn == 2)
        messages += [*([complete()] if messages else []), user("Voucher")]
        (folder / "hold").touch()
        with ThreadPoolExecutor() as pool:
            first = pool.submit(complete)
            until(lambda: payments() and "Mailed" in str(server.logged()))
            server.process.send_signal(how)
            server.process.wait()
            (folder / "hold").unlink()
            server.restart()
            said = complete() if first.exception() else first.result()  # a stream is not retried
        assert said.content == "Mailed voucher V1. It is on its way to your card. "
        assert (len(server.http.get("/runs").json()["runs"]), len(payments())) == (1, 1)
    finally:
        server.kill()


async def test_a_retry_may_reach_another_server_while_the_first_still_works(folder):
    stores, replies = [SQLiteStore(folder / "db") for _ in range(2)], []

    async def ask(server, retries):
        replies.append(
            await reply(server.http, user("Voucher"), headers={"X-Stainless-Retry-Count": retries})
        )

    async def is_paid():
        return payments()

    (folder / "hold").touch()
    async with serving(store=stores[0]) as one, serving(store=stores[1]) as other:
        async with anyio.create_task_group() as second:
            async with anyio.create_task_group() as first:
                first.start_soon(ask, one, "0")
                await eventually(is_paid)
                second.start_soon(ask, other, "1")
                await anyio.sleep(0.3)
                first.cancel_scope.cancel()  # as its timeout would
            await anyio.sleep(0.3)
            (folder / "hold").unlink()
        assert len(await stores[0].list_runs()) == 1
    assert ([each["content"][:6] for each in replies], len(payments())) == (["Mailed"], 1)


@pytest.mark.parametrize("turn", [1, 2])
@pytest.mark.parametrize("history", ["no reply", "part of the reply", "an empty reply"])
async def test_a_client_that_left_and_adds_a_line_gets_no_second_voucher(folder, turn, history):
    async with serving() as server:
        earlier = [user("Hello"), await reply(server.http, user("Hello"))] if turn == 2 else []
        part = await leave_at_first_words(server, folder, *earlier, user("Voucher"))
        kept = {
            "no reply": [],
            "part of the reply": [part],
            "an empty reply": [part | {"content": ""}],
        }
        messages = [*earlier, user("Voucher"), *kept[history], user("Is my voucher coming?")]
        said = await reply(server.http, *messages)
        assert "know ['Mailed voucher V1.']" in said["content"]
        assert (
            "'Bye'] and know ['Mailed"
            in (await reply(server.http, *messages, said, user("Bye")))["content"]
        )
    assert len(payments()) == 1


async def test_a_message_that_takes_the_place_of_one_whose_tool_ran_hears_of_that(folder):
    async with serving() as server:
        earlier = [user("Hello"), await reply(server.http, user("Hello"))]
        await leave_at_first_words(server, folder, *earlier, user("Voucher"))
        said = await reply(server.http, *earlier, user("A voucher, please"))
    assert ("know ['Mailed" in said["content"], len(payments())) == (True, 1)


async def test_a_delivered_turn_is_made_again_only_if_it_ran_no_tool():
    async with serving() as server:
        earlier = [user("Hello"), await reply(server.http, user("Hello"))]
        for text, runs in [("More", 2), ("Voucher", 3)]:
            assert await reply(server.http, *earlier, user(text)) == await reply(
                server.http, *earlier, user(text)
            )
            assert len(await server.store.list_runs()) == runs
    assert len(payments()) == 1


async def test_an_idempotency_key_tells_a_retry_from_a_request_with_the_same_words():
    async with serving() as server:
        for key, paid in [("a", 1), ("a", 1), ("b", 2)]:
            await reply(server.http, user("Voucher"), headers={"Idempotency-Key": key})
            assert len(payments()) == paid


async def test_a_turn_that_failed_after_its_tool_goes_on_when_it_is_sent_again():
    sent, numbers = [], count()

    async def answer(request, write):
        if request.messages[-1].role != "tool":
            return [ToolCall("mail")]
        if not next(numbers):
            raise ModelError("It is down.")
        return "Mailed."

    def mail() -> None:
        sent.append(1)

    async with serving(chain(Answering(answer).as_agent(tools=[mail]), name="shop")) as server:
        assert (await post(server.http, user("Go"))).status_code == 502
        assert ((await reply(server.http, user("Go")))["content"], sent) == ("Mailed.", [1])


async def test_words_beside_a_gated_call_are_in_its_reply_and_not_in_the_next():
    async with serving() as server:
        asked = await reply(server.http, user("Refund 7"))
        done = await reply(server.http, user("Refund 7"), asked, result(asked, "true"))
    assert (asked["content"], done["content"]) == ("That needs a yes. ", PAID)


@pytest.mark.parametrize("route", ["chat", "runs"])
async def test_an_approval_for_a_cancelled_run_pays_nothing_until_that_is_resumed(route):
    async def approve():
        if route == "chat":
            return await post(server.http, user("Refund 7"), asked, result(asked, "true"))
        answer = {"request_id": asked["tool_calls"][0]["id"], "value": True}
        return await server.http.post(f"/runs/{run.id}/responses", json=answer)

    async with serving() as server:
        asked = await reply(server.http, user("Refund 7"))
        [run] = await server.store.list_runs()
        await server.http.post(f"/runs/{run.id}/cancel")
        assert (await approve()).status_code == 409
        assert ((await at_rest(server.http, run.id))["status"], payments()) == ("cancelled", [])
        await server.http.post(f"/runs/{run.id}/resume")
        assert (await approve()).is_success
        await at_rest(server.http, run.id)
    assert len(payments()) == 1


async def test_a_chat_goes_on_from_an_approval_that_was_given_elsewhere():
    async with serving() as server:
        asked = await reply(server.http, user("Refund 7"))
        [request] = await server.store.list_requests()
        await server.http.post(
            f"/runs/{request.run_id}/responses", json={"request_id": request.id, "value": True}
        )
        await at_rest(server.http, request.run_id)
        said = await reply(server.http, user("Refund 7"), asked, user("Well?"))
        assert said["content"].startswith(f"{PAID}\n\nI heard")
        assert (len(await server.store.list_runs()), len(payments())) == (1, 1)


async def test_a_system_message_that_holds_the_time_makes_one_conversation():
    def at(time):
        return {"role": "system", "content": f"It is {time}."}

    async with serving() as server:
        first = await reply(server.http, at("9:00"), user("Voucher"))
        second = await reply(server.http, at("9:01"), user("Voucher"), first, user("Which?"))
        [run] = await server.store.list_runs()
        assert "It is 9:01." in str((await server.store.list_calls(run.id))[-1].messages)
    assert "know ['Mailed voucher V1.']" in second["content"]


@pytest.mark.parametrize(
    "builder", [chain, lambda *a, name: SequentialBuilder(*a, name=name).build()]
)
async def test_an_editors_tokens_are_content_while_it_writes(folder, builder):
    async def draft(request, write):
        await write("A draft.")
        return "A draft."

    async def edit(request, write):
        return await speak("The final text", write)

    agents = Answering(draft).as_agent("drafter"), Answering(edit).as_agent("editor")
    (hold := folder / "hold").touch()
    async with serving(builder(*agents, name="shop")) as server:
        content = ""
        async for delta in deltas(server.http, user("Write")):
            if (content := content + delta.get("content", "")).endswith("The "):
                hold.unlink(missing_ok=True)
        assert content == (await reply(server.http, user("Write")))["content"]


async def test_a_stream_says_when_words_that_it_gave_are_void():
    async with serving() as server:
        content = "".join(
            [each.get("content", "") async for each in deltas(server.http, user("Stumble"))]
        )
    assert content.split("\n\n")[1:] == [
        "(That was cut off, and is void.)",
        "I heard ['Stumble'] and know [] ",
    ]


async def test_a_stream_has_its_headers_and_keep_alives_while_a_tool_works(monkeypatch):
    async def answer(request, write):
        return "Done." if request.messages[-1].role == "tool" else [ToolCall("work")]

    async def work() -> None:
        await has_heard.wait()

    assert streams.KEEP_ALIVE <= 15
    monkeypatch.setattr(streams, "KEEP_ALIVE", 0.05)
    has_heard, lines = anyio.Event(), []
    body = {"model": "workflow", "messages": [user("Go")], "stream": True}
    async with (
        serving(chain(Answering(answer).as_agent(tools=[work]))) as server,
        server.http.stream("POST", PATH, json=body) as response,
    ):
        async for line in response.aiter_lines():
            lines.append(line)
            if sum(each.startswith(":") for each in lines) == 2:
                has_heard.set()
    assert lines[-2] == "data: [DONE]"


PDF = base64.b64encode(b"%PDF-1.4").decode()
URL = f"data:application/pdf;base64,{PDF}"


@pytest.mark.parametrize(
    ("path", "part"),
    [
        (PATH, {"type": "file", "file": {"file_data": URL, "filename": "a.pdf"}}),
        (PATH, {"type": "file", "file": {"file_data": PDF, "filename": "a.pdf"}}),
        (
            "/ai-sdk/w",
            {"type": "file", "url": URL, "mediaType": "application/pdf", "filename": "a.pdf"},
        ),
        (
            "/ag-ui/w",
            {
                "type": "document",
                "source": {"type": "data", "value": PDF, "mimeType": "application/pdf"},
                "metadata": {"filename": "a.pdf"},
            },
        ),
    ],
)
async def test_a_pdf_reaches_the_agent(path, part):
    async def answer(request, write):
        return "Read."

    message = {"id": "m", "role": "user", "content": [part], "parts": [part]}
    body = {"model": "w", "id": "t", "threadId": "t", "runId": "r", "messages": [message]}
    async with serving(chain((model := Answering(answer)).as_agent(), name="w")) as server:
        assert "Read." in (await server.http.post(path, json=body)).text
    assert model.requests[0].messages[-1].contents == (
        FileContent(b"%PDF-1.4", "application/pdf", "a.pdf"),
    )


async def test_a_thread_takes_a_double_click_once():
    body = {"threadId": "t", "runId": "r", "messages": [user("Voucher") | {"id": "m"}]}
    ends = []

    async def click():
        ends.append(data_in(await server.http.post("/ag-ui/shop", json=body))[-1]["type"])

    async with serving(store=MemoryStore()) as server, anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(click)
    assert (ends, len(payments())) == (["RUN_FINISHED"] * 3, 1)


async def test_starting_and_sending_are_taken_once_for_each_key():
    key = {"Idempotency-Key": "k"}
    async with serving() as server:
        body = {"workflow": "shop", "input": "Hello"}
        [id] = {
            (await server.http.post("/runs", json=body, headers=key)).json()["id"] for _ in "ab"
        }
        assert (
            await server.http.post("/runs", json=body | {"input": "Other"}, headers=key)
        ).status_code == 409
        await at_rest(server.http, id)
        for _ in range(2):
            await server.http.post(f"/runs/{id}/messages", json={"input": "More"}, headers=key)
        assert len((await at_rest(server.http, id))["outputs"]) == 2


@pytest.mark.parametrize("turn", [1, 2])
@pytest.mark.parametrize("kept", [[], [{"role": "assistant", "content": "Mailed"}]])
async def test_a_reply_that_was_sent_and_never_arrived_leads_to_no_second_voucher(turn, kept):
    async with serving() as server:
        earlier = [user("Hello"), await reply(server.http, user("Hello"))] if turn == 2 else []
        await reply(server.http, *earlier, user("Voucher"))
        await reply(server.http, *earlier, user("Voucher"), *kept, user("Is my voucher coming?"))
    assert len(payments()) == 1


async def test_requests_with_one_key_at_the_same_moment_make_one_run():
    async with serving() as server, anyio.create_task_group() as tasks:
        for _ in range(3):
            ask = partial(reply, server.http, user("Voucher"), headers={"Idempotency-Key": "k"})
            tasks.start_soon(ask)
    assert len(payments()) == 1


async def test_a_history_with_another_system_message_does_not_join_that_run():
    def about(name):
        return {"role": "system", "content": f"You serve {name}."}

    async with serving() as server:
        first = await reply(server.http, about("Ann"), user("Voucher"))
        second = await reply(server.http, about("Bob"), user("Voucher"), first, user("Which?"))
    assert second["content"].endswith("know [] ")


async def test_an_answer_is_the_same_whatever_the_order_of_its_keys():
    async with serving(chain(RequestPort("form", str, dict[str, int]))) as server:
        begun = await server.http.post("/runs", json={"workflow": "workflow", "input": "Well?"})
        run = await at_rest(server.http, begun.json()["id"])
        for value in ({"a": 1, "b": 2}, {"b": 2, "a": 1}):
            answer = {"request_id": run["requests"][0]["id"], "value": value}
            sent = await server.http.post(f"/runs/{run['id']}/responses", json=answer)
            assert sent.status_code == 202


async def test_neither_an_old_tab_nor_an_edited_messages_retry_mails_again():
    async def send(*texts):
        messages = []
        for id, text in texts:
            messages += [
                {"id": f"a{id}", "role": "assistant", "content": "."},
                user(text) | {"id": id},
            ]
        body = {"threadId": "t", "runId": "r", "messages": messages[1:]}
        return await server.http.post("/ag-ui/shop", json=body)

    hello, voucher = ("1", "Hello"), ("2", "Voucher")
    async with serving() as server:
        await send(hello)
        await send(hello, voucher)
        assert "could not go back" in (await send(hello, ("3", "My voucher?"))).text
        assert "Mailed" in (await send(hello, voucher)).text
        assert "know []" in "".join(
            e.get("delta", "") for e in data_in(await send(hello, ("2", "No")))
        )
        assert (await send(hello, voucher)).status_code == 409
        assert (await send(hello, ("4", []))).status_code == 400
    assert len(payments()) == 1
