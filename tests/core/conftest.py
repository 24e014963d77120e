import pytest

from tests.core.cluster import Cluster


@pytest.fixture
def home():
    """The core reads no files, so its tests need no data folder."""


@pytest.fixture
def cluster():
    """The real core. Afterwards its invariants, its journal and its snapshot are checked."""
    cluster = Cluster()
    yield cluster
    cluster.verify()
