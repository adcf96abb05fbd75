"""A real Chromium, at two widths. Set AGENTFLOW_TEST_SCREENSHOTS to a folder to keep pictures."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import pytest
from playwright.sync_api import expect, sync_playwright

from agentflow.stores import SQLiteStore
from tests.inspector.workflows import TARGETS
from tests.server.served import Served
from tests.services import node_with_packages, program

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]
SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 760}},
    "phone": {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True},
}
PACKAGES = Path(__file__).parents[1] / "server/node"


class Inspector:
    """One tab, with the steps that many tests take."""

    def __init__(self, page, server, screen):
        self.page, self.server, self.screen = page, server, screen
        self.feed = page.get_by_role("log")

    def open(self, address=""):
        self.page.goto(f"{self.server.url}/#{address}")

    def before_and_after_reload(self):
        """Look first: a reload straight after a key can overtake the address that the key set."""
        yield
        self.page.reload()
        yield

    def start(self, workflow, text, files=()):
        self.open("/new")
        self.page.get_by_label("Workflow").select_option(workflow)
        self.page.get_by_label("Attach").set_input_files(files)
        self.page.get_by_label("Input").fill(text)
        self.page.keyboard.press("Enter")
        self.page.wait_for_url("**/run/*")
        return self.page.url.rpartition("/")[2]

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()
        return self.page.get_by_role("tabpanel")

    def is_at(self, status):
        expect(self.page.get_by_role("status")).to_have_text(status)

    def saved(self, button):
        with self.page.expect_download() as download:
            button.click()
        return download.value.suggested_filename, download.value.path().read_bytes()

    def check(self, name):
        """In light and dark: nothing is wider than the screen, and axe finds nothing serious."""
        node_with_packages(PACKAGES)
        self.page.evaluate((PACKAGES / "node_modules/axe-core/axe.min.js").read_text())
        expect(self.page.locator("[aria-disabled]")).to_have_count(0)
        for scheme in ("dark", "light"):
            self.page.emulate_media(color_scheme=scheme)
            if folder := os.getenv("AGENTFLOW_TEST_SCREENSHOTS"):
                path = f"{folder}/{name}-{self.screen}-{scheme}.png"
                self.page.screenshot(path=path, animations="disabled", full_page=True)
            found = self.page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
            serious = [each for each in found if each["impact"] in ("serious", "critical")]
            assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []
        assert self.page.evaluate("page.scrollWidth") <= SCREENS[self.screen]["viewport"]["width"]


def outside(work, *arguments):
    """Playwright has this thread's event loop, so async work needs another."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(anyio.run, work, *arguments).result()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        expect.set_options(timeout=20_000)
        is_sandboxed = os.geteuid() != 0
        yield playwright.chromium.launch(
            executable_path=program("chromium"), args=QUIET, chromium_sandbox=is_sandboxed
        )


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    served = Served(tmp_path_factory.mktemp("inspector"), TARGETS)
    served.store = SQLiteStore(served.folder / "agentflow.db")
    yield served
    served.kill()


@pytest.fixture
def server(shared_server):
    """With no runs."""
    yield shared_server
    for name in ("hold", "payments", "down"):
        (shared_server.folder / name).unlink(missing_ok=True)
    for run in shared_server.http.get("/runs").json()["runs"]:
        if run["status"] == "running":
            shared_server.http.post(f"/runs/{run['id']}/cancel")
        shared_server.http.delete(f"/runs/{run['id']}")


@pytest.fixture(params=SCREENS)
def screen(request):
    return request.param


@pytest.fixture
def look_at(browser, screen):
    """Opens a tab on a server. No script may fail, and nothing be loaded from elsewhere."""

    def look_at(server):
        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: trouble.append(dialog.message))
        page.on("request", lambda r: "//127.0.0.1" in r.url or trouble.append(r.url))
        return Inspector(page, server, screen)

    context, trouble = browser.new_context(**SCREENS[screen]), []
    context.set_default_timeout(20_000)
    yield look_at
    context.close()
    assert trouble == []


@pytest.fixture
def ui(look_at, server):
    return look_at(server)


@pytest.fixture
def serve(tmp_path):
    """Starts a server of the test's own."""
    started = []

    def serve(*arguments, **environment):
        started.append(Served(tmp_path, *arguments, **environment))
        return started[-1]

    yield serve
    for each in started:
        each.kill()
