"""The page against the embedded model, PostgreSQL and Temporal."""

import pytest
from playwright.sync_api import expect

from tests.server.shop import PAID, TARGET, payments
from tests.services import Postgres
from tests.temporal.workers import Crew

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("screen", ["desktop"])]


@pytest.mark.real_model
@pytest.mark.timeout(600)
def test_the_embedded_model_asks_for_a_refund_and_its_calls_can_be_read(
    embedded, embedder, look_at, serve
):
    ui = look_at(serve(["triage"], AGENTFLOW_MODEL="", OPENAI_BASE_URL="", OPENAI_API_KEY=""))
    ui.start("triage", "Please refund 9.90 on order 1001.")
    ui.button("Approve").click(timeout=240_000)
    expect(ui.feed).to_contain_text("refund returns", timeout=240_000)
    expect(ui.page.get_by_role("status")).to_have_text("idle", timeout=240_000)
    ui.tab("Calls").get_by_text("Call 0: billing").click()
    expect(ui.page.get_by_role("tabpanel")).to_contain_text("You work in billing")


def test_the_page_goes_on_through_restarts_of_postgresql_and_of_the_server(
    look_at, serve, tmp_path
):
    with Postgres() as database:
        ui = look_at(server := serve([TARGET], "--store", database.new_url()))
        ui.start("shop", "Refund 7")
        expect(ui.button("Approve")).to_be_enabled()
        (hold := tmp_path / "hold").touch()
        ui.button("Approve").click()
        expect(ui.feed).to_contain_text("Refunded order 7. It is")
        database.stop()
        expect(ui.page.get_by_role("alert")).to_contain_text("Trying again.")
        database.start()
        expect(ui.page.get_by_role("alert")).to_have_count(0)
        server.kill()
        expect(ui.page.get_by_role("alert")).to_contain_text("can't be reached")
        hold.unlink()
        server.start()
        ui.is_at("idle")
        expect(ui.feed.locator(".speech .text")).to_have_text(
            ["Refund 7", "That needs a yes.", PAID]
        )
    assert len(payments(tmp_path)) == 1


def test_a_run_on_temporal_is_approved_examined_and_forked(
    look_at, serve, tmp_path, temporal, postgres
):
    with Crew(tmp_path, temporal.address, postgres.new_url()) as crew:
        crew.hire(TARGET)
        ui = look_at(serve([TARGET], *crew.options))
        ui.start("shop", "Refund 7")
        ui.button("Approve").click()
        expect(ui.feed).to_contain_text(PAID)
        ui.is_at("idle")
        ui.tab("Calls").get_by_text("Call 2: billing").click()
        expect(ui.page.get_by_role("tabpanel")).to_contain_text("Refunded order 7.")
        ui.tab("Steps").get_by_text("Step 3: router").click()
        ui.button("Fork from here…").click()
        ui.button("Fork").click()
        expect(ui.page.get_by_role("link", name="Open it to answer")).to_be_visible()
