"""What the first release of format 2 stored goes on as it did there. See write_2.py."""

import pytest

from tests.compatibility import scenarios_2
from tests.compatibility.conftest import FORMAT_2, expected


@pytest.fixture
def format_folder():
    return FORMAT_2


async def test_its_runs_are_listed_and_go_on(stored):
    results = {"listed": await scenarios_2.listed(stored)}
    results |= {kind: await scenarios_2.outcome(stored, kind) for kind in scenarios_2.KINDS}
    assert results == expected(stored, FORMAT_2)
