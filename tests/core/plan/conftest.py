import pytest

from tests.core.plan.scenario import PlanCluster


@pytest.fixture
def cluster():
    made = PlanCluster()
    yield made
    made.verify()
