import re
import time
from pathlib import Path

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from tests.waiting import wait_for
from treadle_schemas.logs import Log


def walk(gateway, path, **query):
    while True:
        page = gateway.read(path, **query)
        yield from page["items"]
        if page["next"] is None:
            return
        query["after"] = page["next"]


def test_small_pages_add_up_to_the_whole(gateway):
    for n in range(7):
        gateway.node(f"n{n}", labels={"slot": n})
        gateway.submit(f"app-{n}", "a", cpu=1 + n, count=2)
    gateway.publish({"type": "configure", "config": {"queues": {f"q{n}": {} for n in range(7)}}})
    for path in ("nodes", "labels", "queues", "apps", "requests", "containers", "demand", "history"):
        whole = gateway.rows(path, limit=1000)
        assert len(whole) > 2
        assert list(walk(gateway, path, limit=2)) == whole


def test_a_wrong_parameter_is_named(gateway):
    for query in ("where=gpu =", "limit=0", "at=yesterday"):
        response = gateway.get(f"/v1/nodes?{query}")
        assert (response.status_code, response.json()["field"]) == (400, query.partition("=")[0])


def test_an_app_is_found_by_any_name_and_after_it_has_finished(gateway):
    gateway.node("n1")
    gateway.submit("équipe/etl 1", "a")
    [container] = gateway.read("apps/équipe%2Fetl%201")["containers"]["items"]
    gateway.publish({"type": "release", "app": container["app"], "container": container["container"]})
    assert [row["status"] for row in gateway.read("apps/équipe%2Fetl%201")["requests"]["items"]] == ["succeeded"]
    assert gateway.get("/v1/apps/nobody").status_code == 404


def test_the_past_is_shown_as_it_was(gateway):
    gateway.node("n1", cpu=2)
    gateway.submit("etl", "a", count=3)
    gateway.publish({"type": "drain", "node": "n1", "start": "+1h", "end": "+2h"})
    paths = ("nodes", "apps", "requests", "containers", "queues", "demand", "map")
    then = {path: gateway.read(path) for path in paths}
    at = gateway.publish({"type": "sync", "app": "etl"})[0]["time"]
    wait_for(lambda: time.time() > at + 0.05)
    gateway.publish({"type": "cancel", "app": "etl"}, {"type": "undrain", "node": "n1"})
    gateway.node("n2")
    assert {path: gateway.read(path, at=at) for path in paths} == then
    assert [len(gateway.read("plan", **query)["maintenance"]) for query in ({"at": at}, {})] == [1, 0]
    assert gateway.read("why", app="etl", at=at)[0]["wait"]["code"] == "capacity"


def test_logs_give_the_end_of_what_was_printed_by_then(gateway):
    now = time.time()
    fields = {"container": "c1", "app": "a", "request": "r", "index": 0, "attempt": 1, "node": "n1", "stream": "stdout"}
    pieces = [Log(time=now - 9, text="start\n", **fields), Log(time=now, offset=6, text="x" * 70_000 + "end", **fields)]
    gateway.on_bus(lambda bus: bus.send("logs", [("c1", msgspec.json.encode(piece)) for piece in pieces]))
    assert gateway.read("logs", container="c1", at=now - 5) == {"text": "start\n", "cut": False}
    assert gateway.read("logs", container="c1") == {"text": "x" * (64 * 1024 - 3) + "end", "cut": True}


def test_metrics_tell_who_leads_what_waits_and_what_queues_use(gateway):
    gateway.publish({"type": "heartbeat", "node": "n1", "resources": {"cpu": 4, "memory": "1Gi"}})
    gateway.submit("etl", "fits", count=6)
    gateway.submit("etl", "nowhere", where="gpu")
    families = text_string_to_metric_families(gateway.get("/metrics").text)
    seen = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    expected = {
        ("treadle_leader",): 1,
        ("treadle_nodes", "ready"): 1,
        ("treadle_placed_total",): 4,
        ("treadle_waiting_containers", "capacity"): 2,
        ("treadle_waiting_requests", "no_node"): 1,
        ("treadle_waiting_requests", "quota"): 0,
        ("treadle_queue_used", "default", "cpu"): 4,
        ("treadle_queue_utilisation", "default"): 1,
        ("treadle_gateway_answer_seconds_count",): 3,
    }
    assert {key: seen.get(key) for key in expected} == expected


def test_the_manual_names_only_metrics_that_exist(gateway):
    gateway.node("n1")
    named = set(re.findall(r"\btreadle_[a-z_]+", (Path(__file__).parents[2] / "docs" / "gateway.md").read_text()))
    text = gateway.get("/metrics").text
    assert len(named) > 20
    assert [name for name in named if not re.search(rf"\b{name}\b", text)] == []
