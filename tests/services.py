"""Real PostgreSQL and Temporal servers, on loopback, with their data in a temporary folder."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

import psycopg
import pytest

_INSTALLED_BY_CI = [
    Path(__file__).parents[1] / ".tools/bin",
    Path(__file__).parents[1] / ".tools/llama/bin",
    Path("/usr/sbin"),
    *Path("/usr/lib/postgresql").glob("*/bin"),
]


def program(name):
    folders = os.pathsep.join([os.environ["PATH"], *map(str, _INSTALLED_BY_CI)])
    if found := shutil.which(name, path=folders):
        return found
    return _lacking(f"{name} is not installed")


def node_with_packages(folder):
    """Node 22 or later, given that npm has installed what `folder` needs."""
    found = (Path(__file__).parents[1] / ".tools/node/bin/node", shutil.which("node"))
    for node in (each for each in found if each and Path(each).exists()):
        version = subprocess.check_output([node, "--version"], text=True)
        if int(version[1:].partition(".")[0]) >= 22 and (folder / "node_modules").is_dir():
            return node
    return _lacking(f"this needs Node 22, and `npm install` in {folder.name}")


def _lacking(problem):
    is_required = os.getenv("AGENTFLOW_TEST_REQUIRE_PROGRAMS")
    return (pytest.fail if is_required else pytest.skip)(f"{problem}; see .ci/run")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, seconds=40):
    """Gives the condition's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Service:
    """It keeps its port and its data from one start to the next."""

    stop_signal = signal.SIGKILL
    user = None

    def __enter__(self):
        self.executable = program(self.program)
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp())
        self.prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass

    def start(self):
        with (log := self.folder / "log").open("w") as file:
            self.process = subprocess.Popen(
                [self.executable, *self.arguments()],
                cwd=self.folder,
                env=os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"},
                user=self.user,
                stdout=file,
                stderr=file,
            )
        until(lambda: self.process.poll() is not None or self.greeting in log.read_text())
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()


class Postgres(Service):
    program, greeting = "postgres", "ready to accept connections"
    stop_signal = signal.SIGINT
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    _schemas = count()

    def prepare(self):
        if self.user:
            shutil.chown(self.folder, self.user)
        command = [program("initdb"), "data", "-U", "test", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run(command, cwd=self.folder, user=self.user, capture_output=True, check=True)

    def arguments(self):
        return ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-N", "300"]

    def new_url(self):
        """Of an empty schema."""
        url, schema = f"postgresql://test@127.0.0.1:{self.port}/postgres", f"s{next(self._schemas)}"
        with psycopg.connect(url) as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
        return f"{url}?options=-csearch_path%3D{schema}"


class Temporal(Service):
    program, greeting = "temporal", "Metrics:"

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def arguments(self):
        return [
            *("server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self.port)),
            *("--db-filename", "temporal.db", "--sqlite-pragma", "journal_mode=wal"),
            *("--sqlite-pragma", "synchronous=off"),
            *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
            *("--dynamic-config-value", "history.transferProcessorMaxPollRPS=1000"),
        ]


class PgBouncer(Service):
    program, greeting, user = "pgbouncer", "process up", Postgres.user

    def __init__(self, postgres, mode):
        self._postgres, self._mode = postgres, mode

    def prepare(self):
        self.folder.chmod(0o755)
        self.url = f"postgresql://test@127.0.0.1:{self.port}/postgres"
        (self.folder / "settings").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._postgres.port} user=test\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = {self._mode}\n"
        )

    def arguments(self):
        return ["settings"]
