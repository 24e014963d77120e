"""Fixtures for all tests: both buses, a cluster and a data folder of one's own, and real `treadle` processes."""

import asyncio
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from tests import brokers
from treadle.bus import open_bus

BROKER_FOLDER = "TREADLE_TEST_BROKER_FOLDER"
KAFKA_URL = pytest.StashKey[str]()


def pytest_configure(config):
    # The workers of pytest-xdist inherit this folder's name, and the first that needs the broker starts it there.
    if not hasattr(config, "workerinput"):
        folder = os.environ[BROKER_FOLDER] = tempfile.mkdtemp(prefix="treadle-kafka-")
        config.add_cleanup(lambda: shutil.rmtree(folder))
        config.add_cleanup(lambda: brokers.stop(folder))


@pytest.fixture(scope="session")
def kafka(pytestconfig):
    """The URL of the broker that all tests share: `TREADLE_TEST_KAFKA`, else one started for this run."""
    servers = os.environ.get("TREADLE_TEST_KAFKA") or _own_broker()
    url = pytestconfig.stash[KAFKA_URL] = "kafka://" + servers.removeprefix("kafka://")
    return url


def _own_broker():
    folder = Path(os.environ[BROKER_FOLDER])
    with open(folder / "url", "a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if not (url := file.read()):
            broker = brokers.Brokers(folder)
            broker.start()
            file.write(url := broker.url)
    return url


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the user's own data folder, bus or credentials."""
    for name in list(os.environ):
        if name.startswith("TREADLE_") and not name.startswith("TREADLE_TEST_"):
            monkeypatch.delenv(name)
    path = Path(tempfile.mkdtemp(prefix="home-", dir=tmp_path_factory.getbasetemp()))
    monkeypatch.setenv("TREADLE_HOME", str(path))
    return path


@pytest.fixture
def sqlite_url(home):
    return f"sqlite:{home / 'bus.db'}"


@pytest.fixture(params=["embedded", "kafka"])
def bus_url(request):
    return request.getfixturevalue("sqlite_url" if request.param == "embedded" else "kafka")


@pytest.fixture
def cluster(request):
    """A name of this test's own. Its topics are deleted afterwards, or they would fill the shared broker's heap."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    yield name
    if "kafka" in request.fixturenames and (url := request.config.stash.get(KAFKA_URL, None)):
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            runner.run(brokers.delete_topics(url, name))


@pytest.fixture
async def bus(bus_url, cluster):
    async with open_bus(bus_url, cluster, patient=True) as opened:
        yield opened


@pytest.fixture(scope="session")
def test_data():
    if not (path := os.environ.get("TREADLE_TEST_DATA")):
        pytest.skip("TREADLE_TEST_DATA does not name the folder of public traces")
    return Path(path)


class Process(subprocess.Popen):
    def __init__(self, command, log, **options):
        self.log = log
        with open(log, "wb") as file:
            super().__init__(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options)

    def output(self):
        """Standard output and error so far."""
        return self.log.read_text(errors="replace")


class Treadle:
    """Runs the command as a user would."""

    def __init__(self, folder, env):
        self.folder, self.env, self.processes = folder, env, []

    def run(self, *arguments, check=True, env=None, timeout=120, **options):
        options = {"capture_output": True, "text": True, "timeout": timeout, **options}
        result = subprocess.run(self._command(arguments), env=self._env(env), **options)
        assert not check or result.returncode == 0, f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
        return result

    def start(self, *arguments, env=None, **options):
        log = self.folder / f"{len(self.processes)}-{arguments[0]}.log"
        self.processes.append(Process(self._command(arguments), log, env=self._env(env), **options))
        return self.processes[-1]

    def end(self):
        for process in self.processes:
            process.terminate()
            process.send_signal(signal.SIGCONT)
        for process in self.processes:
            try:
                process.wait(15)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            print(f"--- {process.log.name}, exit {process.returncode}\n{process.output()[-6000:]}")

    def _command(self, arguments):
        return [sys.executable, "-m", "treadle", *map(str, arguments)]

    def _env(self, env):
        return os.environ | self.env | (env or {})


@pytest.fixture
def treadle(request, home, cluster, tmp_path_factory):
    """Commands use this test's cluster, and its `bus_url` if it has one. What still runs at the end is stopped."""
    env = {"TREADLE_CLUSTER": cluster}
    if "bus_url" in request.fixturenames:
        env["TREADLE_BUS"] = request.getfixturevalue("bus_url")
    runner = Treadle(tmp_path_factory.mktemp("output"), env)
    yield runner
    runner.end()
