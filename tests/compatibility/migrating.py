"""Opens a store of format 1 and lists its runs: python -m tests.compatibility.migrating PLACE HOW.

With `killed`, each try gets a little further before SIGKILL. With `together`, four start at once.
"""

import os
import signal
import sqlite3
import sys
from itertools import count

import anyio
import psycopg

from agentflow.stores import index
from tests.compatibility.conftest import open_at


def die_at(last):
    """Counts each SQL statement, also inside SQLite's scripts, and each change to a file."""
    done, connect, execute = count(1), sqlite3.connect, psycopg.Cursor.execute

    def tick(*_):
        if next(done) == last:
            os.kill(os.getpid(), signal.SIGKILL)

    def connect_traced(*arguments, **options):
        (connection := connect(*arguments, **options)).set_trace_callback(tick)
        return connection

    sqlite3.connect = connect_traced
    psycopg.Cursor.execute = lambda *given, **options: tick() or execute(*given, **options)
    sys.addaudithook(lambda event, _: event in ("os.rename", "os.mkdir") and tick())


def start(place, last=None):
    if pid := os.fork():
        return pid
    index._BATCH_TIME = 0.005
    die_at(last)
    os.write(1, b"%d " % len(anyio.run(open_at(place).list_runs)))
    os._exit(0)


if __name__ == "__main__":
    place, how = sys.argv[1:]
    if how == "killed":
        print(next(last for last in count(1) if not os.waitpid(start(place, last), 0)[1]) - 1)
    else:
        sys.exit(any([os.waitpid(pid, 0)[1] for pid in [start(place) for _ in range(4)]]))  # noqa: C419
