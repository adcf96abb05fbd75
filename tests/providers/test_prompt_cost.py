"""No prompt is longer than it needs to be, or starts otherwise than the one before."""

import json
import sys

import pytest
from pydantic import BaseModel, Field

from benchmarks.prompts.__main__ import CONVERSATIONS, requests_of
from benchmarks.prompts.tokens import cached, prompt_of
from providers.api.titles import without_needless_titles
from tests.providers.vendors import VENDORS, Plan


@pytest.fixture
def anyio_backend():
    return "asyncio"


class PostalAddress(BaseModel):
    street_name: str


class Book(BaseModel):
    title: str
    isbn: str = Field(title="The number on its back")
    shops: dict[str, PostalAddress] = {}
    notes: dict[str, str] = {"title": "Notes"}


def test_only_titles_that_repeat_a_name_are_left_out():
    schema = Book.model_json_schema()
    lean = without_needless_titles(schema)
    assert schema == Book.model_json_schema()
    assert (lean["title"], lean["required"]) == ("Book", ["title", "isbn"])
    assert lean["properties"]["title"] == {"type": "string"}
    assert lean["properties"]["isbn"]["title"] == "The number on its back"
    assert lean["properties"]["notes"]["default"] == {"title": "Notes"}
    assert "title" not in json.dumps(lean["$defs"])


@pytest.mark.filterwarnings("ignore:.*deprecated by its provider")
@pytest.mark.parametrize("name", VENDORS)
async def test_no_vendor_is_sent_such_titles(vendors, name):
    def post(to: PostalAddress) -> None: ...

    vendors.decide = lambda asked: Plan('{"street_name": "Quay"}')
    await vendors.client(name).as_agent(tools=[post]).run("Hi")
    await vendors.client(name).as_agent(output_type=PostalAddress).run("Hi")
    sent = [json.dumps(body) for body in vendors.bodies]
    assert all("street_name" in body and "Street Name" not in body for body in sent)


@pytest.mark.parametrize(("conversation", "calls"), [*zip(CONVERSATIONS, (7, 3, 9), strict=True)])
def test_each_prompt_starts_with_all_of_its_agents_last_one(conversation, calls):
    requests, last = requests_of(sys.executable, "on_agentflow", conversation), {}
    assert len(requests) == calls
    for request in requests:
        speaker, prompt = request["messages"][0]["content"], prompt_of(request)
        assert prompt.startswith(last.get(speaker, ""))
        last[speaker] = prompt


def test_a_cache_serves_the_longest_start_that_it_has_seen():
    assert cached([[1, 2, 3], [1, 9], [1, 2, 3, 4], [5]]) == [0, 1, 3, 0]
