"""Seeing what a run did and why, and trying what else it might have done."""

import re

import pytest
from playwright.sync_api import expect

from agentflow import Document
from tests.inspector import workflows
from tests.inspector.conftest import outside
from tests.server.shop import payments

pytestmark = pytest.mark.slow

TEXT = "Good morning, dear friends.\r\n\r\nThis sentence will come back just as it went in.\r\n"


@pytest.fixture(params=["served", "stored"])
def watch(request, ui):
    """Opens a run that the server logged, or one that a script stored with no events."""

    def watch(workflow, given):
        if request.param == "served":
            return ui.start(workflow.name, str(given))
        run = outside(lambda: workflow.run(given, store=ui.server.store))
        return ui.open(f"/run/{run.id}")

    return watch


def test_a_reply_is_formatted_and_can_neither_run_nor_load_anything(ui, watch):
    watch(workflows.author(), "<img src=x onerror=alert(1)>")
    feed = ui.feed
    expect(feed.locator("strong")).to_have_text("Bold")
    expect(feed.get_by_role("cell")).to_have_text(["1", "2"])
    expect(feed).to_contain_text("<script>alert(1)</script>")
    expect(feed).to_contain_text("<img src=x onerror=alert(1)>")
    links = ["safe", "Image: tracker", "Image at https://example.test/far.png", "A source"]
    expect(feed.get_by_role("link")).to_have_text(links)
    expect(feed.locator("img")).to_have_attribute("src", re.compile("^data:image/png"))
    feed.get_by_text("Reasoning").click()
    expect(feed.get_by_text("Let me think.")).to_be_visible()
    assert ui.saved(ui.button("Save table.csv")) == ("table.csv", b"\xfb\xff a,b")
    ui.check("markdown")
    ui.open("/runs")
    expect(ui.page.locator("tbody tr")).to_contain_text("$0.0123")


def test_a_call_shows_all_that_was_sent_and_what_it_cost(ui, watch):
    watch(workflows.author(), "A poem")
    calls = ui.tab("Calls")
    calls.get_by_text("Call 0: author").click()
    calls.get_by_text("look_up").click()
    for text in (
        "Write well.",
        "A poem",
        "Find a word.",
        "temperature: 0.25",
        "12 tokens in, 34 out · $0.0123",
        "**Bold**",
        "Reasoning",
    ):
        expect(calls).to_contain_text(text)
    ui.check("call")


def test_a_guardrail_is_in_the_feed_and_a_file_reaches_the_agent(ui):
    ui.start("author", "My card is 4111")
    expect(ui.feed).to_contain_text("A guardrail refused the input of author: It holds a card.")
    ui.page.get_by_label("Attach").set_input_files(
        {"name": "a.pdf", "mimeType": "application/pdf", "buffer": b"%PDF"}
    )
    ui.button("Send").click()
    expect(ui.feed).to_contain_text("I got ['a.pdf']")
    assert ui.saved(ui.button("Save a.pdf")) == ("a.pdf", b"%PDF")


def test_every_agent_of_a_concurrent_or_nested_run_speaks_under_its_own_name(ui, watch):
    watch(workflows.panel(), "Agreed?")
    for name in ("legal", "sales"):
        expect(ui.feed.locator(".speech", has_text=f"{name}{name} agrees.")).to_have_count(1)
    watch(workflows.nested(), "Review it")
    expect(ui.feed.locator(".speech")).to_have_text(["userReview it", "reviewerFrom within."])


def test_a_magentic_plan_and_its_progress_are_in_words(ui, watch):
    watch(workflows.magentic(), "2 + 2?")
    expect(ui.feed.get_by_role("listitem").first).to_have_text("Ask adder.")
    expect(ui.feed).to_contain_text("Next is adder: Add them.")
    expect(ui.feed).to_contain_text("The task is done.")
    expect(ui.feed).not_to_contain_text("is_in_loop")
    ui.check("magentic")


def test_a_map_is_its_progress_and_its_failed_items(ui, watch):
    watch(workflows.batch(), 20)
    expect(ui.feed).to_contain_text("19 of 20 items done, 1 failed")
    expect(ui.feed.get_by_role("listitem")).to_contain_text(["Item 3 failed"])
    ui.check("map")
    assert ui.saved(ui.button("Save output")) == ("output.md", b"19 checked")


@pytest.mark.parametrize("is_served", [True, False])
def test_a_translation_is_beside_its_source_and_is_saved_as_it_came(ui, is_served):
    if is_served:
        ui.start(
            "translate", "", {"name": "a.md", "mimeType": "text/markdown", "buffer": TEXT.encode()}
        )
    else:
        run = outside(
            lambda: workflows.translator().run(Document(TEXT, "a.md"), store=ui.server.store)
        )
        ui.open(f"/run/{run.id}")
    failed, passed = (ui.feed.locator("tbody tr").nth(n) for n in range(2))
    expect(passed.get_by_role("cell")).to_have_text(
        ["1", "Good morning, dear friends.", "Guten Morgen, liebe Freunde."]
    )
    expect(failed.get_by_role("listitem").first).to_be_visible()
    ui.check("translation")
    translated = TEXT.replace("Good morning, dear friends.", "Guten Morgen, liebe Freunde.")
    assert ui.saved(ui.button("Save output")) == ("a.md", translated.encode())


def test_the_waterfall_has_steps_calls_and_tools_and_each_step_its_changes(ui):
    ui.start("shop", "Refund 7")
    expect(ui.button("Approve")).to_be_enabled()
    ui.page.wait_for_timeout(1100)
    ui.button("Approve").click()
    ui.is_at("idle")
    steps = ui.tab("Steps")
    expect(steps.get_by_text("It waited")).to_have_count(1)
    expect(steps.get_by_text("refund runs")).to_be_visible()
    step = steps.locator(".entry", has_text="Step 5: billing")
    whole, tool, model = (step.locator(".bar").nth(n).bounding_box() for n in range(3))
    assert whole["x"] - 1 <= tool["x"] < model["x"] < whole["x"] + whole["width"]
    steps.get_by_text("Step 3: router").click()
    expect(steps).to_contain_text("router._current was: front_desk")
    expect(steps).to_contain_text("router._current is: billing")
    ui.check("steps")


def test_a_message_and_a_field_are_edited_and_the_fork_stands_beside_its_origin(ui):
    id, page = ui.start("press", "Cats"), ui.page
    ui.tab("Steps").get_by_text("Step 0: draft").click()
    ui.button("Fork from here…").click()
    expect(page.get_by_role("dialog")).to_contain_text("its tools will run again")
    message = page.get_by_label("Message for publish")
    message.fill("7")
    ui.button("Fork").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("takes Draft")
    assert len(ui.server.http.get("/runs").json()["runs"]) == 1
    message.fill('{"topic": "Dogs"}')
    ui.check("fork")
    ui.button("Fork").click()
    expect(page.get_by_role("log", name="The original")).to_contain_text("0: Cats")
    expect(page.get_by_role("log", name="The fork")).to_contain_text("0: Dogs")

    ui.open(f"/run/{id}")
    page.get_by_label("Message").fill("Mice")
    page.keyboard.press("Enter")
    ui.tab("Steps").get_by_text("Step 2: draft").click()
    ui.button("Fork from here…").click()
    page.get_by_label("publish.issue").fill("3")
    ui.button("Fork").click()
    expect(page.get_by_role("log", name="The fork").locator(".speech")).to_have_text(
        [re.compile("3: Mice")]
    )
    expect(page.get_by_role("log", name="The original").locator(".speech")).to_have_text(
        [re.compile("0: Mice")]
    )
    ui.open("/runs")
    page.locator("tbody tr", has_text="a fork of").first.get_by_role("link").first.click()
    expect(page.get_by_text(f"forked from {id} after step 2")).to_be_visible()
    page.get_by_role("link", name=id).click()
    expect(ui.feed).to_contain_text("0: Mice")


def test_a_users_words_are_edited_in_a_fork_of_a_chat(ui):
    ui.start("shop", "Hello")
    ui.is_at("idle")
    ui.tab("Steps").get_by_text("Step 3: router").click()
    ui.button("Fork from here…").click()
    ui.page.get_by_label("for billing").first.fill("A voucher")
    ui.button("Fork").click()
    expect(ui.page.get_by_role("log", name="The fork")).to_contain_text(
        "Mailed voucher V1. It is on its way"
    )
    expect(ui.page.get_by_role("log", name="The original")).to_contain_text("I heard ['Hello']")
    expect(ui.page.locator(".edits")).to_contain_text(["user: Hello", "user: A voucher"])
    ui.check("compare")
    assert len(payments(ui.server.folder)) == 1
