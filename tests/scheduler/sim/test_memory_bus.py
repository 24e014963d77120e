"""The simulator's bus keeps the same contract as the real ones."""

import inspect

import pytest

from tests.bus import test_contract
from tests.scheduler.sim.memory_bus import Broker, MemoryBus

ON_ONE_CONNECTION = [
    test
    for name, test in vars(test_contract).items()
    if name.startswith("test_") and list(inspect.signature(test).parameters) == ["bus"]
]


@pytest.mark.parametrize("test", ON_ONE_CONNECTION)
async def test_contract(test):
    await test(MemoryBus(Broker()))
