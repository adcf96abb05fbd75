import json
from pathlib import Path

import pytest

FORMAT_1 = Path(__file__).with_name("format_1")


def released(name):
    return json.loads((FORMAT_1 / f"{name}.json").read_bytes())


@pytest.fixture
def anyio_backend():
    return "asyncio"
