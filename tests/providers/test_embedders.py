import httpx
import pytest

from agentflow import (
    AuthenticationError,
    LimitExceededError,
    Limits,
    ModelError,
    ModelNotFoundError,
    Retry,
    executor,
)
from providers import LocalEmbedder, OpenAIEmbedder
from tests.kit import chain
from tests.tiny_models import write_embedding_model

KEY = "sk-a-key-that-must-not-show"


def lengths(body):
    """Each text's length as its vector, last first."""
    rows = [{"index": n, "embedding": [len(text)]} for n, text in enumerate(body["input"])]
    return httpx.Response(200, json={"data": rows[::-1], "usage": {"prompt_tokens": 1000}})


def remote(**options):
    return OpenAIEmbedder("text-embedding-3-small", api_key=KEY, retry=Retry(2, 0), **options)


def embedding(embedder):
    @executor
    async def embed(text: str) -> list[list[float]]:
        return await embedder.embed(text.split())

    return chain(embed)


async def test_texts_go_in_batches_that_the_api_takes(server):
    server.answers(lengths)
    texts = ["a", "", "ccc", "d" * 200_000, "e" * 200_000]
    assert await remote(batch_size=2).embed(texts) == [[1], [1], [3], [200_000], [200_000]]
    assert [len(body["input"]) for body in server.bodies] == [2, 2, 1]
    assert str(server.requests[0].url) == "https://api.openai.com/v1/embeddings"
    assert len(await remote().embed(texts[-2:])) == 2
    assert (len(server.bodies), await remote().embed([])) == (5, [])


async def test_in_a_run_each_attempt_is_counted_priced_and_limited(server):
    server.answers(lambda body: lengths(body) if len(server.requests) > 1 else httpx.Response(503))
    run = await embedding(remote(batch_size=1)).run("a bb")
    usage = run.usage_by_agent["embedder"]
    assert (run.outputs, usage.model_calls, usage.input_tokens) == ([[[1], [2]]], 3, 2000)
    assert usage.cost == pytest.approx(0.00004)
    with pytest.raises(LimitExceededError):
        await embedding(remote(batch_size=1)).run("a bb", limits=Limits(max_model_calls=1))
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (httpx.Response(401, json={"error": {"message": KEY}}), AuthenticationError),
        (httpx.Response(200, text="<html>"), ModelError),
        (httpx.Response(200, json={"data": []}), ModelError),
    ],
)
async def test_a_failure_is_one_of_ours_and_holds_no_key(server, reply, kind):
    server.replies(reply)
    with pytest.raises(kind) as raised:
        await remote().embed(["a"])
    assert KEY not in str(raised.value)


async def test_the_local_one_gives_the_normalised_mean_of_a_texts_tokens(tmp_path):
    embedder = LocalEmbedder(str(write_embedding_model(tmp_path, ["a", "b"])))
    vectors = await embedder.embed(["a", "a a a b b b b", "b " * 256 + "a " * 999, "\ud83d"])
    assert vectors[:3] == [[0, 1, 0], pytest.approx([0, 0.6, 0.8]), [0, 0, 1]]
    assert vectors[3] == [1, 0, 0]


def test_a_folder_with_no_embedding_model_is_refused(tmp_path):
    with pytest.raises(ModelNotFoundError, match=r"onnx/model\.onnx"):
        LocalEmbedder(str(tmp_path)).load()
