"""The real download, loading and streaming code, on a tiny model and a hub of our own."""

import subprocess
import sys

import pytest
from pydantic import BaseModel

from agentflow import ContextOverflowError, ModelError, ModelNotFoundError
from providers import LocalChatClient
from providers.local.weights import NotServedError, model_folder
from tests.tiny_models import hub, loaded_or_skip, write_chat_model

DOWNLOAD = """
from providers.local.weights import model_folder
try:
    print(sorted(path.name for path in model_folder("some/model").iterdir()))
except Exception as error:
    print(type(error).__name__, error)
"""


@pytest.fixture(scope="module")
def tiny_folder(tmp_path_factory):
    return write_chat_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def tiny(tiny_folder):
    return LocalChatClient(str(tiny_folder))


@pytest.fixture
def download_from(tmp_path, monkeypatch):
    """In another process, since the hub's client reads its settings when it is imported."""

    def download(url):
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        for name in ("HF_TOKEN", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        return subprocess.check_output([sys.executable, "-c", DOWNLOAD], text=True)

    return download


async def test_it_streams_up_to_the_token_limit(tiny):
    async with tiny.as_agent(max_output_tokens=6).stream("a") as stream:
        pieces = [update.text async for update in stream]
    assert "".join(pieces) == stream.response.text == "aaaaaa"
    assert len(pieces) > 1
    assert (stream.response.truncated, stream.response.usage.output_tokens) == (True, 6)


async def test_a_grammar_makes_even_this_model_give_a_valid_value(tiny):
    class Answer(BaseModel):
        sure: bool

    assert isinstance((await tiny.as_agent(output_type=Answer).run("a")).value, Answer)


async def test_a_request_over_its_context_is_refused(tiny):
    with pytest.raises(ContextOverflowError):
        await tiny.as_agent().run("a" * 5000)


def test_a_model_is_downloaded_once_and_then_needs_no_hub(download_from, tiny_folder):
    names = str(sorted(path.name for path in tiny_folder.iterdir()))
    with hub(tiny_folder) as url:
        assert download_from(url).strip() == names
    assert download_from(url).strip() == names


@pytest.mark.parametrize(
    ("status", "kind"), [(404, "NotServedError"), (403, "NotServedError"), (400, "ModelError")]
)
def test_a_failed_download_says_what_the_hub_answered(download_from, status, kind):
    with hub(status) as url:
        printed = download_from(url)
    assert printed.startswith(f"{kind} 'some/model'")
    assert f"answered HTTP {status} " in printed
    assert "(Not today)" in printed


def test_a_hub_that_is_out_of_reach_is_not_taken_for_a_refusal(download_from):
    with hub(404) as url:
        pass
    printed = download_from(url)
    assert printed.startswith("ModelError")
    assert "refused" in printed


@pytest.mark.parametrize(
    ("error", "outcome"),
    [(NotServedError("HTTP 404"), pytest.skip.Exception), (ModelNotFoundError("HTTP"), ModelError)],
)
def test_only_a_model_that_the_hub_refuses_skips_its_checks(error, outcome):
    class Failing:
        def load(self):
            raise error

    with pytest.raises(BaseException, match="HTTP") as raised:
        loaded_or_skip(Failing())
    assert isinstance(raised.value, outcome)


def test_a_folder_with_no_model_is_refused(tmp_path):
    with pytest.raises(ModelNotFoundError, match="safetensors"):
        LocalChatClient(str(tmp_path)).load()


CHAT_FILES = ["config.json", "tokenizer_config.json", "tokenizer.json", "m.safetensors"]


@pytest.mark.parametrize("missing", CHAT_FILES)
def test_a_partly_cached_model_is_completed(tmp_path, monkeypatch, missing):
    def snapshot_download(repository, *, local_files_only, **_):
        for name in set(CHAT_FILES) - {missing} if local_files_only else CHAT_FILES:
            (tmp_path / name).touch()
        return tmp_path

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    assert (model_folder("some/model") / missing).exists()
