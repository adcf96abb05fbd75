import json
import re
import tarfile
from pathlib import Path

import psycopg
import pytest

from agentflow.stores import FileStore, PostgresStore, SQLiteStore

FORMAT_1, FORMAT_2 = (Path(__file__).with_name(f"format_{number}") for number in (1, 2))
STORES = ["SQLiteStore", "FileStore", "PostgresStore"]


def released(name, folder=FORMAT_1):
    return json.loads((folder / f"{name}.json").read_bytes())


def expected(store, folder=FORMAT_1):
    return released("results", folder)[type(store).__name__]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def format_folder():
    return FORMAT_1


@pytest.fixture(params=STORES)
def place(request, format_folder, tmp_path):
    """The path or URL of a copy of what the release left in each kind of store."""
    with tarfile.open(format_folder / "stores.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    if request.param != "PostgresStore":
        return str(tmp_path / ("runs.db" if request.param == "SQLiteStore" else "files"))
    url, dump = request.getfixturevalue("postgres").new_url(), (tmp_path / "runs.sql").read_text()
    # Without psql's commands and the dump's own schema, so that it goes into the empty one.
    statements = re.sub(r"(?m)^(\\|CREATE SCHEMA|SELECT pg_catalog).*", "", dump)
    statements = re.sub(r"SET search_path TO .*", "SET search_path FROM CURRENT", statements)
    with psycopg.connect(url) as connection:
        connection.execute(statements.replace(" s0.agentflow_", " agentflow_"))
    return url


@pytest.fixture
def stored(place):
    return open_at(place)


def open_at(place):
    kind = PostgresStore if "://" in place else SQLiteStore if place.endswith(".db") else FileStore
    return kind(place)
