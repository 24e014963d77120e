import json
import random
from itertools import islice

from treadle.gateway import feed
from treadle_schemas.outputs import Accepted


def outputs(response):
    assert response.status_code == 200
    assert response.headers["Content-Type"].startswith("text/event-stream")
    for line in response.iter_lines():
        if line.startswith("id: "):
            id = int(line[4:])
        elif line.startswith("data: "):
            output = json.loads(line[6:])
            assert output["seq"] == id
            yield output


def work(gateway, round, size):
    """Returns the seq of the last output."""
    job = {"type": "request", "id": str(round), "count": size, "resources": {"cpu": 1}}
    gateway.publish(*[job | {"app": f"app-{n}"} for n in range(10)])
    return gateway.publish({"type": "resume"})[0]["seq"]


def test_it_resumes_anywhere_without_gap_or_repeat_even_after_a_restart(gateway_on_each_bus):
    gateway = gateway_on_each_bus
    for n in range(4):
        gateway.node(f"n{n}", cpu=5000)
    with gateway.stream("GET", "/v1/stream") as stream:
        last = max(work(gateway, round, 80) for round in range(3))
        live = list(islice(outputs(stream), last))
    assert [output["seq"] for output in live] == list(range(1, last + 1))
    gateway.service.stop()
    gateway.start()
    for after in (0, random.Random(1).randrange(last), last - 1):
        with gateway.stream("GET", "/v1/stream", headers={"Last-Event-ID": str(after)}) as stream:
            events = outputs(stream)
            assert list(islice(events, len(live) - after)) == live[after:]
            newest = work(gateway, f"after-{after}", 1)
            live += islice(events, newest - len(live))
    assert [output["seq"] for output in live] == list(range(1, newest + 1))


def test_a_reader_that_falls_behind_the_buffer_misses_nothing(gateway, monkeypatch):
    monkeypatch.setattr(feed, "BUFFER_BYTES", 2000)
    gateway.node("n1", cpu=50_000)
    with gateway.stream("GET", "/v1/stream") as stream:
        last = max(work(gateway, round, 100) for round in range(5))
        assert [output["seq"] for output in islice(outputs(stream), last)] == list(range(1, last + 1))


def test_the_buffer_is_bounded_however_far_a_listener_lags(monkeypatch):
    monkeypatch.setattr(feed, "BUFFER_BYTES", 10_000)
    buffer = feed.Feed(0)
    with buffer.listening():
        buffer.extend([Accepted(0, seq, "app", "id") for seq in range(1, 5001)], 5000)
    longest = max((buffer.following(after) for after in range(5000)), key=len)
    assert 9000 < sum(len(event.frame) for event in longest) <= 10_000
    assert longest[-1].seq == 5000


def test_it_can_keep_to_one_app(gateway):
    work(gateway, 0, 1)
    with gateway.stream("GET", "/v1/stream", params={"after": 0, "app": "app-7"}) as stream:
        seen = [(output["type"], output["app"]) for output in islice(outputs(stream), 3)]
    assert seen == [("accepted", "app-7"), ("applied", "app-7"), ("waiting", "app-7")]


def test_what_cannot_be_resumed_is_refused_and_not_skipped(gateway, monkeypatch):
    monkeypatch.setattr("treadle.gateway.stream._SETTLE_SECONDS", 0.1)
    last = work(gateway, 0, 1)
    gateway.on_bus(lambda bus: bus.trim({("outcomes", 0): 5}))
    statuses = [
        gateway.get("/v1/stream", headers={"Last-Event-ID": id}).status_code for id in ("2", str(last + 9), "x")
    ]
    assert statuses == [410, 410, 400]
