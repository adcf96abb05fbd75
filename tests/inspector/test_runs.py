"""In a real Chromium. Set AGENTFLOW_TEST_SCREENSHOTS to a folder to keep pictures."""

import os
import re

import pytest
from playwright.sync_api import expect, sync_playwright

from agentflow.stores import SQLiteStore
from tests.server.served import Served, talker
from tests.services import program

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
CROSSED_NODES = """() => {
  const points = [...document.querySelectorAll(".edge")].flatMap((edge) =>
    Array.from({ length: 99 }, (_, n) => edge.getPointAtLength(edge.getTotalLength() * n / 99)));
  return [...document.querySelectorAll("#graph g")].filter((node) => {
    const { x, y, width, height } = node.querySelector("rect").getBBox();
    return points.some((p) =>
      p.x > x + 3 && p.x < x + width - 3 && p.y > y + 3 && p.y < y + height - 3);
  }).map((node) => node.dataset.node);
}"""


@pytest.fixture
def page(server):
    chromium = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=QUIET, chromium_sandbox=os.geteuid() != 0
        )
        page, trouble = browser.new_page(viewport={"width": 1280, "height": 720}), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda r: r.url.startswith("http://127.0.0.1") or trouble.append(r.url))
        expect.set_options(timeout=20_000)
        page.goto(server.url)
        yield page
        browser.close()
    assert trouble == []


def picture(page, name):
    if folder := os.getenv("AGENTFLOW_TEST_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", animations="disabled")


def start(page, workflow, text):
    page.get_by_label("Workflow").select_option(workflow)
    page.get_by_label("Input").fill(text)
    page.keyboard.press("Enter")


def test_a_refund_is_approved_watched_reloaded_and_forked(page, hold):
    feed, billing = page.get_by_role("log"), page.locator("[data-node=billing]")
    start(page, "triage", "My kettle arrived dented. Please refund 9.90 on order 1001.")
    expect(page.get_by_text("billing wants to call refund")).to_be_visible()
    expect(billing).to_have_class(re.compile("waiting"))
    picture(page, "approval")
    page.get_by_role("button", name="Approve").click()
    for _ in range(2):
        expect(feed).to_contain_text("Refunded 9.90")
        expect(billing).to_have_class(re.compile("active"))
        page.reload()
    hold.unlink()
    expect(page.get_by_role("status")).to_have_text("idle")
    expect(feed.get_by_text("Refunded 9.90 for order 1001. It will be on your card")).to_have_count(
        1
    )

    first = page.url
    page.get_by_text("Step 3").click()
    expect(page.get_by_text("router sends to billing")).to_be_visible()
    page.emulate_media(color_scheme="dark")
    picture(page, "dark")
    page.get_by_role("button", name="Fork from here, after step 3").click()
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    assert page.url != first


def test_text_stays_text_and_a_form_follows_its_type(page):
    start(page, "talker", "<img src=x><b>bold</b>")
    expect(page.get_by_role("log")).to_contain_text("first: <img src=x><b>bold</b>")
    assert page.locator("img").count() == 0
    start(page, "guess", "nonsense")
    expect(page.get_by_role("alert")).to_contain_text("must be JSON")
    start(page, "guess", '"start"')
    page.get_by_role("spinbutton").fill("42")
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_contain_text("42 found in 1 tries")


@pytest.fixture
def past_run(server):
    talker().run_sync("yesterday", store=SQLiteStore(server.folder / "agentflow.db"), run_id="past")


def test_a_scripts_run_opens_and_a_wide_graph_has_no_overlaps(past_run, page):
    page.get_by_role("link", name="past").click()
    expect(page.get_by_role("log")).to_contain_text("first: yesterday")
    page.get_by_label("Large graph").check()
    start(page, "wide", "x")
    expect(page.locator("[data-node='review/check']")).to_be_visible()
    expect(page.get_by_role("status")).to_have_text("idle")
    picture(page, "wide")
    corners = page.locator("#graph g rect").evaluate_all(
        "all => all.map(r => r.getBoundingClientRect().toJSON())"
    )
    for n, a in enumerate(corners):
        assert all(
            a["right"] < b["left"]
            or b["right"] < a["left"]
            or abs(a["top"] - b["top"]) > a["height"]
            for b in corners[:n]
        )


def test_a_form_has_defaults_and_parts_and_keeps_the_keyboards_place(page):
    start(page, "form", "What size?")
    page.get_by_label("Width").fill("3")
    picture(page, "form")
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_contain_text(
        '{"size":{"width":3},"colour":"blue","trim":null,"note":"none"}'
    )
    expect(page.get_by_label("Message")).to_be_focused()
    page.get_by_text("Step 1").press("Enter")
    expect(page.get_by_text("order sends to show")).to_be_visible()
    expect(page.get_by_text("Step 1")).to_be_focused()


def test_no_edge_runs_behind_a_node(page):
    page.get_by_label("Large graph").check()
    page.get_by_label("Workflow").select_option("tangle")
    expect(page.locator("#graph g")).to_have_count(30)
    picture(page, "tangle")
    assert page.evaluate(CROSSED_NODES) == []


def test_it_asks_for_a_token(page, tmp_path):
    server = Served(tmp_path, AGENTFLOW_API_KEY="a-secret-token")
    try:
        page.goto(server.url)
        page.get_by_label("This server needs its token").fill("a-secret-token")
        page.keyboard.press("Enter")
        start(page, "talker", "Hello there")
        expect(page.get_by_role("log")).to_contain_text("first: Hello there")
    finally:
        server.kill()
