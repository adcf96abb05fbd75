import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from agentflow import ToolCall
from examples import shop
from tests.kit import Answering
from tests.orchestrations.teams import whole_text

REFUNDS = "SELECT order_id, amount FROM refunds"


async def clerk(request, write):
    last, tools = request.messages[-1], [tool.name for tool in request.tools]
    if last.tool_results:
        return last.tool_results[0].text
    if "repair" in last.text:
        return "I guarantee it."
    if asked := re.search(r"(\d+) euros for order (\d+)", last.text):
        call = ToolCall("refund", {"amount": int(asked[1]), "order": int(asked[2])})
        return [call if "refund" in tools else ToolCall("transfer_to_billing")]
    return [ToolCall("transfer_to_staff")] if "person" in last.text else "Is there anything else?"


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript(shop.TABLES)
        yield database


async def test_the_visit(database, capsys):
    model = Answering(clerk)
    run = await shop.visit(shop.support(model), shop.Deps(database), shop.VISIT)
    assert database.execute(REFUNDS).fetchall() == [(7, 30), (8, 60)]
    said = [(m.author_name, m.text) for m in run.outputs[-1] if m.role == "assistant" and m.text]
    assert [name for name, _ in said] == ["desk", *["billing"] * 3, "staff", "desk"]
    assert "Offer a voucher" in said[3][1]
    assert said[-1][1] == "Is there anything else?"
    assert re.findall(r"guardrail refused the (\w+)", capsys.readouterr().out) == [
        "input",
        "output",
    ]
    assert all("Ada, a gold member" in request.messages[0].text for request in model.requests)
    assert not any("4111" in whole_text(request) for request in model.requests)


async def test_a_customer_gets_nothing_for_anothers_order_or_twice(database):
    script = [(f"30 euros for order {order}", None) for order in (10, 7, 7)]
    await shop.visit(shop.support(Answering(clerk)), shop.Deps(database), script)
    assert database.execute(REFUNDS).fetchall() == [(7, 30)]


@pytest.mark.notebooks
@pytest.mark.timeout(600)
def test_on_the_embedded_model(embedded, embedder):
    printed = subprocess.check_output([sys.executable, shop.__file__, "local"], text=True)
    assert printed.endswith("Refunds: [(7, 30.0), (8, 60.0)]\n")
    assert "staff hands over to desk" in printed
