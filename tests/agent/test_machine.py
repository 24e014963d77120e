"""Discovery. NVIDIA's library is a mock here, and the cgroups are plain folders laid out as the kernel's are."""

import os
from types import SimpleNamespace

import psutil
import pynvml
import pytest

from treadle.agent import cgroups
from treadle.agent.machine import discover


@pytest.fixture
def nvidia(monkeypatch):
    def install(*names):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        functions = {
            "nvmlInit": lambda: None,
            "nvmlShutdown": lambda: None,
            "nvmlDeviceGetCount": lambda: len(names),
            "nvmlDeviceGetHandleByIndex": lambda index: index,
            "nvmlDeviceGetName": names.__getitem__,
            "nvmlDeviceGetUUID": lambda index: f"GPU-{index}abc",
            "nvmlDeviceGetMemoryInfo": lambda index: SimpleNamespace(total=(81_920 - index * 1024) << 20),
        }
        for name, function in functions.items():
            monkeypatch.setattr(pynvml, name, function)

    return install


@pytest.fixture
def groups(tmp_path, monkeypatch):
    def lay_out(membership, files):
        (tmp_path / "membership").write_text(membership)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(cgroups, "ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    return lay_out


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("NVIDIA A100-SXM4-80GB", "A100"),
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("Tesla T4", "T4"),
        ("NVIDIA GeForce RTX 3080 Ti", "RTX-3080-Ti"),
        ("NVIDIA RTX A6000", "RTX-A6000"),
    ],
)
def test_gpus_are_counted_and_named_as_people_name_them(nvidia, name, model):
    nvidia(name, name)
    machine = discover()
    assert (machine.resources["gpu"], machine.devices) == (2, ["0", "1"])
    assert [machine.labels[f"gpu.{key}"] for key in ("model", "name", "memory")] == [model, name, "79"]


@pytest.mark.parametrize(
    ("visible", "devices", "model"),
    [
        ("2,1", ["2", "1"], "T4"),
        ("GPU-0a", ["0"], "L4"),
        ("0,1", ["0", "1"], "mixed"),
        ("", [], None),
        ("-1", [], None),
    ],
)
def test_a_confined_agent_offers_only_its_own_devices(nvidia, monkeypatch, visible, devices, model):
    nvidia("NVIDIA L4", "Tesla T4", "Tesla T4")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    machine = discover()
    assert (machine.devices, machine.resources.get("gpu", 0), machine.labels.get("gpu.model")) == (
        devices,
        len(devices),
        model,
    )


def test_a_broken_driver_costs_the_gpus_and_not_the_node(nvidia, monkeypatch, caplog):
    def refuse():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_DRIVER_NOT_LOADED)

    nvidia("Tesla T4")
    monkeypatch.setattr(pynvml, "nvmlInit", refuse)
    machine = discover()
    assert set(machine.resources) == {"cpu", "memory"}
    assert (machine.labels["os"], machine.labels["arch"]) == (os.uname().sysname.lower(), os.uname().machine)
    assert "offers no GPU" in caplog.text


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/agent\n",
            {"pod/memory.max": "268435456\n", "pod/agent/memory.max": "max\n"}
            | {"pod/cpu.max": "max 100000\n", "pod/agent/cpu.max": "50000 100000\n"},
        ),
        (
            "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x\n",
            {
                "memory/memory.limit_in_bytes": "268435456\n",
                "cpu/cpu.cfs_quota_us": "50000\n",
                "cpu/cpu.cfs_period_us": "100000\n",
            },
        ),
    ],
)
def test_the_tightest_cgroup_above_the_agent_bounds_what_it_offers(groups, membership, files):
    groups(membership, files)
    assert (discover().resources["cpu"], discover().resources["memory"]) == (0.5, 256 << 20)


def test_without_limits_the_whole_machine_is_offered_and_nothing_is_delegated(groups):
    groups("1:cpu:/\n0::/a/b\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n", "a/b/x": ""})
    assert (cgroups.cpu_limit(), discover().resources["memory"]) == (None, psutil.virtual_memory().total)
    assert cgroups.delegated() is None


def test_the_group_that_systemd_marked_is_the_delegated_one(groups, tmp_path, monkeypatch):
    groups("0::/unit/agent\n", {"unit/agent/x": ""})
    monkeypatch.setattr(os, "getxattr", lambda path, name: b"1" if path == tmp_path / "unit" else b"")
    assert cgroups.delegated() == tmp_path / "unit"
