"""What this machine has, and the labels that say so."""

import logging
import os
import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from msgspec import Struct

from treadle.agent import cgroups

log = logging.getLogger(__name__)


class Gpu(Struct):
    uuid: str
    name: str
    memory: int


class Machine(Struct):
    resources: dict[str, int | float]
    labels: dict[str, str]
    devices: list[str]
    """For each of the scheduler's device numbers, its word in `CUDA_VISIBLE_DEVICES`."""


def discover() -> Machine:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else psutil.cpu_count() or 1
    memory = psutil.virtual_memory().total
    resources = {
        "cpu": min(cores, round(cgroups.cpu_limit() or cores, 3)),
        "memory": min(memory, cgroups.memory_limit() or memory),
    }
    labels = {"os": platform.system().lower(), "arch": platform.machine()}
    if model := _cpu_model():
        labels["cpu.model"] = model
    devices = _visible(_nvidia_gpus())
    if gpus := list(devices.values()):
        resources["gpu"] = len(gpus)
        # On a node with several kinds, a label must hold for whichever device a container gets.
        labels["gpu.model"] = _common({_short_model(gpu.name) for gpu in gpus})
        labels["gpu.name"] = _common({gpu.name for gpu in gpus})
        labels["gpu.memory"] = str(round(min(gpu.memory for gpu in gpus) / 2**30))
    return Machine(resources, labels, list(devices))


def _common(values: set[str]) -> str:
    return values.pop() if len(values) == 1 else "mixed"


def _cpu_model() -> str:
    with suppress(OSError):
        if match := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return " ".join(match[1].split())
    return ""


def _nvidia_gpus() -> list[Gpu]:
    """In the order of the PCI bus, which is also `nvidia-smi`'s."""
    import pynvml

    def describe(handle: Any) -> Gpu:
        memory = 0
        with suppress(pynvml.NVMLError_NotSupported):  # Where the device shares the machine's memory.
            memory = pynvml.nvmlDeviceGetMemoryInfo(handle).total
        return Gpu(pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle), memory)

    try:
        pynvml.nvmlInit()
        try:
            return [describe(pynvml.nvmlDeviceGetHandleByIndex(i)) for i in range(pynvml.nvmlDeviceGetCount())]
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError_LibraryNotFound:
        return []
    except pynvml.NVMLError as error:
        log.warning("NVIDIA's driver does not answer (%s), so this node offers no GPU; see nvidia-smi", error)
        return []


def _visible(gpus: list[Gpu]) -> dict[str, Gpu]:
    """An agent that is itself confined to some devices offers only those. Like CUDA, it stops at a bad word."""
    numbered = {str(number): gpu for number, gpu in enumerate(gpus)}
    visible = {}
    for word in map(str.strip, os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(numbered)).split(",")):
        found = [
            n for n, gpu in numbered.items() if word == n or (word.startswith("GPU-") and gpu.uuid.startswith(word))
        ]
        if len(found) != 1:
            break
        visible[found[0]] = numbered[found[0]]
    return visible


def _short_model(name: str) -> str:
    """What people call it: "A100" for "NVIDIA A100-SXM4-80GB", "RTX-4090" for "NVIDIA GeForce RTX 4090"."""
    words = [word for word in re.split(r"[ -]+", name) if word not in ("NVIDIA", "Tesla", "GeForce", "Quadro")] or [
        name
    ]
    return words[0] if re.search(r"\d", words[0]) else "-".join(words)
