"""What users and operators send. Everything in it can run in the end, unless its id starts with "never"."""

import asyncio

from tests.scheduler.sim.world import NODE_TIMEOUT

QUEUES = {
    "a": {"guarantee": {"cpu": 8}},
    "b": {"weight": 2, "preempt": True},
    "c": {"max": {"cpu": 8}, "order": "shortest"},
}
CONFIG = {"node_timeout": NODE_TIMEOUT, "locality_wait": 1, "id_memory": "1000d", "queues": QUEUES}


def add_nodes(world):
    for number in range(world.rng.randint(4, 6)):
        world.add_node(f"n{number}", rack=f"r{number % 2}", labels={"disk": "ssd"}, cpu=4, memory="8Gi", gpu=2)


async def submit(world, seconds):
    rng, earlier = world.rng, []
    for number in range(rng.randint(8, 24)):
        if rng.random() < 0.6:
            await asyncio.sleep(rng.expovariate(10 / seconds))
        node = rng.choice(list(world.nodes))
        if rng.random() < 0.35:
            await world.send(_command(rng, node, earlier) | {"ref": f"ref{number}"})
        request = {"type": "request", "app": rng.choice(["x", "y"]), "id": f"r{number}", "grace": 1}
        request |= {"resources": {"cpu": rng.choice([1, 2, 4])}, "count": rng.randint(1, 5), "queue": rng.choice("abc")}
        request |= {"priority": rng.choice([0, 0, 5])} | _variation(rng, number, node, earlier)
        if "reservation" in request:
            await world.send(_reservation(rng, request))
        world.runtimes[request["id"]] = rng.uniform(0.2, 3)
        await world.send(request)
        earlier.append(request)
    for node in world.nodes:
        await world.send({"type": "undrain", "node": node}, {"type": "label", "node": node, "reset": ["disk"]})
    await world.send({"type": "resume"}, {"type": "configure", "config": CONFIG})


def _variation(rng, number, node, earlier):
    before = rng.choice(earlier) if earlier else {"app": "x", "id": "unknown"}
    after = [{"app": before["app"], "id": before["id"], "on": "any"}]
    return rng.choice(
        [
            {},
            {},
            {"gang": True, "count": 2},
            {"gang": True, "count": 2, "same": "rack", "retries": 1},
            {"nodes": [node], "count": 2},
            {"nodes": [node], "relax": "any"},
            {"where": "disk = ssd", "retries": 1},
            {"resources": {"cpu": 1, "gpu": rng.choice([0.5, 1, 2])}},
            {"spread": {"by": "rack", "max": 2}},
            {"max_runtime": 2},
            {"max_running": 2, "requeue": False},
            {} if before["id"].startswith("never") else {"after": after},
            {"reservation": f"v{number}", "count": 2},
            {"id": f"never{number}", "resources": {"cpu": 64}},
            {"id": f"poison{number}"} if rng.random() < 0.3 else {"cuont": 2},
        ]
    )


def _reservation(rng, request):
    stage = {"count": request["count"], "resources": request["resources"], "duration": 8}
    window = {"earliest": f"+{rng.randint(0, 3)}s", "deadline": "+30s", "queue": request["queue"]}
    return {"type": "reserve", "app": request["app"], "id": request["reservation"], "stages": [stage], **window}


def _command(rng, node, earlier):
    request = rng.choice(earlier) if earlier else {"app": "x", "id": "unknown"}
    which = {"app": request["app"], "id": request["id"]}
    return rng.choice(
        [
            {"type": "label", "node": node, "set": {"disk": "hdd"}},
            {"type": "label", "node": node, "reset": ["disk"]},
            {"type": "drain", "node": node, "timeout": 1},
            {"type": "undrain", "node": node},
            {"type": "drain", "node": node, "start": "+2s", "end": "+4s"},
            {"type": "unreserve", "app": which["app"], "id": request.get("reservation", "unknown")},
            {"type": "pause"},
            {"type": "resume"},
            {"type": "configure", "config": CONFIG | {"queues": QUEUES | {"a": {"weight": 3}}}},
            {"type": "cancel", **which},
            {"type": "resize", **which, "count": 2},
            {"type": "sync", "app": which["app"]},
        ]
    )
