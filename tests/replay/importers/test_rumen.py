import json

import pytest

from treadle.errors import TreadleError
from treadle.replay.importers import rumen


def attempt(start, finish, result="SUCCESS"):
    return {"startTime": start, "finishTime": finish, "result": result, "hostName": "/r1/a\\.example"}


REPLICAS = [{"layers": ["r2", "b\\.example"]}]
JOB = {"jobID": "job_1", "submitTime": 10_000, "user": "u", "queue": "root.etl", "priority": "HIGH"}
JOB["mapTasks"] = [
    {"taskID": "task_1_m_0", "attempts": [attempt(20_000, 22_500), attempt(21_000, 29_000, "KILLED")]},
    {"taskID": "task_1_m_1", "attempts": [attempt(20_000, 21_000)], "preferredLocations": REPLICAS},
    {"taskID": "task_1_m_2", "attempts": []},
]
JOB["reduceTasks"] = [{"taskID": "task_1_r_0", "attempts": [attempt(23_000, 30_000)], "preferredLocations": None}]
TRACE = json.dumps(JOB, indent=1) + " " + json.dumps(JOB | {"jobID": "job_2", "submitTime": 11_000, "reduceTasks": []})


def convert(tmp_path, *texts, **options):
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.json").write_text(text)
    return list(rumen.convert([tmp_path / f"{number}.json" for number in range(len(texts))], **options))


def test_tasks_prefer_their_replicas_and_hosts_come_from_the_trace(tmp_path):
    notes = []
    configure, a, b, *requests = convert(tmp_path, TRACE, note=notes.append)
    assert list(configure["config"]["queues"]) == ["etl"]
    assert [(node["node"], node["rack"]) for node in (a, b)] == [("a.example", "r1"), ("b.example", "r2")]
    mine = [(r["id"], r["at"], r["runtime"], r.get("nodes")) for r in requests if r["app"] == "job_1"]
    assert mine == [("m_0", 0, 2.5, None), ("m_1", 0, 1, ["b.example"]), ("r_0", 3, 7, None)]
    assert [request["at"] for request in requests] == [0, 0, 1, 1, 3]
    assert (requests[1]["relax"], requests[1]["priority"], requests[1]["queue"]) == ("any", 1, "etl")
    assert notes[1].startswith("2 of 7 tasks: left out")


def test_a_topology_gives_the_nodes(tmp_path):
    topology = {"name": "<root>", "children": [{"name": "r\\.9", "children": [{"name": "c", "children": None}]}]}
    nodes = [e for e in convert(tmp_path, TRACE, json.dumps(topology), node={"cpu": 2}) if e["type"] == "heartbeat"]
    assert nodes == [{"type": "heartbeat", "node": "c", "rack": "r.9", "resources": {"cpu": 2}}]


@pytest.mark.parametrize(
    ("text", "words"),
    [(TRACE[:-1], r"0.json:\d\d: not JSON"), ('\n{"jobID": "j"}', "0.json:2: .*submitTime: missing"), (" ", "no job")],
    ids=["cut short", "no time", "empty"],
)
def test_a_fault_is_named(tmp_path, text, words):
    with pytest.raises(TreadleError, match=words):
        convert(tmp_path, text)


def test_the_19_jobs(test_data):
    events = list(rumen.convert((test_data / "yarn" / "rumen").glob("19-jobs.*")))
    assert sum(event["type"] == "heartbeat" for event in events) == 1545
    assert sum(event.get("id", "").startswith("m_") for event in events) == 8573 - 102
