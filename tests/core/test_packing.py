"""GPU packing keeps GPUs usable, by what it has learned of the requests."""

import random

import pytest

from tests.core.cluster import Cluster, restored
from treadle.core.books.mix import REMEMBERED
from treadle.replay.importers import openb
from treadle.replay.simulator import Simulator


def teach(cluster, *shapes):
    """Requests that never run, so that the cluster knows the mix and is still empty."""
    for i in range(16):
        cluster.request(f"lesson {len(cluster.outputs)}", where="nowhere", **shapes[i % len(shapes)])


def test_fractions_share_a_device(cluster):
    for name in ("n1", "n2"):
        cluster.node(name, cpu=8, gpu=2)
    cluster.request("job", count=4, cpu=1, gpu=0.25)
    assert len({(each.node, *each.gpus) for each in cluster.running("job")}) == 1


def test_a_fraction_goes_where_the_rest_can_be_filled_and_not_where_it_fits_tightest(cluster):
    for name, taken in (("tight", 0.6), ("loose", 0.4)):
        cluster.node(name, gpu=1)
        cluster.request(name, gpu=taken, nodes=[name])
    teach(cluster, {"gpu": 0.3}, {"gpu": 0.4})
    cluster.request("job", gpu=0.3)
    assert cluster.placed("job") == ["loose"]


@pytest.mark.parametrize(("resource", "unit"), [("cpu", 1), ("memory", 1 << 30)])
def test_hungry_and_frugal_work_go_where_they_strand_no_gpu(cluster, resource, unit):
    cluster.node("rich", gpu=2, **{resource: 32 * unit})
    cluster.node("poor", gpu=2, **{resource: 17 * unit})
    hungry, frugal = {"gpu": 1, resource: 16 * unit}, {"gpu": 1, resource: 8 * unit}
    teach(cluster, hungry, frugal)
    for id, shape in enumerate([frugal, hungry, hungry, frugal]):
        cluster.request(str(id), **shape)
    assert [each.node for each in cluster.running()] == ["poor", "rich", "rich", "poor"]


def test_work_without_gpus_takes_the_cores_that_no_gpu_needs(cluster):
    cluster.node("tight", cpu=16, gpu=2)
    cluster.node("roomy", cpu=64, gpu=2)
    teach(cluster, {"cpu": 8, "gpu": 1})
    cluster.request("job", cpu=16)
    assert cluster.placed("job") == ["roomy"]


@pytest.mark.parametrize("cpu", [1, 8, 12])
def test_whole_nodes_are_kept_even_before_anybody_has_asked_for_one(cluster, cpu):
    for i in range(4):
        cluster.node(f"n{i}", cpu=96, gpu=8)
    cluster.request("small", count=8, cpu=cpu, gpu=1)
    cluster.request("large", count=3, cpu=64, gpu=8)
    assert len(cluster.placed("large")) == 3


def test_the_one_node_that_fits_is_found_among_many_that_just_fall_short(cluster):
    with cluster.together():
        for i in range(300):
            cluster.node(f"n{i}", cpu=8 + (i == 250), gpu=1 + i % 8)
    cluster.request("job", cpu=9, gpu=0.5)
    assert cluster.placed("job") == ["n250"]


def test_what_is_learned_is_bounded_and_a_restored_state_packs_the_same():
    rng, cluster, twin = random.Random(1), Cluster(), Cluster()
    for each in (cluster, twin):
        each.send(*[{"type": "heartbeat", "node": f"n{i}", "resources": {"cpu": 64, "gpu": 8}} for i in range(150)])
    for i in range(3 * REMEMBERED):
        shape = {"cpu": rng.randint(1, 6000) / 1000, "gpu": rng.randint(1, 600) / 1000}
        assert cluster.request(str(i), **shape) == twin.request(str(i), **shape)
        if i % 700 == 699:
            twin.state = restored(twin.state)
    [record] = cluster.state.mix.dump()
    assert len(record.learned) + len(record.latest) < 2 * REMEMBERED


def test_it_allocates_more_of_alibabas_cluster_than_fgd(test_data):
    lists = [test_data / "openb" / f"openb_{name}.csv" for name in ("node_list_gpu_node", "pod_list_default")]
    simulator = Simulator()
    simulator.send(*openb.convert(lists, packing=True, seed=1))
    simulator.run()
    state = simulator.state
    assert state.queues.by_path["default"].used.gpu / state.nodes.total.gpu > 0.9539
