import json

from tests.waiting import wait_for
from treadle.gateway import events

JOB = {"type": "request", "app": "etl", "id": "maps", "count": 2, "resources": {"cpu": 1}}


def test_a_request_is_answered_and_a_retry_starts_nothing(gateway_on_each_bus):
    gateway = gateway_on_each_bus
    beat = gateway.post("/v1/events", json={"type": "heartbeat", "node": "n1", "resources": {"cpu": 8}})
    assert (beat.status_code, beat.json()) == (200, {"type": "sent"})
    for _ in range(3):
        answer = gateway.post("/v1/events", json=JOB | {"ref": "mine"}).json()
        assert (answer["type"], answer["ref"]) == ("applied", "mine")
        assert [(output["type"], output["request"]) for output in answer["outputs"]] == [("accepted", "maps")]
        assert [row["request"] for row in gateway.rows("requests", app="etl")] == ["maps"]
    assert len(gateway.rows("containers")) == 2


def test_each_rejection_has_its_status(gateway):
    gateway.publish(JOB)
    for body, status, code in [
        (JOB | {"count": 3}, 409, "conflict"),
        (JOB | {"id": "b", "queue": "nope"}, 404, "not_found"),
        (JOB | {"id": "c", "where": "gpu ="}, 400, "invalid"),
        (JOB | {"id": "d", "cuont": 1}, 400, "invalid"),
        (JOB | {"id": "e", "command": ["x" * 300_000]}, 413, "limit"),
        ({"type": "node_lost", "node": "n1"}, 400, "invalid"),
        ({"type": "heartbeat", "node": "n1", "resources": {"memory": 4}}, 400, "invalid"),
        ({"type": "heartbeat", "node": "n1", "resources": {"cpu": 1}, "labels": {"rack": "r1"}}, 400, "invalid"),
        ({"type": "heartbeat", "node": "n" * 200, "resources": {"cpu": 1}}, 413, "limit"),
        (7, 400, "invalid"),
    ]:
        response = gateway.post("/v1/events", json=body)
        assert (response.status_code, response.json()["type"], response.json()["code"]) == (status, "rejected", code)
    for text in (b"", b"[{", b"\xff\xfe", b"[" * 100_000):
        response = gateway.post("/v1/events", content=text)
        assert response.is_client_error and response.json()["type"] == "rejected"


def test_a_list_is_answered_in_order_and_its_good_inputs_take_effect(gateway):
    inputs = [{"type": "heartbeat", "node": "n1", "resources": {"cpu": 8}}, JOB, {"type": "drian"}, JOB | {"id": "b"}]
    response = gateway.post("/v1/events", content=b"\xef\xbb\xbf" + json.dumps(inputs, indent=1).encode())
    assert response.status_code == 400
    assert [answer["type"] for answer in response.json()] == ["sent", "applied", "rejected", "applied"]
    assert 'did you mean "drain"' in response.json()[2]["message"]
    assert len(gateway.rows("requests")) == 2
    assert gateway.publish() == []


def test_past_a_limit_nothing_is_sent(gateway):
    padded = json.dumps(JOB).encode() + b" " * events.BODY_BYTES
    for options in ({"content": padded}, {"content": iter([padded])}, {"json": [JOB] * (events.INPUTS_IN_A_LIST + 1)}):
        response = gateway.post("/v1/events", **options)
        assert (response.status_code, response.json()["code"]) == (413, "limit")
    assert gateway.rows("requests") == []


def test_the_audit_names_the_token_whatever_the_caller_claims(gateway):
    gateway.node("n1")
    gateway.publish({"type": "drain", "node": "n1", "by": "somebody", "note": "scale in"})
    signed = {(event["by"], event["note"]) for event in gateway.rows("history", node="n1") if event["note"]}
    assert signed == {("admin", "for somebody: scale in")}


def test_without_a_scheduler_the_caller_is_told_to_try_again(gateway):
    gateway.scheduler.stop()
    wait_for(lambda: not gateway.get("/healthz").json()["scheduler"])
    response = gateway.post("/v1/events", json=JOB)
    assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
    assert "Nothing was sent" in response.json()["message"]
    assert "\ntreadle_leader 0.0\n" in gateway.get("/metrics").text


def test_no_route_shows_a_value_of_env(gateway):
    gateway.node("n1")
    secret = JOB | {"command": ["true"], "env": {"API_KEY": "hunter2"}}
    answers = [
        gateway.post("/v1/events", json=body).text for body in (secret, secret | {"count": 9}, secret | {"x": 1})
    ]
    answers.append(gateway.post("/v1/events", json={"type": "sync", "app": "etl"}).text)
    assert "API_KEY" in answers[-1]
    paths = ["apps/etl", "requests", "containers", "history", "why?app=etl", "demand"]
    answers += [gateway.get(f"/v1/{path}").raise_for_status().text for path in paths]
    with gateway.stream("GET", "/v1/stream?after=0") as stream:
        answers.append(next(line for line in stream.iter_lines() if "API_KEY" in line))
    assert not [answer for answer in answers if "hunter2" in answer]
