"""Random clusters: reservations start in full and on time, and a restored state decides as the live one does."""

import os
import random

import pytest
from msgspec.msgpack import encode

from tests.core.cluster import restored
from tests.core.plan.scenario import PlanCluster
from treadle.core.books.queues import quota
from treadle.core.decide import decide
from treadle.core.invariants import check
from treadle.core.plan.invariants import check_plan
from treadle.core.search.place import Search

SEEDS = range(int(os.environ.get("TREADLE_TEST_SEEDS", "60")))
SHAPES = [
    {"cpu": 1},
    {"cpu": 2, "memory": "4Gi"},
    {"cpu": 4},
    {"cpu": 1, "gpu": 0.5},
    {"gpu": 0.3},
    {"gpu": 1},
    {"gpu": 2},
]
WHERES = [None, None, "ib", "model = A", "model = B", "!ib | model = B"]
QUEUES = {"a": {"guarantee": {"cpu": 8}, "preempt": True}, "b": {"max": {"cpu": 10}}, "c": {"guarantee": "30%"}}


def heartbeat(rng, cluster, name, **fields):
    labels = {"model": rng.choice("AB")} | ({"ib": ""} if rng.random() < 0.5 else {})
    size = {"cpu": rng.choice([4, 8]), "memory": "16Gi", "gpu": rng.choice([0, 2, 4])}
    cluster.node(name, rack=f"r{int(name[1:]) % 2}", labels=labels, **size, **fields)


def other_work(rng, number):
    fields = {"resources": rng.choice(SHAPES), "count": rng.choice([1, 2, 3, 8]), "grace": rng.choice([0, 3, 30, 70])}
    fields |= {"queue": rng.choice([*QUEUES, "default"]), "priority": rng.randrange(3), "where": rng.choice(WHERES)}
    fields |= {"gang": rng.random() < 0.2, "max_runtime": rng.choice([None, None, 10, 50, 200])}
    return {"type": "request", "app": "other", "id": f"t{number}", **fields}


def reservation(rng, number):
    stages = [
        {
            "resources": rng.choice(SHAPES),
            "count": rng.choice([1, 1, 2, 4]),
            "where": rng.choice(WHERES),
            "duration": rng.choice([10, 20, 60]),
        }
        for _ in range(rng.choice([1, 1, 2, 3]))
    ]
    ahead = rng.choice([0, 10, 50, 120])
    fields = {"earliest": f"+{ahead}", "deadline": f"+{ahead + rng.choice([60, 100, 200])}"}
    fields |= {"mode": rng.choice(["all", "any", "order", "order_no_gap"]), "queue": rng.choice(["default", "b"])}
    every = rng.choice([None, None, None, 200, 300])
    return {"type": "reserve", "app": "app", "id": f"r{number}", "stages": stages, "every": every, **fields}


def disturb(rng, cluster):
    running = [each for each in cluster.running() if each.app == "other"]
    if running:
        victim = rng.choice(running)
        rng.choice([cluster.release, lambda each: cluster.do("cancel", app="other", id=each.request)])(victim)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_reservation_starts_in_full_at_its_time_and_runs_undisturbed(seed):
    """No stop is ever confirmed, so each borrower keeps its room for as long as it may."""
    rng, cluster = random.Random(seed), PlanCluster()
    cluster.configure(queues=QUEUES)
    for number in range(rng.randint(2, 5)):
        heartbeat(rng, cluster, f"n{number}")
    expected = {}

    def draw(message, planned, later):
        spec, id = message["stages"][planned["stage"]], f"{message['id']}.{planned['stage']}.{later}"
        expected[id] = (planned["start"] + later, planned["end"] + later, spec["count"])
        fields = {"reservation": message["id"], "stage": planned["stage"], "gang": rng.random() < 0.5}
        fields |= {"resources": spec["resources"], "count": spec["count"], "queue": message["queue"]}
        if later:  # it must not begin in the first window
            fields["after"] = [{"id": id.removesuffix(str(later)) + "0", "on": "any"}]
        cluster.request(
            id, max_runtime=spec["duration"] if message["every"] else None, requeue=False, grace=0, **fields
        )

    for number in range(40):
        if rng.random() < 0.3:
            message = reservation(rng, number)
            [answer] = decide_on_a_copy(cluster, message)
            with cluster.together():
                cluster.send(message)
                for planned in answer.get("stages", []):
                    for later in [0, message["every"]] if message["every"] else [0]:
                        draw(message, planned, later)
        else:
            cluster.send(other_work(rng, number))
        if rng.random() < 0.3:
            disturb(rng, cluster)
        cluster.advance(rng.choice([0, 1, 7, 20]))
    cluster.advance(700)

    assert not cluster.of("reservation_moved") and not cluster.of("reservation_dropped")
    for id, (start, end, count) in expected.items():
        assert [each.time for each in cluster.of("allocated", id)] == [start] * count, id
        assert all(each.time >= end for each in cluster.of("stopping", id)), id
    cluster.verify()


def decide_on_a_copy(cluster, message):
    twin = PlanCluster()
    twin.state, twin.now_ms = restored(cluster.state), cluster.now_ms
    return [vars(each) for each in twin.send(message) if each.type in ("reserved", "rejected")]


class Twinned(PlanCluster):
    """Checks every decision against that of a state restored from a snapshot."""

    def _decide(self, received):
        twin = restored(self.state)
        expected = decide(twin, received, self.now_ms, budget=self.budget)
        more = super()._decide(received)
        assert self.journal[-1][1] == encode(expected.facts)
        assert self.state.next_deadline() == twin.next_deadline()
        assert sum(time_ms == self.now_ms for time_ms, _ in self.journal[-2000:]) < 2000, "it never comes to rest"
        check(self.state)
        check_plan(self.state)
        return more


def anything(rng, cluster, number):
    node, roll = f"n{rng.randrange(5)}", rng.random()
    stages = sorted((booking.reservation.id, booking.stage.index) for booking in cluster.state.timeline.stages.values())
    if roll < 0.2:
        cluster.send(reservation(rng, rng.choice([number, number, number - 1])))
    elif roll < 0.35:
        cluster.send(other_work(rng, number))
    elif roll < 0.55 and stages:
        id, stage = rng.choice(stages)
        extra = rng.choice([{}, {}, {"spread": {"by": "node"}}, {"max_running": 8}, {"same": "rack"}])
        cluster.send(other_work(rng, number) | {"app": "app", "reservation": id, "stage": stage, **extra})
    elif roll < 0.65:
        heartbeat(rng, cluster, node, healthy=rng.random() < 0.9)
    elif roll < 0.8 and cluster.running():
        cluster.release(rng.choice(cluster.running()))
    else:
        start = rng.choice([0, 10, 60])
        changes = [
            {"type": "drain", "node": node, "start": f"+{start}", "end": f"+{start + 40}"},
            {"type": "label", "node": node, "set": {"model": rng.choice("AB")}},
            {"type": "restrict", "app": "app", "deny": {"nodes": rng.choice([[], [node]])}},
            {"type": "unreserve", "app": "app", "id": rng.choice(stages)[0] if stages else "none"},
            {"type": "configure", "config": {"queues": QUEUES, "exclusive": rng.choice([[], ["ib"]])}},
            {"type": rng.choice(["pause", "resume", "resume"])},
            *({"type": kind, "node": node} for kind in ("drain", "undrain", "undrain", "node_lost", "forget")),
        ]
        cluster.send(rng.choice(changes))


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_under_any_change_a_restored_state_decides_alike_and_no_room_lies_idle(seed):
    rng = random.Random(seed)
    cluster = Twinned(budget=rng.choice([10_000, 10_000, 3]))
    cluster.configure(queues=QUEUES)
    for number in range(4):
        heartbeat(rng, cluster, f"n{number}")
    for number in range(0, 180, 3):
        with cluster.together():
            for each in range(rng.choice([1, 1, 3])):
                anything(rng, cluster, number + each)
        if rng.random() < 0.05:  # the scheduler was away
            cluster.now_ms += rng.choice([15_000, 500_000])
        cluster.advance(rng.choice([0, 1, 7, 20]))
        assert not decide(cluster.state, [], cluster.now_ms).facts
        assert_nothing_could_start(cluster.state)
    cluster.verify()


def assert_nothing_could_start(state):
    search = Search(state)
    search.passed = {hold.request for node in state.nodes.by_name.values() for hold in node.holds}
    for request in [each for app in state.apps.values() for each in app.requests.values() if each.pending]:
        shut = request.kind.draws and state.timeline.shut(request, state.now_ms)
        if not (state.paused or shut) and quota(request).count >= request.needed():
            assert not search.find(request, request.needed()), request.title()
