"""What cannot be taken is rejected with the field and the fix, changes nothing, and holds up nothing."""

import pytest

from tests.core.cluster import rejection, types
from treadle.core.decide import decide
from treadle.core.state import State
from treadle_schemas.decode import decode
from treadle_schemas.inputs import Received

JOB = {"type": "request", "app": "app", "id": "job", "resources": {"cpu": 1}}
NODE = {"type": "heartbeat", "node": "n2", "resources": {"cpu": 1}}


@pytest.mark.parametrize(
    ("message", "code", "words"),
    [
        (b"", "invalid", "JSON"),
        (b"{not json", "invalid", "not JSON"),
        (b'{"type":"pause"} {"type":"pause"}', "invalid", "one JSON object"),
        (b'{"type":"sync","app":"\xff"}', "invalid", "UTF-8"),
        (b"[]", "invalid", "JSON object"),
        (b"null", "invalid", "JSON object"),
        (b'{"type":"heartbeat","x":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "limit", "too deep"),
        ({"app": "app"}, "invalid", "type: missing"),
        ({"type": "reqest"}, "invalid", 'did you mean "request"'),
        (JOB | {"cuont": 2}, "invalid", 'cuont: unknown field; did you mean "count"'),
        (JOB | {"deny": {"node": ["n1"]}}, "invalid", 'deny.node: unknown field; did you mean "nodes"'),
        ({"type": "request", "app": "app", "id": "job"}, "invalid", "resources: missing"),
        ({"type": "request", "id": "job", "resources": {"cpu": 1}}, "invalid", "app: missing"),
        (JOB | {"id": ""}, "invalid", "id: "),
        (JOB | {"id": "x" * 1000}, "limit", "id: "),
        (JOB | {"resources": {}}, "invalid", "resources: "),
        (JOB | {"resources": {"cpu": True}}, "invalid", "resources"),
        (JOB | {"count": 0}, "invalid", "count: "),
        (JOB | {"count": "2"}, "invalid", "count: expected a whole number"),
        (JOB | {"priority": 10**30}, "invalid", "priority: "),
        (JOB | {"nodes": "n1"}, "invalid", "nodes: expected a list"),
        (JOB | {"command": "ls -l"}, "invalid", "command: expected a list"),
        (JOB | {"command": []}, "invalid", "command: "),
        (JOB | {"relax": "always"}, "invalid", "none"),
        (JOB | {"role": "master"}, "invalid", "driver"),
        (JOB | {"spread": {"by": "rack", "max": 0}}, "invalid", "spread.max: "),
        (JOB | {"gang": True, "count": 3, "max_running": 2}, "invalid", "max_running: "),
        (JOB | {"gang": True, "count": 100_000}, "limit", "count: "),
        (JOB | {"command": ["x" * 300_000]}, "limit", "bytes"),
        (JOB | {"queue": "defualt"}, "not_found", 'did you mean "default"'),
        (JOB | {"after": [{"id": "nothing"}]}, "not_found", "after: "),
        (JOB | {"after": [{"id": "job"}]}, "not_found", "after: "),
        (JOB | {"owner": "nothing"}, "not_found", "owner: "),
        (NODE | {"resources": {"gpu": 0.5}}, "invalid", "resources.gpu: "),
        (NODE | {"resources": {"memory": 128}}, "invalid", "resources.memory: "),
        (NODE | {"labels": {"rack": "r1"}}, "invalid", "labels.rack: "),
        ({"type": "label", "node": "n1", "set": {"node": "x"}}, "invalid", "set.node: "),
        ({"type": "label", "node": "n1", "remove": ["rack"]}, "invalid", "remove.rack: "),
        ({"type": "drain", "node": "nowhere"}, "not_found", "nowhere"),
        ({"type": "drain", "node": "n1", "timeout": "soon"}, "invalid", "timeout: "),
        ({"type": "forget", "node": "n1"}, "conflict", "drain it"),
        ({"type": "release", "app": "app", "container": "c999"}, "not_found", "container: "),
        ({"type": "resize", "app": "app", "id": "nothing", "count": 2}, "not_found", "id: "),
        ({"type": "cancel", "app": "app", "id": "nothing"}, "not_found", "id: "),
        ({"type": "restrict", "app": "app", "allow": {}}, "invalid", "allow: "),
        ({"type": "restrict", "app": "app", "allow": {"nodes": []}}, "invalid", "allow: "),
        ({"type": "sync"}, "invalid", "app or a node"),
    ],
    ids=lambda value: str(value)[-50:],
)
def test_it_is_rejected_and_the_next_record_is_handled(cluster, message, code, words):
    cluster.node("n1")
    outputs = cluster.send(message, JOB)
    assert types(outputs) == ["rejected", "accepted", "allocated"]
    assert outputs[0].code == code
    assert words in outputs[0].message
    assert outputs[0].source == {"line": 2}


def test_a_count_over_a_billion_is_rejected(cluster):
    assert rejection(cluster.request("job", count=1_000_000_001)).field == "count"


@pytest.mark.parametrize("fault", [{"cuont": 2}, {"where": "a ="}, {"queue": "nowhere"}])
def test_a_rejection_says_whose_it_is(cluster, fault):
    rejected = rejection(cluster.send(JOB | {"ref": "r1"} | fault))
    assert (rejected.app, rejected.request, rejected.ref) == ("app", "job", "r1")


@pytest.mark.parametrize("env", [{"TOKEN": ["s3cret"]}, {"TOKEN": "s3cret\0"}, {"TOKEN=s3cret": ""}, "TOKEN=s3cret"])
def test_a_rejection_never_shows_a_value_of_env(cluster, env):
    assert "s3cret" not in str(rejection(cluster.request("job", command=["true"], env=env)))


def test_a_heartbeat_may_have_unknown_fields(cluster):
    cluster.node("n1", colour="blue")
    cluster.request("job")
    assert cluster.placed("job") == ["n1"]


@pytest.mark.parametrize(
    ("topic", "record", "words"),
    [
        ("requests", b'{"type":"pause"}', "publish it to config"),
        ("heartbeats", b'{"type":"drain","node":"n1"}', "publish it to labels"),
        ("labels", b'{"type":"node_lost","node":"n1"}', "unknown type"),
        ("requests", b'{"type":"sync","app":"a","at":5}', "at: unknown field"),
    ],
)
def test_a_topic_takes_only_its_own_types(topic, record, words):
    [rejected] = decide(State(), [Received(topic, 3, 17, decode(topic, record))], 0).outputs
    assert words in rejected.message
    assert (rejected.source.topic, rejected.source.partition, rejected.source.offset) == (topic, 3, 17)
