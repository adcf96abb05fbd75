"""Wrote the folder `format_2`, and must never be run to write it again."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import anyio

from agentflow.stores import FileStore, PostgresStore, SQLiteStore
from tests.compatibility import scenarios_2
from tests.compatibility.conftest import FORMAT_2
from tests.services import Postgres, program


def main(scratch, url):
    stores = SQLiteStore(scratch / "runs.db"), FileStore(scratch / "files"), PostgresStore(url)
    results = {}
    for store in stores:
        anyio.run(scenarios_2.fill, store)
        results[type(store).__name__] = {"listed": anyio.run(scenarios_2.listed, store)}
    dump = [program("pg_dump"), "--inserts", "--no-owner", "--no-comments", "--no-privileges"]
    subprocess.run([*dump, "-f", scratch / "runs.sql", url], check=True)
    shutil.rmtree(scratch / "runs.db-owners")
    shutil.rmtree(scratch / "files/.owners")
    shutil.make_archive(str(FORMAT_2 / "stores"), "xztar", scratch, owner="root", group="root")
    for store in stores:
        for kind in scenarios_2.KINDS:
            results[type(store).__name__][kind] = anyio.run(scenarios_2.outcome, store, kind)
    (FORMAT_2 / "results.json").write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    FORMAT_2.mkdir()
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        main(Path(folder), postgres.new_url())
