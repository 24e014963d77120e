"""Neither a restart of the agent nor an outage kills or repeats work."""

import asyncio
import signal

import msgspec
import pytest

from tests.agent.lab import alive, endings, keeper_under, processes_under, until
from tests.waiting import eventually, wait_for
from treadle import client as asynchronous
from treadle import scheduler
from treadle.agent import service, state
from treadle.bus import BusDown, BusError, open_bus
from treadle.client.blocking import connect
from treadle_schemas.config import Config
from treadle_schemas.inputs import Configure
from treadle_schemas.outputs import Allocated, Released

ONCE = "echo $TREADLE_REQUEST >> starts"


def end(process, number=signal.SIGKILL):
    process.send_signal(number)
    process.wait()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_exit_codes_and_output_survive_a_restart(lab, home, number):
    agent = lab.agent()
    events = lab.app.events()
    lab.shell("ends-meanwhile", f"{ONCE}; echo before; echo $$ > first; {until('go')}; echo after; exit 42")
    lab.shell("outlives", f"{ONCE}; echo $$ > second; {until('later')}; exit 43")
    lab.shell("cancelled-meanwhile", f"{ONCE}; echo $$ > third; exec sleep 600")
    first, second, third = (lab.written(name) for name in ("first", "second", "third"))
    end(agent, number)
    (lab.path / "go").touch()
    wait_for(lambda: not alive(first))
    lab.app.cancel("cancelled-meanwhile")
    lab.shell("placed-meanwhile", ONCE)
    [withdrawn] = [c for c in lab.client.state(app="app").containers if c.request == "placed-meanwhile"]
    lab.app.release(withdrawn)
    assert alive(second) and alive(third)

    agent = lab.agent()
    ends = {}
    for event in events:
        if isinstance(event, Released):
            ends[event.request] = event
            if len(ends) == 3:
                (lab.path / "later").touch()
            if len(ends) == 4:
                break
    codes = {name: ending.exit_code for name, ending in ends.items()}
    assert codes == {"ends-meanwhile": 42, "outlives": 43, "cancelled-meanwhile": 143, "placed-meanwhile": 0}
    assert lab.output(ends["ends-meanwhile"].container) == b"before\nafter\n"
    assert sorted(lab.written("starts").split()) == ["cancelled-meanwhile", "ends-meanwhile", "outlives"]
    wait_for(lambda: not any(lab.folder().receipts.iterdir()))
    end(agent, signal.SIGTERM)
    wait_for(lambda: not processes_under(home), what="the keeper to leave")


def test_work_goes_on_through_an_outage_of_the_scheduler(lab):
    lab.agent()
    request = lab.shell("job", f"{ONCE}; echo $$ > pid; {until('go')}; exit 5")
    pid = lab.written("pid")
    end(lab.scheduler, signal.SIGTERM)
    (lab.path / "go").touch()
    wait_for(lambda: not alive(pid))
    lab.treadle.start("scheduler")
    assert [(ending.attempt, ending.exit_code) for ending in endings(request)] == [(1, 5)]
    assert lab.written("starts") == "job\n"


async def test_work_goes_on_through_an_outage_of_the_bus(tidy, sqlite_url, cluster, tmp_path):
    class Unplugged:
        """The bus as the agent sees it, under strict ACLs, and from behind a cable that can be pulled."""

        down, refused = False, 0

        async def send(self, topic, messages):
            if topic == "requests":
                raise BusError("nodes may not write here")
            return await self.__getattr__("send")(topic, messages)

        def __getattr__(self, name):
            if self.down and name in ("send", "ends", "reader"):
                self.refused += 1
                raise BusDown("the cable is out")
            return getattr(client.bus, name)

    async with asynchronous.connect(sqlite_url, cluster, patience=60) as client:
        cable, options = Unplugged(), service.Options(run=True, heartbeat=0.05, resources={"cpu": 2})
        tasks = [asyncio.create_task(part) for part in (scheduler.serve(client.bus), service.serve(cable, options))]
        app, fields = await client.app("app"), {"resources": {"cpu": 1}, "cwd": str(tmp_path)}
        first = await app.request("first", command=["sh", "-c", f"{ONCE}; {until('go')}; echo out; exit 5"], **fields)
        await eventually((tmp_path / "starts").exists)
        cable.down = True
        (tmp_path / "go").touch()
        second = await app.request("second", command=["sh", "-c", ONCE], **fields)
        await eventually(lambda: cable.refused > 8)
        cable.down = False
        [ending] = [event async for event in first.events() if isinstance(event, Released)]
        assert (ending.attempt, ending.exit_code, await second.finished()) == (1, 5, "succeeded")
        assert [log.text async for log in client.logs(container=ending.container, follow=True)] == ["out\n", ""]
        assert (tmp_path / "starts").read_text() == "first\nsecond\n"
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def test_an_expired_position_is_repaired_by_sync(lab):
    agent = lab.agent()
    kept = lab.shell("kept", f"{ONCE}; echo > up; {until('go')}")
    [gone] = lab.shell("gone", f"{ONCE}; echo $$ > pid; exec sleep 600").containers()
    pid, _ = lab.written("pid"), lab.written("up")
    end(agent)
    lab.app.release(gone)
    new = lab.shell("new", ONCE)
    new.containers()

    async def expire():
        async with open_bus(lab.url, lab.cluster) as bus:
            await bus.trim(await bus.ends("allocations"))

    asyncio.run(expire())
    lab.agent()
    assert new.finished() == "succeeded"
    wait_for(lambda: not alive(pid))
    (lab.path / "go").touch()
    assert kept.finished() == "succeeded"
    assert sorted(lab.written("starts").split()) == ["gone", "kept", "new"]


@pytest.mark.parametrize("mishap", ["keeper killed", "state damaged", "reboot"])
def test_what_cannot_be_accounted_for_is_killed_and_runs_as_a_new_attempt(lab, home, mishap):
    agent = lab.agent()
    request = lab.shell("job", "[ $TREADLE_ATTEMPT = 2 ] && exit; echo $$ > pid; exec env -i sleep 600")
    pid = lab.written("pid")
    if mishap == "keeper killed":
        keeper_under(home).kill()
    else:
        end(agent)
        file = lab.folder().state
        rebooted = msgspec.structs.replace(state.read(file), machine_boot="another")
        file.write_bytes(msgspec.json.encode(rebooted) if mishap == "reboot" else b"")
        lab.agent()
    assert [(ending.attempt, ending.reason) for ending in endings(request)] == [(1, "node_lost"), (2, "finished")]
    wait_for(lambda: not alive(pid))


def test_a_node_that_was_given_up_kills_its_old_work_before_it_starts_new(lab):
    agent = lab.agent("--heartbeat", "0.1s", cpu=1)
    script = "[ $TREADLE_ATTEMPT = 1 ] && echo $$ > pid && exec sleep 600; ! kill -0 $(cat pid)"
    events = lab.shell("job", script).events()
    lab.written("pid")
    agent.send_signal(signal.SIGSTOP)
    lab.client.send(Configure(config=Config(node_timeout="0.5s")))
    assert next(event.reason for event in events if isinstance(event, Released)) == "node_lost"
    lab.client.send(Configure(config=Config()))
    agent.send_signal(signal.SIGCONT)
    assert [event.exit_code for event in events if isinstance(event, Released)] == [0]


def test_a_new_cluster_under_the_old_name_does_not_inherit_old_exit_codes(treadle, tidy, cluster, home, tmp_path):
    for life in ("old", "new"):
        leader, agent = treadle.start("scheduler"), treadle.start("agent", "--run", "--node", "n1")
        with connect(cluster=cluster, patience=60) as client:
            command = ["sh", "-c", f"echo {life}; echo $$ > {tmp_path / life}; [ {life} = new ] || exec sleep 600"]
            request = client.app("app").request("job", resources={"cpu": 0.1}, command=command)
            container = next(event for event in request.events() if isinstance(event, Allocated))
            printed = next(client.logs(container=container.container, follow=True))
            assert printed.text == f"{life}\n"
            wait_for((tmp_path / life).exists)
            if life == "new":
                assert request.finished() == "succeeded"
        end(agent, signal.SIGTERM)
        end(leader, signal.SIGTERM)
        for suffix in ("", "-wal", "-shm"):
            (home / f"bus.db{suffix}").unlink(missing_ok=True)
    assert not alive((tmp_path / "old").read_text())


@pytest.mark.parametrize(("flag", "value", "fault"), [("--gpu", 0.5, "whole number"), ("--label", "node=x", "--node")])
def test_a_node_that_the_scheduler_would_reject_is_refused_at_once(treadle, flag, value, fault):
    result = treadle.run("agent", flag, value, check=False)
    assert (result.returncode, fault in result.stderr) == (2, True)


def test_a_second_agent_for_the_same_node_is_refused(lab):
    lab.agent()
    lab.shell("job", "true").finished()
    second = lab.treadle.run("agent", "--node", "n1", check=False)
    assert (second.returncode, "running already" in second.stderr) == (2, True)
