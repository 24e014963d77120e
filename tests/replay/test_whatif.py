import random

import pytest

from tests.replay.journals import EPOCH_MS, node, release, request, run_scheduler, write_journal, write_lines
from treadle.bus import open_bus
from treadle.core.decide import BUDGET
from treadle.core.values.expr import parse
from treadle.errors import TreadleError
from treadle.replay.recording import Recording
from treadle.replay.report import summarise
from treadle.replay.whatif import Changes, read_nodes, what_if
from treadle.replay.window import Window
from treadle_schemas.config import Config, QueueConfig
from treadle_schemas.outputs import Allocated, Stopping


@pytest.fixture
def ask(sqlite_url):
    """Returns the starts in the record and in the what-if, and the recording."""
    clusters = iter(range(10_000))

    async def asked(entries, changes=Changes(), window=Window(), without=None):  # noqa: B008
        recorded, rerun = [], []
        async with open_bus(sqlite_url, f"c{next(clusters)}") as bus:
            await write_journal(bus, entries)
            recording = Recording(window, True, without and parse(without))
            await recording.read(bus, lambda _, outputs: recorded.extend(outputs))
            tally = await what_if(bus, recording, changes, lambda _, decision: rerun.extend(decision.outputs))
        assert summarise(tally).containers.placed == len(starts(rerun))
        return starts(recorded), starts(rerun), recording

    return asked


def starts(outputs):
    placed = [output for output in outputs if isinstance(output, Allocated)]
    return [(o.request, o.index, o.node, round(o.time - EPOCH_MS / 1000, 3)) for o in placed]


def times(found):
    return [start[-1] for start in found]


def busy_cluster(rng):
    """Preemption, gangs, retries, timeouts, drains and losses, under a scheduler and nodes that are often late."""
    queues = {"a": {"guarantee": "50%"}, "b": {"preempt": True}, "c": {"order": "shortest", "promote_after": 5}}
    names = [f"n{i}" for i in range(4)]
    events = [{"type": "configure", "config": {"queues": queues, "locality_wait": 1}}, *(node(n, 4) for n in names)]
    for i in range(40):
        options = [
            {"gang": True},
            {"retries": 2},
            {"max_runtime": 2},
            {"priority": 1},
            {"grace": 1},
            {"requeue": False},
        ]
        options.append({"nodes": [rng.choice(names)], "relax": "any"})
        fields = {key: value for option in rng.sample(options, 3) for key, value in option.items()}
        events.append(
            request(f"r{i}", rng.randint(1, 3), at=i, queue=rng.choice("abc"), count=rng.randint(1, 3), **fields)
        )
        name = rng.choice(names)
        others = [{"type": "node_lost", "node": name}, node(name, 4), node(name, 4, seen=10**6, running=[])]
        others += [{"type": "drain", "node": name, "timeout": 1}, {"type": "undrain", "node": name}]
        others += [{"type": "cancel", "app": "app", "id": f"r{rng.randint(0, i)}"}]
        stages = [{"count": 2, "resources": {"cpu": 3}, "duration": 3}]
        others += [{"type": "reserve", "app": "app", "id": f"p{i}", "earliest": "+35s", "stages": stages}]
        events += rng.sample(others, rng.random() < 0.4)

    def react(output):
        if isinstance(output, Stopping) and rng.random() < 0.9:
            yield rng.choice([0, 40, 700]), release(output, exit_code=143)
        elif isinstance(output, Allocated) and rng.random() < 0.05:
            yield 500, {"type": "cancel", "app": "app", "containers": [output.container]}
        elif isinstance(output, Allocated) and rng.random() < 0.97:
            yield rng.choice([0, 1000, rng.randint(1, 6000)]), release(output, exit_code=int(rng.random() < 0.15))

    return run_scheduler(events, lag_ms=lambda: rng.choice([0, 0, 0, 1, 7, 2500 * (rng.random() < 0.1)]), react=react)


@pytest.mark.parametrize("seed", range(12))
async def test_with_nothing_changed_every_container_starts_when_and_where_it_did(ask, seed):
    entries = busy_cluster(random.Random(seed))
    for window in (Window(), Window(EPOCH_MS + 15_000, EPOCH_MS + 35_000)):
        recorded, rerun, _ = await ask(entries, window=window)
        assert recorded and rerun == recorded


async def test_under_a_quota_each_container_runs_its_own_time_from_its_new_start(ask):
    lines = [node("n", 3), *(request(f"r{runtime}", runtime=runtime) for runtime in (10, 20, 30))]
    config = Config(queues={"default": QueueConfig(max={"cpu": 1})})
    recorded, rerun, recording = await ask(run_scheduler(lines), Changes(config))
    assert (times(recorded), times(rerun), recording.durations.assumed) == ([0, 0, 0], [0, 10, 30], set())


async def test_recorded_configurations_are_left_out_and_what_never_ran_is_assumed(ask):
    configure = {"type": "configure", "config": {"queues": {"default": {"max": {"cpu": 1}}}}}
    lines = [configure, node("n", 2), request("ran", runtime=10), request("never", 2, count=2)]
    recorded, rerun, recording = await ask(run_scheduler(lines), Changes(Config()))
    assert (times(recorded), times(rerun), len(recording.durations.assumed)) == ([0], [0, 10, 20], 2)


async def test_a_large_request_is_placed_at_the_recorded_pace(ask):
    entries = run_scheduler([node("n", 30_000), request("job", count=BUDGET + 10)], lag_ms=lambda: 100)
    recorded, rerun, _ = await ask(entries)
    assert rerun == recorded and len(set(times(recorded))) > 1


async def test_the_calm_after_an_unfinished_entry_is_no_delay(ask):
    entries = run_scheduler([node("n", 2), request("job", count=4, runtime=10), request("late", at=60, runtime=1)])
    [entry for entry in entries if entry.time_ms == EPOCH_MS + 20_000][-1].more = True
    config = Config(queues={"default": QueueConfig(max={"cpu": 1})})
    assert times((await ask(entries, Changes(config)))[1]) == [0, 10, 20, 30, 60]


async def test_nodes_can_be_added_and_left_out(ask, tmp_path):
    label = {"type": "label", "at": 1, "node": "b", "set": {"spot": ""}}
    entries = run_scheduler([node("a"), node("b"), request("job", count=4, runtime=10), label])
    recorded, rerun, _ = await ask(entries, without="spot")
    assert (times(recorded), times(rerun)) == ([0, 0, 10, 10], [0, 10, 20, 30])
    added = read_nodes(write_lines(tmp_path / "nodes", [node("c"), node("d", at=4)]))
    assert times((await ask(entries, Changes(added=added)))[1]) == [0, 0, 0, 4]
    # From the fifth second on, what ran on the missing node starts again.
    assert times((await ask(entries, window=Window(EPOCH_MS + 5000), without="spot"))[1]) == [10, 20, 30]


async def test_requests_that_used_one_id_in_turn_keep_their_own_runtimes(ask):
    runtimes = iter([10_000, 1000, 50_000, 1000])
    lines = [{"type": "configure", "config": {"id_memory": 1}}, node("n", 2)]
    lines += [request("daily"), request("a"), request("daily", at=100), request("b")]
    entries = run_scheduler(lines, react=lambda o: [(next(runtimes), release(o))] if isinstance(o, Allocated) else [])
    config = Config(id_memory=1, queues={"default": QueueConfig(max={"cpu": 1})})
    assert times((await ask(entries, Changes(config)))[1]) == [0, 10, 100, 150]


@pytest.mark.parametrize("line", [request("job"), node("n", "many"), {"type": "heartbeat"}])
def test_a_file_of_nodes_with_a_bad_line_is_refused(tmp_path, line):
    with pytest.raises(TreadleError, match="nodes:2: "):
        read_nodes(write_lines(tmp_path / "nodes", [node("good"), line]))
