"""A scheduler and agents as real processes, and a client to drive them."""

import os
import sys

import psutil
import pytest

from tests.waiting import wait_for
from treadle.agent.service import node_folder
from treadle.agent.trees import MARK
from treadle.bus.connect import default_url
from treadle.client.blocking import connect
from treadle_schemas.outputs import Released


class Lab:
    def __init__(self, treadle, client, url, cluster, tmp_path):
        self.treadle, self.client, self.url, self.cluster, self.path = treadle, client, url, cluster, tmp_path
        self.scheduler = treadle.start("scheduler")
        self.app = client.app("app")

    def agent(self, *flags, node="n1", cpu=8, **options):
        flags = ["--node", node, "--cpu", cpu, "--address", "127.0.0.1", *flags]
        return self.treadle.start("agent", "--run", *flags, **options)

    def folder(self, node="n1"):
        return node_folder(self.url, self.cluster, node)

    def shell(self, id, script, resources=None, **fields):
        resources = resources or {"cpu": 1}
        return self.app.request(id, resources=resources, command=["sh", "-c", script], cwd=str(self.path), **fields)

    def python(self, id, script, **fields):
        return self.app.request(id, command=[sys.executable, "-c", script], cwd=str(self.path), **fields)

    def output(self, container, stream="stdout"):
        logs = self.client.logs(container=container, follow=True)
        return b"".join(log.content for log in logs if log.stream == stream)

    def written(self, name):
        """The text of a file that a container writes, once it has a whole line."""
        file = self.path / name
        return wait_for(lambda: file.exists() and file.read_text().endswith("\n") and file.read_text(), what=name)


def endings(request):
    return [event for event in request.events() if isinstance(event, Released)]


def until(name):
    """Shell that waits for the test to make a file."""
    return f"while [ ! -e {name} ]; do sleep 0.02; done"


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def processes_under(home):
    """The keepers and containers whose files are in this data folder."""
    found = []
    for process in psutil.process_iter(["cmdline"]):
        try:
            words = process.info["cmdline"] or []
            named = words[-2] if "treadle.agent.keeper" in words else process.environ().get(MARK, "")
        except (psutil.Error, OSError):
            continue
        if named.startswith(f"{home}{os.sep}"):
            found.append(process)
    return found


def keeper_under(home):
    [keeper] = [process for process in processes_under(home) if "treadle.agent.keeper" in process.cmdline()]
    return keeper


@pytest.fixture
def tidy(treadle, home):
    """Containers outlive their agent by design, so a test that fails must not leave them."""
    yield
    for process in treadle.processes:
        process.kill()
        process.wait()
    for process in processes_under(home):
        try:
            process.kill()
        except psutil.NoSuchProcess:
            continue


@pytest.fixture
def lab(treadle, tidy, cluster, tmp_path):
    url = treadle.env.get("TREADLE_BUS") or default_url()
    with connect(url, cluster, patience=60) as client:
        yield Lab(treadle, client, url, cluster, tmp_path)
