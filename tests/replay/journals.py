"""Lines for event files, and journals written by a scheduler whose every delay the test chooses."""

import heapq
import itertools
import json

import msgspec

from treadle.core.decide import PLACING, POLICY_VERSION, decide
from treadle.core.state import State
from treadle.journal.entries import to_messages, to_received
from treadle_schemas import outputs
from treadle_schemas.inputs import TOPIC_OF, VERDICTS
from treadle_schemas.journal import Entry, RawInput

EPOCH_MS = 1_800_000_000_000


def node(name, cpu=1, **fields):
    return {"type": "heartbeat", "node": name, "resources": {"cpu": cpu}, **fields}


def request(id, cpu=1, app="app", **fields):
    return {"type": "request", "app": app, "id": id, "resources": {"cpu": cpu}, **fields}


def write_lines(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def run_scheduler(events, *, lag_ms=lambda: 0, react=None):
    """The entries for these lines. `react(output)` gives (delay in ms, input) pairs; by default it obeys `runtime`."""
    runtimes = {(event["app"], event["id"]): event["runtime"] for event in events if "runtime" in event}

    def obey(output):
        if isinstance(output, outputs.Stopping):
            yield 0, release(output)
        elif isinstance(output, outputs.Allocated) and (output.app, output.request) in runtimes:
            yield runtimes[output.app, output.request] * 1000, release(output)

    state, entries, due, order, at = State(), [], [], itertools.count(), 0
    for event in events:
        at = event.get("at", at)
        line = {key: value for key, value in event.items() if key not in ("at", "runtime")}
        heapq.heappush(due, (EPOCH_MS + round(at * 1000), next(order), line))
    while due or state.next_deadline() is not None or entries[-1].more:
        times = [due and due[0][0], state.next_deadline(), entries and entries[-1].more and state.now_ms]
        now = max(state.now_ms, min(filter(None, times)) + lag_ms())
        raws = []
        while due and due[0][0] <= now and len(raws) < 4:
            _, offset, line = heapq.heappop(due)
            raws.append(RawInput(TOPIC_OF.get(line["type"], VERDICTS), 0, offset, msgspec.json.encode(line)))
        decision = decide(state, [to_received(raw) for raw in raws], now)
        inputs = msgspec.Raw(msgspec.msgpack.encode(raws))
        entry = Entry(len(entries) + 1, now, POLICY_VERSION, PLACING, [], inputs, decision.marks, decision.facts)
        entries.append(msgspec.structs.replace(entry, more=decision.more))
        for output in decision.outputs:
            for delay_ms, line in (react or obey)(output):
                heapq.heappush(due, (now + delay_ms, next(order), line))
    return entries


def release(output, **fields):
    return {"type": "release", "app": output.app, "container": output.container, **fields}


async def write_journal(bus, entries):
    writer = await bus.fence()
    await writer.commit({"journal": [message for entry in entries for message in to_messages(entry)]})
    await writer.close()
