"""Answering requests: in the inbox, by keyboard, and in forms."""

import enum
import json
import random
import re
from typing import Literal

import pytest
from playwright.sync_api import expect
from pydantic import create_model

from agentflow import RequestPort, executor
from tests.kit import chain
from tests.server.shop import payments
from tests.services import until

pytestmark = pytest.mark.slow


def card(ui, title):
    return ui.page.get_by_role("region").filter(has_text=title)


def test_requests_are_approved_changed_refused_and_seen_to_be_answered_elsewhere(ui):
    runs = [ui.server.begin("twice", f"Case {name}") for name in "ABCD"]
    requests = [ui.server.at_rest(run)["requests"][0] for run in runs]
    ui.open("/inbox")
    a, b, c, d = (card(ui, f"Case {name}").first for name in "ABCD")
    expect(a).to_contain_text(
        re.compile("asked (now|.* seconds? ago).*userCase A.*It lapses in 2 hours")
    )
    ui.check("inbox")

    place = b.bounding_box()["y"] - d.bounding_box()["y"]
    ui.server.http.post(
        f"{runs[3]}/responses", json={"request_id": requests[3]["id"], "value": False}
    )
    expect(d).to_contain_text("Someone else has answered this")
    assert b.bounding_box()["y"] - d.bounding_box()["y"] == place

    approve = a.get_by_role("button", name="Approve")
    approve.tap() if ui.screen == "phone" else approve.click()
    b.get_by_role("button", name="Change…").click()
    b.get_by_label("order").fill("x")
    b.get_by_role("button", name="Approve as changed").click()
    expect(b.get_by_role("alert")).to_contain_text("order must be JSON")
    b.get_by_label("order").fill("9007199254740993")
    b.get_by_label("note").fill("two\nlines")
    b.get_by_role("button", name="Approve as changed").click()
    c.get_by_role("button", name="Refuse…").click()
    c.get_by_label("Reason").fill("Offer a voucher.")
    c.get_by_role("button", name="Refuse").click()
    expect(card(ui, "Case C").last).to_contain_text("Offer a voucher.")
    expect(ui.page.get_by_role("region")).to_have_count(8)
    assert payments(ui.server.folder) == [[1, "none"], [9007199254740993, "two\nlines"]]


def test_an_answer_that_comes_second_says_so(ui):
    [request] = ui.server.at_rest(run := ui.server.begin("twice", "Case"))["requests"]
    ui.open("/inbox")
    expect(ui.button("Approve")).to_be_enabled()
    ui.page.route("**/requests?*", lambda route: None)  # so that the page doesn't find out first
    ui.server.http.post(f"{run}/responses", json={"request_id": request["id"], "value": False})
    ui.button("Approve").click()
    expect(card(ui, "Case")).to_contain_text("Someone else has answered this")
    assert payments(ui.server.folder) == []


def test_every_action_is_reached_by_the_keyboard_alone(ui):
    def reach(name, key="Enter"):
        expect(ui.page.get_by_text(name, exact=True).last).to_be_enabled()
        for _ in range(80):
            ui.page.keyboard.press("Tab")
            focused = "(e => e.labels?.[0]?.firstChild.data ?? e.innerText)(document.activeElement)"
            is_control = ui.page.evaluate("document.activeElement.tagName") != "DIV"
            if is_control and ui.page.evaluate(focused).split("\n")[0] == name:
                return key and ui.page.keyboard.press(key)
        raise AssertionError(f"{name} can't be reached")

    keyboard = ui.page.keyboard
    ui.open("/new?workflow=twice")
    reach("Input", None)
    keyboard.type("Two refunds\n")
    reach("Approve")
    expect(ui.page.get_by_text("You approved this.")).to_be_focused()
    keyboard.press("Enter")
    reach("Inbox")
    expect(ui.page.get_by_role("heading", name="Inbox")).to_be_visible()
    reach("Refuse…")
    keyboard.type("Once is enough.")
    reach("Refuse")
    reach("Two refunds")
    expect(ui.feed).to_contain_text("Refused: refund. Once is enough.")
    reach("Steps")
    reach("Step 0: clerk")
    reach("Fork from here…")
    expect(ui.page.get_by_role("dialog")).to_be_visible()
    reach("Fork")
    reach("Open it to answer")
    reach("Cancel")
    reach("Resume")
    ui.is_at("waiting")
    assert len(payments(ui.server.folder)) == 1


def test_a_form_gives_what_the_person_gave_and_nothing_that_they_did_not_choose(ui):
    id, page = ui.start("form", "Which order?"), ui.page
    page.get_by_label("Serial").fill("9007199254740993")
    page.get_by_label("Address").fill("1 High Street\nYork")
    page.get_by_label("Note").fill("")
    ui.check("form")
    for label, choice in [("Is Gift", "no"), ("Colour", "blue")]:
        ui.button("Answer").click()
        expect(page.get_by_label(label)).to_be_focused()
        page.get_by_label(label).select_option(label=choice)
    ui.button("Answer").click()
    expect(ui.feed).to_contain_text("The answer to order")
    [given] = ui.server.at_rest(f"/runs/{id}")["outputs"]
    assert json.loads(given) == {
        "serial": 9007199254740993,
        "is_gift": False,
        "colour": "blue",
        "address": "1 High Street\nYork",
        "note": "",
        "trim": None,
    }


def test_a_decimal_is_exact_a_factorys_default_stays_and_a_file_is_saved_as_it_is(ui):
    ui.start("quote", "How much?")
    ui.page.get_by_label("In euros").fill("12345678901234567.80")
    ui.button("Answer").click()
    assert ui.saved(ui.button("Save quote.csv")) == ("quote.csv", b"12345678901234567.80,['new']")


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


VALUES = {
    int: [0, -7, 2**53 + 1, 10**30],
    float: [0.1, -2.5e-7, 3.0, 1e22],
    str: ["", "a\nb", "  padded ", '<b>"x"</b> é 🙂', "null", "007"],
    bool: [True, False],
    Size: list(Size),
    Literal["1", 2, "true"]: ["1", 2, "true"],
    list[int]: [[], [1, 2**60 + 1]],
    dict[str, float]: [{}, {"a": 1.5}],
}
SEEDS = range(12)


def generated(seed, prefix="f"):
    """A model, and for each input its title, kind, and what the person does: a value, or `...`."""
    rng, fields, entries = random.Random(f"{seed}{prefix}"), {}, {}
    for name in (f"{prefix}{letter}" for letter in "abcdef"[: rng.randint(2, 6)]):
        if prefix == "f" and rng.random() < 0.2:
            model, entries[name] = generated(seed, f"g{name}")
            fields[name] = model, ...
            continue
        kind, is_nullable = rng.choice(list(VALUES)), rng.random() < 0.3
        values = [
            *(each for each in VALUES[kind] if each != "" or not is_nullable),
            *[None] * is_nullable,
        ]
        default = rng.choice([..., rng.choice(values)])
        fields[name] = kind | None if is_nullable else kind, default
        entries[name] = kind, rng.choice(values + [...] * (default is not ...)), default
    return create_model(f"Model{prefix}", **fields), entries


def form_of(seed):
    model, _ = generated(seed)

    async def show(answer) -> str:
        return repr(answer.model_dump())

    show.__annotations__["answer"] = model
    return chain(RequestPort("ask", str, model), executor(show), name=f"form{seed}")


globals().update({f"form{seed}": form_of(seed) for seed in SEEDS})


def enter(page, entries):
    """Gives the values that the run should get."""
    expected = {}
    for name, entry in entries.items():
        if isinstance(entry, dict):
            expected[name] = enter(page, entry)
            continue
        kind, value, default = entry
        expected[name] = default if value is ... else value
        box = page.locator(f"xpath=//label[text()='{name.title()}']/*")
        if value is ...:
            continue
        if box.evaluate("box => box.tagName") == "SELECT":
            words = {"True": "yes", "False": "no", "None": "(none)"}
            box.select_option(label=words.get(repr(value), str(getattr(value, "value", value))))
        else:
            box.fill("" if value is None else value if kind is str else json.dumps(value))
    return expected


@pytest.mark.parametrize("screen", ["desktop"])
def test_forms_of_generated_types_give_exactly_the_values_entered(look_at, serve):
    ui = look_at(server := serve([f"{__name__}:form{seed}" for seed in SEEDS]))
    runs = {seed: server.begin(f"form{seed}", "Fill it in") for seed in SEEDS}
    for seed, run in runs.items():
        ui.open(run.replace("runs", "run"))
        expected = enter(ui.page, generated(seed)[1])
        ui.button("Answer").click()
        assert until(lambda run=run: server.http.get(run).json()["outputs"], 10) == [
            repr(expected)
        ], seed
