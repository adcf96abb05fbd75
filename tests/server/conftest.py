import pytest

from tests.server.served import Served
from tests.server.shop import CALLERS, TARGET


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    served = Served(tmp_path_factory.mktemp("server"))
    yield served
    served.kill()


@pytest.fixture
def hold(server):
    """Keeps every reply from its end, until the file is removed."""
    (file := server.folder / "hold").touch()
    yield file
    file.unlink(missing_ok=True)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, where the workflows of a server in this process keep files."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def shared_shop(tmp_path_factory):
    others = [f"tests.server.served:{name}" for name in ("game", "delegates", "asks_twice")]
    served = Served(tmp_path_factory.mktemp("shop"), [TARGET, *others], *CALLERS)
    yield served
    served.kill()


@pytest.fixture
def shop_server(shared_shop):
    """A process that serves `shop` and a few others to callers, and has made no payment."""
    for name in ("payments", "hold", "stumbled"):
        (shared_shop.folder / name).unlink(missing_ok=True)
    return shared_shop
