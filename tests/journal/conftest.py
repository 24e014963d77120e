import pytest

from tests.journal.writing import Scribe
from treadle.bus import open_bus


@pytest.fixture
async def embedded(sqlite_url):
    async with open_bus(sqlite_url) as bus:
        yield bus


@pytest.fixture
def scribe(embedded):
    return Scribe(embedded)
