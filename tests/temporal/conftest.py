from contextlib import AsyncExitStack
from uuid import uuid4

import pytest

from agentflow.stores import SQLiteStore
from agentflow.temporal import TemporalEngine


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def shared(tmp_path):
    return SQLiteStore(tmp_path / "runs.db")


@pytest.fixture
def make_engine(request, shared):
    """Engines on a queue of this test's own."""

    def make(**options):
        address = options.pop("server", None) or request.getfixturevalue("temporal").address
        return TemporalEngine(address, **{"store": shared, "task_queue": queue, **options})

    queue = uuid4().hex
    return make


@pytest.fixture
async def working(make_engine):
    """Starts a worker for a workflow, and gives the engine."""
    async with AsyncExitStack() as stack:

        async def start(workflow, **options):
            engine = make_engine(**options)
            await stack.enter_async_context(engine.worker(workflow))
            return engine

        yield start
