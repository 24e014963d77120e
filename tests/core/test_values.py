"""Resources, durations and instants, as people write them."""

import pytest

from tests.core.cluster import rejection
from treadle.core.values.quantities import Invalid, instant_ms

GIB = 1 << 30


@pytest.mark.parametrize(
    ("name", "written", "amount"),
    [
        *[("cpu", written, 2) for written in (2, 2.0, "2", "2000m")],
        *[("cpu", written, 0.5) for written in (0.5, "500m", "0.5", ".5")],
        ("cpu", 0.001, 0.001),
        *[("memory", written, 4 * GIB) for written in ("4Gi", "4GiB", "4G", "4 gb", "4gib", "4096Mi", 4 * GIB)],
        *[("memory", written, GIB // 2) for written in ("512m", "512M", "0.5Gi", "524288k", str(GIB // 2))],
        ("memory", "1Ti", 1024 * GIB),
        ("memory", 1 << 20, 1 << 20),
        ("gpu", 2, 2),
        ("gpu", 0.25, 0.25),
        ("licence", 3, 3),
        ("example.com/fpga", "3", 3),
    ],
)
def test_an_amount_comes_out_as_a_number(cluster, name, written, amount):
    cluster.node("n1", resources={"cpu": 8, "memory": "2Ti", "gpu": 2, "licence": 3, "example.com/fpga": 3})
    cluster.request("job", resources={name: written})
    assert cluster.running("job")[0].resources == {name: amount}


@pytest.mark.parametrize(
    ("name", "written", "fix"),
    [
        ("memory", 4, "4Gi"),
        ("memory", 4096, "4Gi"),
        ("memory", (1 << 20) - 1, "1 MiB"),
        ("memory", "512k", "1 MiB"),
        ("memory", "4 cores", "4Gi"),
        ("memory", "-4Gi", "4Gi"),
        ("cpu", -1, "cores"),
        ("cpu", "2Gi", "cores"),
        ("cpu", "", "cores"),
        ("cpu", "NaN", "cores"),
        ("gpu", 1.5, "whole devices"),
        ("licence", 0.5, "whole number"),
        ("CPU", 1, '"cpu"'),
        ("mem", "4Gi", '"memory"'),
    ],
)
def test_a_wrong_amount_is_rejected_with_its_fix(cluster, name, written, fix):
    rejected = rejection(cluster.request("job", resources={name: written}))
    assert (rejected.code, rejected.field) == ("invalid", f"resources.{name}")
    assert fix in rejected.message


@pytest.mark.parametrize("written", [10**30, 1e300, "9" * 30])
def test_a_huge_amount_is_rejected(cluster, written):
    assert rejection(cluster.request("job", cpu=written)).field == "resources.cpu"


def test_an_amount_of_zero_asks_for_nothing(cluster):
    cluster.node("n1", cpu=1)
    cluster.request("job", cpu=1, memory=0, gpu=0)
    assert cluster.placed("job") == ["n1"]


def test_tenths_of_a_core_add_up_exactly(cluster):
    cluster.node("n1", cpu=0.3)
    cluster.request("job", count=4, cpu=0.1)
    assert len(cluster.placed("job")) == 3


def test_a_custom_resource_is_counted(cluster):
    cluster.node("plain")
    cluster.node("n1", resources={"cpu": 8, "licence": 3})
    cluster.request("job", count=2, resources={"cpu": 1, "licence": 2})
    assert cluster.placed("job") == ["n1"]
    assert "2 licence" in cluster.waiting("job").message


@pytest.mark.parametrize(
    ("written", "seconds"), [(90, 90), (0.5, 0.5), ("90", 90), ("90s", 90), ("1h30m", 5400), ("2d", 172_800)]
)
def test_a_duration(cluster, written, seconds):
    cluster.node("n1")
    cluster.request("job", max_runtime=written)
    cluster.advance("3d")
    assert cluster.of("stopping")[0].time == seconds


@pytest.mark.parametrize("written", [-1, "", "soon", "1h30", "1x", "01:30:00", 1e30])
def test_a_wrong_duration_is_rejected(cluster, written):
    assert rejection(cluster.request("job", max_runtime=written)).field == "max_runtime"


@pytest.mark.parametrize(
    ("written", "seconds"),
    [(86_400, 86_400), ("1970-01-02T00:00:00Z", 86_400), ("1970-01-02T02:00:00.5+02:00", 86_400.5), ("+1h", 3700)],
)
def test_an_instant(written, seconds):
    assert instant_ms(written, 100_000, "start") == seconds * 1000


@pytest.mark.parametrize("written", ["2030-01-01T00:00:00", "2030-01-01", "tomorrow", "1h", -5, 1_900_000_000_000])
def test_a_wrong_instant_is_rejected(written):
    with pytest.raises(Invalid, match=r"^start: .*\+1h"):
        instant_ms(written, 0, "start")
