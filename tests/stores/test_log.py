from agentflow.stores import MemoryStore
from agentflow.stores.log import Log


async def test_a_write_can_be_repeated_until_someone_else_has_written():
    log = Log(MemoryStore(), "log")
    assert await log.append(0, "[1]")
    assert await log.append(0, "[1]")
    assert not await log.append(0, "[2]")
    assert await log.append(1, "[2]")
    assert not await log.append(0, "[1]")
