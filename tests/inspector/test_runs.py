"""Finding a run, watching it, and acting on it."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import anyio
import pytest
from playwright.sync_api import expect

from agentflow import ExecutorError, FunctionAgent, Limits
from tests.inspector.conftest import outside
from tests.inspector.workflows import batch, countdown, twice
from tests.kit import chain
from tests.server.shop import CALLERS, TARGET, payments, signed
from tests.server.test_store_routes import press
from tests.services import until

pytestmark = pytest.mark.slow

CROSSED_NODES = """() => {
  const points = [...document.querySelectorAll(".edge")].flatMap((edge) =>
    Array.from({ length: 99 }, (_, n) => edge.getPointAtLength(edge.getTotalLength() * n / 99)));
  return [...document.querySelectorAll(".graph g")].filter((node) => {
    const { x, y, width, height } = node.querySelector("rect").getBBox();
    return points.some((p) =>
      p.x > x + 3 && p.x < x + width - 3 && p.y > y + 3 && p.y < y + height - 3);
  }).map((node) => node.dataset.node);
}"""


def test_the_oldest_of_500_runs_are_found_and_the_address_keeps_the_way_there(ui):
    async def store_runs():
        for number in range(3):
            await twice().run(
                f"Old {number}", store=ui.server.store, metadata={"user": f"u{number}"}
            )
        workflow = press()
        for number in range(497):
            await workflow.run(f"Topic {number}", store=ui.server.store)

    outside(store_runs)
    page, rows = ui.page, ui.page.locator("tbody tr")
    ui.open()
    expect(rows).to_have_count(50)
    page.get_by_role("link", name="Older runs").click()
    for _ in ui.before_and_after_reload():
        expect(rows.first).to_contain_text("Topic 446")
    page.get_by_label("Status").select_option("waiting")
    expect(rows).to_have_count(3)
    ui.check("runs")
    page.get_by_label("Metadata").fill("user=u1")
    page.keyboard.press("Enter")
    for _ in ui.before_and_after_reload():
        expect(rows).to_have_text([re.compile("^Old 1.*twice")])
    ui.open("/runs?workflow=press")
    expect(rows).to_have_count(50)
    page.get_by_label("Search").fill("topic 7")
    page.keyboard.press("Enter")
    expect(rows).to_have_count(11)
    expect(page.get_by_label("Search")).to_be_focused()


def test_a_refund_is_watched_approved_and_reloaded(ui):
    page, billing = ui.page, ui.page.locator("[data-node=billing]")
    id = ui.start("shop", "My kettle arrived dented. Please refund order 1001")
    expect(page.get_by_role("heading", name="billing wants to call refund")).to_be_visible()
    expect(billing).to_have_class(re.compile("waiting"))
    expect(ui.feed).to_contain_text("front_desk hands over to billing")
    ui.tab("Steps")
    ui.check("approval")
    (hold := ui.server.folder / "hold").touch()
    ui.button("Approve").click()
    for _ in ui.before_and_after_reload():
        expect(ui.feed).to_contain_text("Approved: refund")
        expect(ui.feed).to_contain_text("refund returns: Refunded order 1001.")
        expect(billing).to_have_class(re.compile("active"))
    hold.unlink()
    ui.is_at("idle")
    ui.open(id)  # as the address was written before there were pages
    expect(ui.feed.get_by_text("on its way to your card")).to_have_count(1)


def test_a_double_click_is_one_action(ui):
    def count(run, kind):
        return sum(event["type"] == kind for event in ui.server.events(f"/runs/{run}"))

    page = ui.page
    ui.open("/new?workflow=twice")
    page.get_by_label("Input").fill("Two refunds")
    ui.button("Start").dblclick()
    ui.button("Approve").dblclick(delay=150)
    expect(page.get_by_text("You approved this.")).to_be_visible()
    expect(ui.button("Approve")).to_be_enabled()
    [run] = ui.server.http.get("/runs").json()["runs"]
    assert payments(ui.server.folder) == [[1, "none"]]

    ui.button("Cancel").dblclick(delay=300)
    ui.is_at("cancelled")
    page.get_by_label("Message").fill("Enough")
    ui.button("Send").dblclick()
    expect(ui.feed).to_contain_text("Enough")
    assert count(run["id"], "InputEvent") == 2

    ui.tab("Steps").get_by_text("Step 0").click()
    ui.button("Fork from here…").dblclick()
    ui.button("Fork").dblclick()
    expect(page.get_by_role("heading", name="The fork")).to_be_visible()
    assert len(ui.server.http.get("/runs").json()["runs"]) == 2


def test_a_message_in_the_middle_of_a_turn_stands_where_the_agent_got_it(ui):
    (hold := ui.server.folder / "hold").touch()
    ui.start("shop", "Voucher")
    expect(ui.feed).to_contain_text("Mailed voucher V1. It is")
    ui.page.get_by_label("Message").fill("Also this")
    ui.page.keyboard.press("Enter")
    expect(ui.feed).to_contain_text("No agent has read this yet.")
    hold.unlink()
    for _ in ui.before_and_after_reload():
        order = ["userVoucher$", "billingMailed", "userAlso this$", "billingI heard"]
        expect(ui.feed.locator(".speech")).to_have_text([re.compile(f"^{each}") for each in order])


def test_a_scripts_run_updates_with_its_messages_and_its_error(ui):
    async def answer(messages):
        if len(messages) > 1:
            raise ValueError("the second is too much")
        while await anyio.Path(hold).exists():  # noqa: ASYNC110
            await anyio.sleep(0.02)
        return "The first answer"

    async def script():
        run = await chain(FunctionAgent("a", answer), name="flaky").run(
            "One", store=ui.server.store, run_id="s"
        )
        with suppress(ExecutorError):
            await run.resume("Two")

    (hold := ui.server.folder / "hold").touch()
    with ThreadPoolExecutor() as pool:
        pool.submit(anyio.run, script)
        until(lambda: ui.server.http.get("/runs/s").is_success)
        ui.open("/run/s")
        expect(ui.feed).to_contain_text("One")
        hold.unlink()
    expect(ui.feed.locator(".speech")).to_have_text(["userOne", "aThe first answer", "userTwo"])
    expect(ui.page.get_by_role("alert")).to_contain_text("the second is too much")


def test_a_resume_after_a_failure_clears_the_banner_and_counts_its_usage(ui):
    (down := ui.server.folder / "down").touch()
    ui.start("flaky", "Hi")
    expect(ui.page.get_by_role("alert")).to_contain_text("the model is down")
    ui.check("failed")
    down.unlink()
    ui.button("Resume").click()
    ui.is_at("idle")
    expect(ui.page.get_by_role("alert")).to_have_count(0)
    expect(ui.page.get_by_text("2 model calls")).to_be_visible()


def test_eight_tabs_all_work(look_at, server):
    run = server.begin("talker", "Hello")
    tabs = [look_at(server) for _ in range(8)]
    for tab in tabs:
        tab.open(run.replace("runs", "run"))
    tabs[-1].page.get_by_label("Message").fill("From the last")
    tabs[-1].page.keyboard.press("Enter")
    for tab in tabs:
        expect(tab.feed).to_contain_text("first: From the last")


def test_a_wrong_token_is_explained_and_can_be_corrected(look_at, serve):
    ui = look_at(serve(AGENTFLOW_API_KEY="a-secret-token"))
    ui.open()
    for token, problem in [
        ("wrong", "doesn't know that token"),
        ("“a-secret-token”", "curly quote"),
    ]:
        ui.page.get_by_label("This server needs a token").fill(token)
        ui.page.keyboard.press("Enter")
        expect(ui.page.get_by_role("alert")).to_contain_text(problem)
    ui.check("sign-in")
    ui.page.get_by_label("This server needs a token").fill(" a-secret-token")
    ui.page.keyboard.press("Enter")
    expect(ui.page.get_by_text("There are no runs yet.")).to_be_visible()


def test_a_caller_sees_their_own_runs_and_only_the_buttons_that_they_may_use(look_at, serve):
    ui = look_at(server := serve([TARGET], *CALLERS))
    server.http.post("/runs", json={"workflow": "shop", "input": "Refund 1"}, headers=signed("ann"))
    ui.open("/inbox")
    ui.page.get_by_label("This server needs a token").fill("guest")
    ui.page.keyboard.press("Enter")
    expect(ui.page.get_by_text("Nothing waits")).to_be_visible()
    ui.start("shop", "Refund 2")
    expect(ui.page.get_by_text("waits for someone who may approve")).to_be_visible()
    expect(ui.button("Approve")).to_have_count(0)
    ui.tab("Steps").get_by_text("Step 0").click()
    ui.button("Fork from here…").click()
    expect(ui.page.get_by_role("dialog").get_by_role("textbox")).to_have_count(0)
    ui.open("/runs")
    expect(ui.page.locator("tbody tr")).to_have_text([re.compile("^Refund 2")])


@pytest.mark.parametrize("screen", ["desktop"])
@pytest.mark.parametrize("keep_events", [False, True])
def test_a_run_of_10_000_steps_or_items_is_shown_a_part_at_a_time(ui, keep_events):
    async def store_runs():
        store = type(ui.server.store)(ui.server.store.path, keep_events=keep_events)
        await countdown().run(9999, store=store, run_id="steps", limits=Limits(max_steps=None))
        await batch().run(10_000, store=store, run_id="items")

    outside(store_runs)
    ui.open("/run/items")
    expect(ui.feed).to_contain_text("9,999 of 10,000 items done, 1 failed")
    expect(ui.feed).to_contain_text("Item 3 failed")
    ui.open("/run/steps?tab=Steps")
    expect(ui.feed).to_contain_text("Lift-off")
    expect(ui.page.get_by_text("Step 9999: tick")).to_be_visible()
    ui.page.get_by_label("From step").fill("5000")
    ui.page.keyboard.press("Enter")
    ui.page.get_by_text("Step 5000: tick").click()
    expect(ui.page.get_by_text("For tick: 4998")).to_be_visible()
    assert ui.page.locator("*").count() < 1000
    assert (
        ui.page.evaluate("Math.max(...performance.getEntries().map((e) => e.decodedBodySize ?? 0))")
        < 300_000
    )


def test_a_long_conversation_shows_its_end_and_earlier_parts_on_request(ui):
    async def echo(messages):
        return f"Reply {len(messages)}"

    async def chat():
        run = await chain(FunctionAgent("a", echo), name="flaky").run(
            "The start", store=ui.server.store, run_id="r"
        )
        for _ in range(200):
            await run.resume("More")

    outside(chat)
    ui.open("/run/r")
    expect(ui.feed.get_by_text("Reply 401")).to_be_in_viewport()
    expect(ui.feed).not_to_contain_text("The start")
    ui.button("Show earlier").click()
    expect(ui.feed).to_contain_text("The start")


@pytest.mark.parametrize("workflow", ["wide", "tangle"])
def test_no_node_of_a_graph_covers_another_or_an_edge(ui, workflow):
    ui.open(f"/new?workflow={workflow}")
    expect(ui.page.locator(".graph g").first).to_be_visible()
    ui.check(workflow)
    assert ui.page.evaluate(CROSSED_NODES) == []
    boxes = ui.page.locator(".graph g rect").evaluate_all(
        "all => all.map(r => r.getBoundingClientRect().toJSON())"
    )
    for n, a in enumerate(boxes):
        for b in boxes[:n]:
            assert (
                a["right"] < b["left"]
                or b["right"] < a["left"]
                or abs(a["top"] - b["top"]) > a["height"]
            )
