import pytest

from agentflow.stores import FileStore, MemoryStore, PostgresStore, SQLiteStore


@pytest.fixture(params=["memory", "files", "sqlite", "postgres"])
def any_store(request, tmp_path):
    if request.param == "postgres":
        return PostgresStore(request.getfixturevalue("postgres").new_url())
    kinds = {"memory": lambda _: MemoryStore(), "files": FileStore, "sqlite": SQLiteStore}
    return kinds[request.param](tmp_path / "runs")
