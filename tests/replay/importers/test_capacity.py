import tomllib

import pytest

from treadle.errors import TreadleError
from treadle.replay.configfile import read_config
from treadle.replay.importers import capacity


def write(tmp_path, text):
    line = "<property><name>yarn.scheduler.capacity.{}</name><value>{}</value></property>"
    properties = "".join(line.format(*setting.split("=", 1)) for setting in text.split())
    (path := tmp_path / "q.xml").write_text(f"<configuration>{properties}</configuration>")
    return path


def convert(tmp_path, text):
    toml, notes = capacity.convert(write(tmp_path, text))
    return tomllib.loads(toml)["queues"], "\n".join(notes)


def test_shares_of_the_parent_become_shares_of_the_cluster(tmp_path):
    queues, _ = convert(
        tmp_path,
        """root.queues=a,b root.a.capacity=60 root.b.capacity=40 root.b.maximum-capacity=50 root.b.queues=x,y
        root.b.x.capacity=1w root.b.y.capacity=3w root.b.y.maximum-capacity=80 root.b.x.user-limit-factor=2""",
    )
    assert queues["b"] == {"weight": 40, "guarantee": "40%", "max": "50%"}
    assert queues["b.x"] == {"weight": 1, "guarantee": "10%", "user_max": "20%"}
    assert queues["b.y"] == {"weight": 3, "guarantee": "30%", "max": "40%"}


def test_absolute_capacities_are_amounts(tmp_path):
    queues, _ = convert(tmp_path, "root.queues=a root.a.capacity=[memory=10240,vcores=12,yarn.io/gpu=2]")
    assert queues["a"] == {"guarantee": {"memory": "10240Mi", "cpu": 12, "gpu": 2}}


def test_each_setting_that_is_lost_is_listed(tmp_path):
    queues, notes = convert(
        tmp_path,
        """root.queues=a root.a.capacity=100 root.a.capacity=10 root.ghost.capacity=5 root.a.state=STOPPED
        root.a.ordering-policy=fifo root.a.maximum-capacity=lots novel=1""",
    )
    assert queues["a"]["guarantee"] == "10%"
    for words in ("a.capacity is set twice", "root.ghost is not among", "state = STOPPED", "= lots", "novel = 1"):
        assert words in notes
    assert "ordering-policy" not in notes


def test_a_value_cannot_break_out_of_its_comment(treadle, tmp_path):
    printed = treadle.run("import", "capacity-scheduler", write(tmp_path, "root.queues=a x=1&#10;exclusive=[1]")).stdout
    assert tomllib.loads(printed) == {"queues": {"a": {}}}


@pytest.mark.parametrize(("text", "words"), [("<a>", "not XML"), ("<configuration/>", "root.queues is not set")])
def test_another_file_is_refused(tmp_path, text, words):
    (path := tmp_path / "q.xml").write_text(text)
    with pytest.raises(TreadleError, match=words):
        capacity.convert(path)


@pytest.mark.parametrize("name", ["stock", "sls", "nested", "duplicate-key"])
def test_published_files_give_valid_configurations(test_data, tmp_path, name):
    (tmp_path / "c.toml").write_text(capacity.convert(test_data / "yarn" / "queues" / f"{name}.xml")[0])
    assert read_config(tmp_path / "c.toml").queues
