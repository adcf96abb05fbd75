import threading

import pytest
import tiktoken

from agentflow import ChatMessage, ChatRequest, ImageContent, tool
from providers import OpenAIChatClient, encodings


@pytest.fixture
def loads(monkeypatch):
    monkeypatch.setattr(encodings, "_loadings", {})
    monkeypatch.setattr(encodings, "_PATIENCE", 0.2)
    return lambda load: monkeypatch.setattr(tiktoken, "get_encoding", load)


def tokenizer():
    return OpenAIChatClient("unheard-of", base_url="http://models.test/v1").tokenizer()


async def test_tiktoken_counts_text_tools_and_images(loads, monkeypatch):
    monkeypatch.setattr(encodings, "_PATIENCE", 30)
    ranks, special = {bytes([n]): n for n in range(256)}, {"<|endoftext|>": 256}
    loads(
        lambda name: tiktoken.Encoding(
            name, pat_str=r"[\s\S]", mergeable_ranks=ranks, special_tokens=special
        )
    )
    count, hi = await tokenizer(), ChatMessage("user", "Hi")
    assert count("é<|endoftext|>") == 15
    plain = ChatRequest([hi]).count_tokens(count)
    assert (
        ChatRequest([hi], [tool(lambda: 1, name="one", description="x" * 100)]).count_tokens(count)
        > plain + 100
    )
    assert (
        ChatRequest([ChatMessage("user", ["Hi", ImageContent("data:")])]).count_tokens(count)
        > plain + 1000
    )


@pytest.mark.parametrize("hangs", [True, False])
async def test_with_no_network_it_estimates_and_says_so_once(hangs, loads, caplog):
    over, tries = threading.Event(), []

    def download(name):
        tries.append(name)
        over.wait(30 * hangs)
        raise ConnectionError

    loads(download)
    counts = [(await tokenizer())("你好" * 50) for _ in range(3)]
    over.set()
    assert (len(tries), caplog.text.count("estimates"), min(counts) >= 100) == (1, 1, True)


async def test_a_million_spaces_are_counted(loads, monkeypatch):
    monkeypatch.setattr(encodings, "_PATIENCE", 30)
    ranks = {bytes([n]): n for n in range(256)}
    options = {"pat_str": r"\s+(?!\S)|\s+|\S+", "mergeable_ranks": ranks, "special_tokens": {}}
    loads(lambda name: tiktoken.Encoding(name, **options))
    assert (await tokenizer())(" " * 1_000_000 + "x") == 1_000_001
