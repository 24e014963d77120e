import pytest

from tests.projection.chronicle import Chronicle
from treadle.bus import open_bus
from treadle.projection import open_store, writer


@pytest.fixture
async def embedded(sqlite_url, cluster):
    async with open_bus(sqlite_url, cluster) as bus:
        yield bus


@pytest.fixture
def chronicle(embedded):
    return Chronicle(embedded)


@pytest.fixture
async def store(embedded):
    async with open_store(embedded) as opened:
        yield opened


@pytest.fixture
def many_checkpoints(monkeypatch):
    """So that a small journal has the store leave out containers, and fetch them again."""
    monkeypatch.setattr(writer, "LEAST_WORK", 12)
    monkeypatch.setattr(writer, "WORK_A_RECORD", 0)
    monkeypatch.setattr(writer, "LEAST_WORK_AT_REST", 1)
