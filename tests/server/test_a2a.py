"""The A2A routes with the SDK's own client, and `A2AAgent` against them and its server."""

from contextlib import asynccontextmanager
from uuid import uuid4

import anyio
import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_data_parts, new_data_part, new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.utils import errors
from starlette.applications import Starlette

from agentflow import (
    AgentResponseUpdateEvent,
    Approve,
    AuthenticationError,
    ExecutorError,
    ToolApprovalRequest,
    ToolCall,
    tool,
)
from agentflow.stores import MemoryStore
from agentflow.testing import ScriptedClient
from orchestrations import SequentialBuilder
from providers import A2AAgent
from tests.kit import chain
from tests.server.served import broken, game
from tests.server.shop import (
    PAID,
    at_rest,
    authenticate,
    listening,
    payments,
    serving,
    shop,
    signed,
)

State = types.TaskState


@asynccontextmanager
async def connected(url, streaming=True):
    async with httpx.AsyncClient(headers=signed("ann"), timeout=30) as http:
        yield await create_client(url, ClientConfig(httpx_client=http, streaming=streaming))


def message(*parts, **ids):
    parts = [types.Part(text=part) if isinstance(part, str) else part for part in parts]
    fields = {"message_id": uuid4().hex, "role": types.Role.ROLE_USER, "parts": parts} | ids
    return types.SendMessageRequest(message=types.Message(**fields))


async def send(client, request):
    """The task afterwards, and what came on the way."""
    news = [each async for each in client.send_message(request)]
    return await client.get_task(types.GetTaskRequest(id=news[0].task.id)), news


def texts(task):
    return [artifact.parts[0].text for artifact in task.artifacts]


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.servers
async def test_a_conversation_with_an_approval_across_a_restart(shop_server, streaming):
    async with connected(url := f"{shop_server.url}/a2a/shop", streaming) as client:
        task, _ = await send(client, first := message("Refund 7"))
    assert task.status.state == State.TASK_STATE_INPUT_REQUIRED
    assert 'refund {"order": 7}' in task.status.message.parts[0].text

    shop_server.restart()
    async with connected(url, streaming) as client:
        assert (await send(client, first))[0].id == task.id
        with pytest.raises(errors.InvalidParamsError, match="yes or no"):
            await send(client, message("Perhaps", task_id=task.id))
        yes = message("Yes", task_id=task.id, context_id=task.context_id)
        for _ in range(2):
            done, news = await send(client, yes)
            assert (done.id, done.status.state) == (task.id, State.TASK_STATE_COMPLETED)
            assert texts(done) == ["That needs a yes. ", PAID]
        assert streaming == any(not each.artifact_update.last_chunk for each in news[1:])
        assert streaming == ("tool_result" in str(news))
        with pytest.raises(errors.UnsupportedOperationError):
            await send(client, message("Yes", task_id=task.id))
        later, _ = await send(client, message("Thanks", context_id=task.context_id))
        assert "know ['Refunded order 7.']" in texts(later)[0]
        listed = await client.list_tasks(types.ListTasksRequest(context_id=task.context_id))
        assert [each.id for each in listed.tasks] == [later.id, task.id]
    assert len(payments(shop_server.folder)) == 1


async def test_a_task_is_cancelled_while_it_works_or_waits(folder):
    async with serving() as server, connected(f"{server.url}/a2a/shop") as client:
        waiting, _ = await send(client, message("Refund 7"))
        (folder / "hold").touch()
        working = (await anext(client.send_message(message("Hello")))).task
        for task in (working, waiting):
            cancelled = await client.cancel_task(types.CancelTaskRequest(id=task.id))
            assert cancelled.status.state == State.TASK_STATE_CANCELED
        with pytest.raises(errors.UnsupportedOperationError):
            await send(client, message("yes", task_id=waiting.id))
    assert payments() == []


async def test_data_keeps_its_integers_and_a_failure_hides_its_details():
    async with serving(game(), broken()) as server:
        async with connected(f"{server.url}/a2a/guess") as client:
            task, _ = await send(client, message(new_data_part("start")))
            [request] = get_data_parts(task.status.message.parts)[0]["requests"]
            answer = new_data_part({"request_id": request["id"], "value": 42})
            assert texts((await send(client, message(answer, task_id=task.id)))[0]) == [
                "42 found in 1 tries"
            ]
        async with connected(f"{server.url}/a2a/broken") as client:
            task, news = await send(client, message("Hi"))
    assert task.status.state == State.TASK_STATE_FAILED
    assert "ValueError" in str(news)
    assert "private" not in str(news)


async def test_a_remote_approval_pauses_our_run_and_nothing_is_sent_twice(folder):
    store = MemoryStore()
    async with serving(authenticate=authenticate) as server:
        team = SequentialBuilder(A2AAgent(f"{server.url}/a2a/shop", headers=signed("ann"))).build()
        [request] = (await team.run("Refund 7", store=store, run_id="r")).pending_requests
        assert request.data == ToolApprovalRequest("refund", {"order": 7})
        responses = {request.id: Approve({"order": 8})}
        async with team.resume_stream("r", store=store, responses=responses) as run:
            tokens = [e.update async for e in run if isinstance(e, AgentResponseUpdateEvent)]
        assert {token.author_name for token in tokens} == {"shop"}
        assert "Refunded order 8." in "".join(token.text for token in tokens)
        assert run.text.count("That needs a yes.") == 1
        run = await team.resume("r", store=store, message="Thanks")
        assert run.text.startswith("I heard ['Refund 7', 'Thanks']")
        assert (len(await server.store.list_runs()), len(payments())) == (1, 1)

        with pytest.raises(AuthenticationError):
            await A2AAgent(f"{server.url}/a2a/shop").run("Hi")


async def test_a_run_that_is_cut_off_finds_its_remote_task_again(folder):
    store = MemoryStore()
    async with serving() as server:
        workflow = chain(A2AAgent(f"{server.url}/a2a/shop"))
        (folder / "hold").touch()
        async with workflow.stream("Voucher", store=store, run_id="r") as run:
            await anext(e async for e in run if isinstance(e, AgentResponseUpdateEvent))
        (folder / "hold").unlink()
        assert (await workflow.resume("r", store=store)).text.startswith("Mailed voucher V1. It")
    assert len(payments()) == 1


class Booker(AgentExecutor):
    """An agent on the SDK alone, which asks for a day."""

    def __init__(self):
        self.heard = []

    async def execute(self, context, event_queue):
        self.heard.append(text := context.get_user_input())
        if text == "Hello":
            return await event_queue.enqueue_event(new_text_message("Hello yourself."))
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if text == "Break":
            return await task.failed(task.new_agent_message([types.Part(text="No tables.")]))
        if not context.current_task:
            return await task.requires_input(
                task.new_agent_message([types.Part(text="Which day?")])
            )
        await anyio.sleep(0.01)
        await task.add_artifact([types.Part(text=f"Booked for {text}.")])
        return await task.complete()

    async def cancel(self, context, event_queue): ...


@pytest.mark.parametrize("streaming", [True, False])
async def test_an_agent_that_we_did_not_write_replies_asks_and_fails(streaming):
    booker, app = Booker(), Starlette()
    async with listening(app) as url:
        interface = types.AgentInterface(
            url=url, protocol_binding="JSONRPC", protocol_version="1.0"
        )
        capabilities = types.AgentCapabilities(streaming=streaming)
        card = types.AgentCard(
            name="b", supported_interfaces=[interface], capabilities=capabilities
        )
        handler = DefaultRequestHandler(booker, InMemoryTaskStore(), card)
        app.routes.extend([*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])

        agent = A2AAgent(url, "booker")
        assert (await agent.run("Hello")).text == "Hello yourself."
        run = await chain(agent).run("A table", store=MemoryStore())
        [request] = run.pending_requests
        assert (request.data, request.response_type) == ("Which day?", str)
        assert (await run.resume(responses={request.id: "Friday"})).text == "Booked for Friday."
        with pytest.raises(ExecutorError, match='ended as failed: "No tables'):
            await chain(agent).run("Break")
    assert booker.heard == ["Hello", "A table", "Friday", "Break"]


async def test_a_yes_does_not_approve_a_call_that_came_up_since():
    client = ScriptedClient(ToolCall("pay", {"n": 1}), ToolCall("pay", {"n": 2}))

    @tool(requires_approval=True)
    def pay(n: int) -> None:
        raise AssertionError

    async with (
        serving(chain(client.as_agent(tools=[pay]))) as server,
        connected(f"{server.url}/a2a/workflow") as remote,
    ):
        task, _ = await send(remote, message("Pay"))
        await answer_there(server, False)
        with pytest.raises(errors.InvalidParamsError, match="request_id"):
            await send(remote, message("yes", task_id=task.id))


async def answer_there(server, value):
    [request] = await server.store.list_requests()
    answer = {"request_id": request.id, "value": value}
    await server.http.post(f"/runs/{request.run_id}/responses", json=answer, headers=signed("boss"))
    await at_rest(server.http, request.run_id, headers=signed("boss"))


async def answer_here(run, value):
    return await run.resume(responses={run.pending_requests[0].id: value})


async def test_a_remote_agent_asks_again_and_tells_what_its_own_staff_decided(folder):
    async with serving(shop(), game(), authenticate=authenticate) as server:
        run = await chain(A2AAgent(f"{server.url}/a2a/guess", headers=signed("ann"))).run('"start"')
        assert "needs int" in (await answer_here(run, "many")).pending_requests[0].data
        assert (await answer_here(run, "42")).text == "42 found in 1 tries"

        run = await chain(A2AAgent(f"{server.url}/a2a/shop", headers=signed("guest"))).run(
            "Refund 7"
        )
        assert "someone's approval" in (await answer_here(run, "yes")).pending_requests[0].data
        await answer_there(server, True)
        assert (await answer_here(run, "And now?")).text.endswith(PAID)
    assert len(payments()) == 1
