import os

import pytest
from hypothesis import settings

from agentflow.stores import FileStore, MemoryStore, SQLiteStore
from providers import LocalChatClient, LocalEmbedder
from tests.services import Postgres, Temporal
from tests.tiny_models import loaded_or_skip

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

_OURS = ("AGENTFLOW_MODEL", "AGENTFLOW_PROFILE", "AGENTFLOW_STORE", "AGENTFLOW_API_KEY")


@pytest.fixture(autouse=True)
def _no_configured_model(monkeypatch):
    """A developer's own key must never be spent by the tests."""
    for name in list(os.environ):
        if (
            name.startswith(
                (
                    "OPENAI_",
                    "AZURE_OPENAI_",
                    "DEEPSEEK_",
                    "GEMINI_",
                    "OTEL_",
                    "TEMPORAL_",
                    "ANTHROPIC_",
                    "GOOGLE_",
                    "GROQ_",
                    "MISTRAL_",
                    "OPENROUTER_",
                    "XAI_",
                )
            )
            or name in _OURS
        ):
            monkeypatch.delenv(name)


@pytest.fixture(params=["memory", "files", "sqlite"])
def store(request, tmp_path):
    if request.param == "memory":
        return MemoryStore()
    return (
        FileStore(tmp_path / "runs") if request.param == "files" else SQLiteStore(tmp_path / "db")
    )


@pytest.fixture(scope="session")
def embedded():
    return loaded_or_skip(LocalChatClient())


@pytest.fixture(scope="session")
def embedder():
    return loaded_or_skip(LocalEmbedder())


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if "temporal" in item.fixturenames or item.path.parent.name == "temporal":
            item.add_marker("temporal")
        if "postgres" in item.fixturenames or "postgres" in item.name.partition("[")[2].lower():
            item.add_marker("servers")


@pytest.fixture(scope="session")
def temporal():
    with Temporal() as server:
        yield server
