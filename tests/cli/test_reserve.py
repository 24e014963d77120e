"""`treadle reserve`, `unreserve` and `plan`, with real schedulers."""

import getpass
import json

from tests.waiting import wait_for

NODES = [
    {"type": "heartbeat", "node": name, "resources": {"cpu": 8, "gpu": 8}, "labels": {"model": name.upper()}}
    for name in "ab"
]
FILE = '\ufeffid = "two"\r\nmode = "order"\r\n' + '[[stages]]\r\nresources = { cpu = 1 }\r\nduration = "1h"\r\n' * 2


def start(treadle):
    scheduler = treadle.start("scheduler")
    treadle.run("publish", "-", input="\n".join(map(json.dumps, NODES)))
    wait_for(lambda: treadle.run("resume", check=False).returncode == 0)
    return scheduler


def printed(treadle, *words):
    return json.loads(treadle.run(*words, "--json").stdout)


def test_a_reservation_is_tried_made_shown_and_withdrawn(treadle, tmp_path):
    start(treadle)
    words = ["--gpu", 8, "--where", "model = B", "--duration", "1h", "--earliest", "+1h"]
    assert "ml/train: would be reserved from" in treadle.run("reserve", "ml/train", *words, "--dry-run").stdout
    assert not printed(treadle, "plan")["reservations"]
    assert "(in 1h)" in treadle.run("reserve", "ml/train", *words).stdout
    refused = treadle.run("reserve", "late", *words, "--deadline", "+150m", "--dry-run", check=False)
    assert refused.returncode == 1 and "the earliest that it fits is" in refused.stderr

    (tmp_path / "two.toml").write_text(FILE, encoding="utf-8", newline="")
    assert f"{getpass.getuser()}/two stage 1: reserved" in treadle.run("reserve", tmp_path / "two.toml").stdout
    treadle.run("unreserve", "two")
    treadle.run("drain", "a", "--start", "+2h", "--end", "+3h")
    plan = printed(treadle, "plan", "--by", "model")
    assert [[span["free"]["gpu"] for span in group["spans"]] for group in plan["groups"]] == [[8, 0, 8], [8, 0, 8]]
    table = treadle.run("plan", "--where", "model = B").stdout
    assert "ml/train" in table and "1 core, 8 GPUs" in table and "MAINTENANCE" not in table


def test_bad_input_names_its_place(treadle, tmp_path):
    (tmp_path / "r.toml").write_text('id = "r"\n[[stages]]\nresources = { cpu = 1 }\nduraton = "1h"\n')
    for words, fault in (
        (["reserve", tmp_path / "r.toml"], 'did you mean "duration"'),
        (["reserve", tmp_path / "r.toml", "--cpu", 1], "the stages come from"),
        (["reserve", "r", "--cpu", 1], "a duration"),
        (["plan", "--where", "a ="], "--where: expected a value"),
    ):
        result = treadle.run(*words, check=False)
        assert result.returncode == 2 and fault in result.stderr


def test_a_reservation_outlives_its_scheduler_and_starts_under_the_next(treadle, bus_url):
    first = start(treadle)
    treadle.run("submit", "--app", "hog", "--gpu", 8, "-n", 2, "--grace", 1)
    answer = printed(treadle, "reserve", "r", "--gpu", 8, "--duration", "1h", "--earliest", "+6s")
    treadle.run("submit", "--id", "job", "--gpu", 8, "--reservation", "r")
    treadle.run("snapshot")
    first.kill()
    treadle.start("scheduler")
    [container] = wait_for(lambda: printed(treadle, "ls", getpass.getuser(), "--containers"))
    assert container["started"] >= answer["outputs"][0]["stages"][0]["start"]
    assert len(printed(treadle, "ls", "hog", "--containers")) == 1
