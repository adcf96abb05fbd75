"""What one caller can reach of another's, and of the server."""

import json

import pytest
from fastapi import HTTPException

from agentflow import ConfigurationError, ToolCall, ToolContext, tool
from agentflow.server import Caller, Server
from agentflow.stores import MemoryStore
from agentflow.testing import ScriptedClient
from tests.kit import chain
from tests.server.served import broken
from tests.server.shop import at_rest, authenticate, data_in, payments, serving, shop, signed
from tests.server.test_retries import PATH, reply, result, user

SECRET = "Refund 424242"
PUBLIC = {"GET /health", "GET /ready", "GET /a2a/{workflow}/.well-known/agent-card.json"}
BOB, BOSS, GUEST = ({"headers": signed(name)} for name in ("bob", "boss", "guest"))
A2A = {"A2A-Version": "1.0"}
MCP = {"Accept": "application/json, text/event-stream"}

pytestmark = pytest.mark.usefixtures("folder")


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def a2a_message(*parts, **ids):
    return {"messageId": "m", "role": "ROLE_USER", "parts": parts} | ids


def attempts_at(id, request_id):
    """By route, the requests with which someone would reach the run `id` and its approval."""
    run, yes = f"/runs/{id}", {"request_id": request_id, "value": True}
    said = user("yes") | {"id": "m", "parts": [{"type": "text", "text": "yes"}]}
    thread = {"threadId": id, "runId": "r", "messages": [said]}
    resume = [{"interruptId": request_id, "status": "resolved", "payload": True}]
    part = {
        "type": "tool-refund",
        "state": "approval-responded",
        "approval": {"id": request_id, "approved": True},
    }
    asked = {
        "role": "assistant",
        "content": "That needs a yes. ",
        "tool_calls": [{"id": request_id}],
    }
    task = f"{id}:0"
    return {
        "GET /workflows": ["/workflows"],
        "GET /v1/models": ["/v1/models"],
        "GET /runs": [
            "/runs",
            "/runs?limit=9",
            "/runs?search=Refund",
            "/runs?metadata=owner=ann",
            "/runs?last=9",
        ],
        "GET /requests": ["/requests", "/requests?metadata=owner=ann&limit=9"],
        "GET /steps": [f"/steps?run_id={id}"],
        "GET /feed": [f"/feed?run_id={id}"],
        "GET /requests/{request_id}": [f"/requests/{request_id}?run_id={id}"],
        "POST /markdown": [("/markdown", {"texts": ["a"]})],
        "GET /calls": [f"/calls?run_id={id}"],
        "GET /runs/{run_id}": [run],
        "GET /runs/{run_id}/events": [f"{run}/events"],
        "GET /runs/{run_id}/checkpoints/{checkpoint}": [f"{run}/checkpoints/0"],
        "GET /runs/{run_id}/checkpoints/{checkpoint}/snapshot": [f"{run}/checkpoints/0/snapshot"],
        "GET /ai-sdk/{workflow}/{chat_id}/stream": [f"/ai-sdk/shop/{id}/stream"],
        "POST /runs/{run_id}/messages": [(f"{run}/messages", {"input": "Hi"})],
        "POST /runs/{run_id}/responses": [(f"{run}/responses", yes)],
        "POST /runs/{run_id}/cancel": [(f"{run}/cancel", {})],
        "POST /runs/{run_id}/resume": [(f"{run}/resume", {})],
        "POST /runs/{run_id}/fork": [(f"{run}/fork", {"checkpoint": 0})],
        "DELETE /runs/{run_id}": [run],
        "POST /runs": [("/runs", {"workflow": "shop", "input": "Hi", "id": id})],
        "POST /v1/chat/completions": [
            (PATH, {"model": "shop", "messages": [user(SECRET), asked, result(asked, "true")]})
        ],
        "POST /ag-ui/{workflow}": [
            ("/ag-ui/shop", thread),
            ("/ag-ui/shop", thread | {"resume": resume}),
        ],
        "POST /ai-sdk/{workflow}": [
            ("/ai-sdk/shop", {"id": id, "messages": [said]}),
            (
                "/ai-sdk/shop",
                {"id": id, "messages": [{"id": "a", "role": "assistant", "parts": [part]}]},
            ),
        ],
        "POST /a2a/{workflow}": [
            *(
                ("/a2a/shop", rpc(method, id=task))
                for method in ("GetTask", "SubscribeToTask", "CancelTask")
            ),
            ("/a2a/shop", rpc("ListTasks")),
            ("/a2a/shop", rpc("ListTasks", contextId=id)),
            ("/a2a/shop", rpc("SendMessage", message=a2a_message({"text": "yes"}, taskId=task))),
            (
                "/a2a/shop",
                rpc("SendStreamingMessage", message=a2a_message({"text": "yes"}, contextId=id)),
            ),
        ],
        "POST /mcp": [
            ("/mcp", rpc("tools/call", name="shop", arguments={"conversation": id})),
            (
                "/mcp",
                rpc("tools/call", name="shop", arguments={"conversation": id, "input": "yes"}),
            ),
            ("/mcp", rpc("tools/call", name="shop", requestState=f"{id}:0")),
        ],
        "DELETE /runs": ["/runs?older_than=0", "/runs?older_than=0&status=pending_requests"],
    }


async def attempt(http, route, given, caller):
    path, body = (given, None) if isinstance(given, str) else given
    headers = A2A | MCP | (signed(caller) if caller else {"Authorization": ""})
    return await http.request(route.split()[0], path, json=body, headers=headers)


async def test_on_every_route_a_second_caller_finds_nothing_of_the_firsts():
    async def anns_logs():
        logs = [id + end for id in ids for end in ("", "\tevents")]
        return [await server.store.read_entries(log) for log in logs]

    async with serving(authenticate=authenticate) as server:
        http = server.http
        await reply(http, user(SECRET))
        thread = {"threadId": "mine", "runId": "r", "messages": [user(SECRET) | {"id": "m"}]}
        await http.post("/ag-ui/shop", json=thread)
        requests = await server.store.list_requests()
        ids = [request.run_id for request in requests]
        before = await anns_logs()

        paths = (await http.get("/openapi.json")).json()["paths"]
        routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
        assert routes - PUBLIC == attempts_at("", "").keys()
        unlisted = (r for r in server.app._app.routes if not getattr(r, "include_in_schema", True))
        assert {route.path for route in unlisted} == {"/", "/openapi.json"}

        answered = {}
        targets = [
            *((r.run_id, r.id) for r in requests),
            ("mine", requests[1].id),
            ("none", "none"),
        ]
        for id, request_id in targets:
            for route, attempts in attempts_at(id, request_id).items():
                for number, given in enumerate(attempts):
                    assert (await attempt(http, route, given, None)).status_code == 401
                    response = await attempt(http, route, given, "bob")
                    assert "424242" not in response.text, route
                    assert '"ann"' not in response.text, route
                    # Nor does the status tell an id that is taken from one that is not.
                    assert (
                        answered.setdefault((route, number), response.status_code)
                        == response.status_code
                    )
        assert (await anns_logs(), payments()) == (before, [])

        for route, attempts in attempts_at(requests[1].run_id, requests[1].id).items():
            if route.startswith("GET /r") or route in ("GET /calls", "GET /feed"):
                assert "424242" in (await attempt(http, route, attempts[0], "boss")).text, route


async def test_no_protocol_takes_an_approval_from_a_caller_who_may_not_give_one():
    async with serving(authenticate=authenticate) as server:
        thread = {"threadId": "t", "runId": "r", "messages": [user(SECRET) | {"id": "first"}]}
        await server.http.post("/ag-ui/shop", json=thread, **GUEST)
        await reply(server.http, user(SECRET), **GUEST)
        for request in await server.store.list_requests():
            for route, attempts in attempts_at(request.run_id, request.id).items():
                if route.startswith("POST") and not route.endswith(("cancel", "fork")):
                    for given in attempts:
                        if "CancelTask" not in str(given):
                            await attempt(server.http, route, given, "guest")
            assert (await at_rest(server.http, request.run_id, **GUEST))["requests"]
        assert payments() == []
        run, yes = f"/runs/{request.run_id}", {"request_id": request.id, "value": True}
        edited = {"checkpoint": 0, "mail": {"router": []}}
        assert (await server.http.post(f"{run}/fork", json=edited, **GUEST)).status_code == 403
        assert (await server.http.post(f"{run}/responses", json=yes, **GUEST)).status_code == 403
        assert (await server.http.post(f"{run}/responses", json=yes, **BOSS)).status_code == 202


async def test_a_runs_metadata_and_deps_follow_its_caller():
    given = []
    async with serving(authenticate=authenticate, deps=given.append) as server:
        body = {"workflow": "shop", "input": "Hi", "id": "r"}
        for forged in ({"owner": "bob"}, {"plan": "gold"}):
            assert (
                await server.http.post("/runs", json=body | {"metadata": forged})
            ).status_code == 400
        id = (await server.http.post("/runs", json=body | {"metadata": {"a": "b"}})).json()["id"]
        assert (await at_rest(server.http, "r"))["id"] == id
        assert (await server.http.post("/runs", json=body, **BOB)).json()["id"] != id
    assert given[0] == {"a": "b", "plan": "basic", "owner": "ann"}


async def test_one_caller_cannot_take_every_slot_and_a_cancel_needs_none(folder):
    async def start(**options):
        return await server.http.post("/runs", json={"workflow": "shop", "input": "Hi"}, **options)

    async with serving(authenticate=authenticate, max_runs=4) as server:
        await reply(server.http, user("Refund 7"))
        [waiting] = await server.store.list_runs()
        (folder / "hold").touch()
        assert [(await start()).status_code for _ in range(3)] == [201, 201, 429]
        for route, attempts in attempts_at("new", "none").items():
            if route in ("POST /ag-ui/{workflow}", "POST /ai-sdk/{workflow}", "POST /mcp"):
                assert (await attempt(server.http, route, attempts[0], "ann")).status_code == 429
        assert (
            await attempt(
                server.http, "POST", attempts_at("new", "")["POST /a2a/{workflow}"][-1], "ann"
            )
        ).status_code == 429
        assert (
            await server.http.post(PATH, json={"model": "shop", "messages": [user("Hi")]})
        ).status_code == 429
        assert [(await start(**who)).status_code for who in (BOB, BOSS, GUEST)] == [201, 201, 429]
        assert (await server.http.post(f"/runs/{waiting.id}/cancel")).status_code == 202
        assert len([id for id in await server.store.run_ids() if "\t" not in id]) == 5


@pytest.mark.parametrize(
    "path", [PATH, "/runs", "/ag-ui/shop", "/ai-sdk/shop", "/a2a/shop", "/mcp"]
)
async def test_every_protocol_refuses_a_body_past_a_limit(path):
    def body(value):
        return json.dumps(
            {
                "workflow": "shop",
                "model": "shop",
                "id": "t",
                "threadId": "t",
                "runId": "r",
                "messages": value,
            }
        )

    message = user("a") | {"id": "m", "parts": []}
    async with serving() as server:
        for content, status, cause in [
            (b" " * 8_000_001, 413, "8,000,000 bytes"),
            (body([{"role": "user", "content": "a"}] * 230_000), 413, "100,000 objects"),
            ('{"input": ' + "[" * 150 + "]" * 150 + "}", 400, "nested 100"),
            ("[" * 100_000, 400, "nested 100"),
            (b'{"input": "\\ud800"}', 400, "not JSON"),
            *[(body([message] * 10_001), 400, "10")]
            * (path in (PATH, "/ag-ui/shop", "/ai-sdk/shop")),
        ]:
            response = await server.http.post(path, content=content)
            assert (response.status_code, cause in response.text) == (status, True), response.text
        assert await server.store.run_ids() == []


async def test_pages_of_an_allowed_origin_may_call_and_read_errors():
    options = {"allowed_origins": ["https://Shop.example/"], "authenticate": authenticate}
    async with serving(**options) as server:
        ours = {"Origin": "https://shop.example", "Access-Control-Request-Method": "POST"}
        assert (await server.http.options("/ai-sdk/shop", headers=ours)).status_code == 200
        refused = await server.http.get("/runs", headers=ours | {"Authorization": ""})
        assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (
            401,
            ours["Origin"],
        )
        assert (
            await server.http.get("/runs", headers={"Origin": "https://other.example"})
        ).status_code == 403
    with pytest.raises(ConfigurationError, match=r"such as https://shop\.example"):
        Server(shop(), store=MemoryStore(), allowed_origins=["*"])


@pytest.mark.parametrize(
    ("outcome", "status"),
    [("ann", 500), (KeyError("private"), 500), (HTTPException(403, "No."), 403)],
)
async def test_an_authenticate_that_goes_wrong_lets_nobody_in(outcome, status, caplog):
    def check(request):
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async with serving(authenticate=check) as server:
        response = await server.http.get("/runs")
    assert (response.status_code, "private" in response.text) == (status, False)
    assert bool(caplog.text) == (status == 500)


@pytest.mark.parametrize(
    "fields",
    [{"id": 7}, {"id": ""}, {"id": "a", "can_approve": "no"}, {"id": "a", "metadata": {"n": 1}}],
)
def test_a_caller_that_is_not_as_it_should_be_is_refused(fields):
    with pytest.raises(ConfigurationError, match="A caller's"):
        Caller(**fields)


async def test_an_error_in_a_turn_ends_its_stream_without_private_details():
    message = user("Hi") | {"id": "m", "parts": [{"type": "text", "text": "Hi"}]}
    async with serving(broken()) as server:
        for path, kind in [("/ag-ui/broken", "RUN_ERROR"), ("/ai-sdk/broken", "error")]:
            body = {"id": "a", "threadId": "b", "runId": "r", "messages": [message]}
            response = await server.http.post(path, json=body)
            assert (data_in(response)[-1]["type"], "private" in response.text) == (kind, False)


async def test_a_fork_does_not_multiply_an_approval():
    @tool(requires_approval=True)
    async def refund(ctx: ToolContext) -> str:
        return await ctx.ask("Which card?", str)

    workflow = chain(ScriptedClient(ToolCall("refund")).as_agent(tools=[refund]))
    async with serving(workflow, authenticate=authenticate) as server:
        await server.http.post(
            "/runs", json={"workflow": "workflow", "input": "Hi", "id": "r"}, **GUEST
        )
        run = await at_rest(server.http, "r", **GUEST)
        yes = {"request_id": run["requests"][0]["id"], "value": True}
        await server.http.post(f"/runs/{run['id']}/responses", json=yes, **BOSS)
        last = (await at_rest(server.http, "r", **GUEST))["checkpoints"][-1]["id"]
        assert (
            await server.http.post("/runs/r/fork", json={"checkpoint": last}, **GUEST)
        ).status_code == 403
