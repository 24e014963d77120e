"""What must hold after any run. The checks of what users see read only the JSON on the topics."""

import json
from collections import Counter, defaultdict

import msgspec

from tests.scheduler.sim.memory_bus import MemoryBus
from treadle.core import invariants
from treadle.core.apply import fold
from treadle.core.decide import decide
from treadle.core.snapshot import dump
from treadle.core.state import State
from treadle.journal import raw_inputs, received, state_at
from treadle_schemas.journal import Entry

COMMANDS = ("config", "labels", "requests")


def check(world):
    entries, outputs = journal(world), world.outputs()
    inputs_are_taken_once_and_in_order(world, entries)
    requests_are_answered(world, outputs)
    nothing_is_granted_twice(world, outputs)
    no_healthy_node_is_blamed(world, entries)
    return journal_gives_the_outputs(entries, outputs)


def journal(world):
    parts = defaultdict(list)
    for record in world.broker.records("journal"):
        _, sequence, index, _, _, data = msgspec.msgpack.decode(record.value)
        assert index == len(parts[sequence]), f"entry {sequence} was written twice"
        parts[sequence].append(data)
    assert list(parts) == list(range(1, len(parts) + 1)), "the journal has a gap"
    entries = [msgspec.msgpack.decode(b"".join(pieces), type=Entry) for pieces in parts.values()]
    assert [entry.time_ms for entry in entries] == sorted(entry.time_ms for entry in entries), "time fell"
    return entries


def inputs_are_taken_once_and_in_order(world, entries):
    taken = [(raw.topic, raw.partition, raw.offset) for e in entries for raw in raw_inputs(e) if raw.offset >= 0]
    for topic in COMMANDS:
        sent = [(topic, 0, record.offset) for record in world.broker.records(topic)]
        assert [place for place in taken if place[0] == topic] == sent, f"{topic}: an input was lost or repeated"
    latest_request = -1
    for place in taken:
        if place[0] == "requests":
            latest_request = world.broker.order[place]
        elif place[0] in COMMANDS:
            assert world.broker.order[place] > latest_request, f"a request overtook {place}"


def unfinished(world):
    """The accepted requests that could run, but have not finished."""
    states = {}
    for record in world.broker.records("outcomes"):
        if (output := json.loads(record.value))["type"] in ("accepted", "finished"):
            states[output["app"], output["request"]] = output["type"]
    return [key for key, state in states.items() if state == "accepted" and not key[1].startswith("never")]


def requests_are_answered(world, outputs):
    said = {(output["type"], output.get("app"), output.get("request")) for output in outputs}
    refs = {output.get("ref") for output in outputs}
    for topic in COMMANDS:
        for record in world.broker.records(topic):
            message = json.loads(record.value)
            assert message.get("ref") in refs | {None}, f"no answer to {message}"
            if message["type"] == "request":
                answers = {kind for kind, *which in said if which == [message["app"], message["id"]]}
                assert answers & {"rejected", "finished", "waiting", "allocated"}, f"no word of {message}"


def nothing_is_granted_twice(world, outputs):
    assert [output["seq"] for output in outputs] == list(range(1, len(outputs) + 1)), "a seq is missing or repeated"
    running, ever, used = {}, set(), defaultdict(Counter)
    for output in outputs:
        if output["type"] == "allocated":
            slot = (output["app"], output["request"], output["index"])
            assert not {output["container"], (*slot, output["attempt"])} & ever, f"granted twice: {output}"
            assert slot not in running, f"runs twice: {output}"
            ever |= {output["container"], (*slot, output["attempt"])}
            running[slot] = output
            used[output["node"]].update(output["resources"])
            total = world.nodes[output["node"]].description["resources"]
            assert all(used[output["node"]][name] <= total.get(name, 0) for name in ("cpu", "gpu")), (
                f"no room: {output}"
            )
        elif output["type"] == "released":
            allocated = running.pop((output["app"], output["request"], output["index"]), {})
            assert allocated.get("container") == output["container"], f"was not running: {output}"
            used[output["node"]].subtract(allocated["resources"])


def no_healthy_node_is_blamed(world, entries):
    for entry in entries:
        for raw in raw_inputs(entry):
            if raw.topic == "verdicts":
                assert world.nodes[json.loads(raw.data)["node"]].was_silent, f"a healthy node was blamed: {raw.data}"


def journal_gives_the_outputs(entries, outputs):
    """Also, one scheduler that never failed would have decided the same. Returns the state of the full fold."""
    state, unfailing, folded = State(), State(), []
    for entry in entries:
        fold(state, entry.time_ms, entry.facts, folded)
        again = decide(unfailing, received(entry), entry.time_ms, entry.upto).facts
        same = msgspec.json.encode(again) == msgspec.json.encode(entry.facts)
        assert same, f"entry {entry.sequence} has\n{entry.facts}\nbut deciding again gives\n{again}"
    assert json.loads(msgspec.json.encode(folded)) == outputs, "the outputs are not the journal's"
    invariants.check(state)
    return state


async def snapshot_and_tail_equal(world, folded):
    restored = await state_at(MemoryBus(world.broker))
    same = msgspec.json.encode(list(dump(restored))) == msgspec.json.encode(list(dump(folded)))
    assert same, "the snapshot and the tail differ from the full fold"
