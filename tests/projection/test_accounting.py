import pytest

from tests.projection.chronicle import node, release, request
from treadle.errors import TreadleError

HOUR_MS = 3_600_000


@pytest.fixture
async def start(chronicle, store):
    """Ann holds 2 cores and a GPU for an hour. Bob holds 4 cores and a licence from then on, and the GPU changes."""
    fleet = node("n1", {"model": "A"}, cpu=8, gpu=1, memory="8Gi", licence=1)
    start = await chronicle.write(
        fleet, request("a", user="ann") | {"resources": {"cpu": 2, "gpu": 1, "memory": "4Gi"}}
    )
    await chronicle.write({"type": "label", "node": "n1", "set": {"model": "B"}}, after=1800)
    await chronicle.write(release("c1"), request("b", user="bob") | {"resources": {"cpu": 4, "licence": 1}}, after=1800)
    await store.catch_up()
    return start


async def test_hours_by_user_within_a_period(store, start):
    ann, bob = await store.accounting(["queue", "user"], None, start + 3 * HOUR_MS)
    assert (ann.group, ann.containers) == ({"queue": "default", "user": "ann"}, 1)
    assert (ann.core_hours, ann.gib_hours, ann.gpu_hours, ann.used_core_hours) == (2, 4, 1, None)
    assert (bob.core_hours, bob.other_hours) == (8, {"licence": 2})
    clipped = await store.accounting(["user"], start + HOUR_MS // 2, start + 3 * HOUR_MS // 2)
    assert [each.core_hours for each in clipped] == [1, 2]
    assert [each.group for each in await store.accounting(["user"], start + 2 * HOUR_MS)] == [{"user": "bob"}]


async def test_a_container_counts_under_the_label_that_its_node_had_when_it_started(store, start):
    found = await store.accounting(["model"], None, start + 2 * HOUR_MS)
    assert [(each.group["model"], each.core_hours) for each in found] == [("A", 2), ("B", 4)]
    with pytest.raises(TreadleError, match='did you mean "model"'):
        await store.accounting(["label:modle"])


async def test_the_future_is_not_charged(store, start):
    [now], [later] = [await store.accounting(["app"], None, to_ms) for to_ms in (None, 2**44)]
    assert later.core_hours == pytest.approx(now.core_hours, rel=1e-6)
