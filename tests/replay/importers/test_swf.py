import pytest

from treadle.errors import TreadleError
from treadle.replay.importers import swf

LOG = """; MaxNodes: 1
; MaxProcs: 2
2 50 0 30 2 -1 -1 -1 -1 -1 1 -1 1 -1 3 -1 -1 -1

1 10 0 90 1 -1 -1  2 60 -1 1  7 1 -1 1 -1 -1 -1 ; overran
3 60 0 -1 1 -1 -1  1 60 -1 5  7 1 -1 1 -1 -1 -1
"""


def convert(tmp_path, text, **options):
    (path := tmp_path / "log.swf").write_text(text)
    return list(swf.convert(path, **options))


def test_jobs_become_gangs_in_the_order_of_their_times(tmp_path):
    notes = []
    *nodes, first, second = convert(tmp_path, LOG, note=notes.append)
    assert [node["node"] for node in nodes] == ["p0", "p1"]
    common = {"type": "request", "app": "swf", "count": 2, "resources": {"cpu": 1}, "gang": True}
    assert first == common | {"at": 10, "id": "1", "runtime": 90, "max_runtime": 60, "user": "u7"}
    assert second == common | {"at": 50, "id": "2", "runtime": 30}
    assert [note[:22] for note in notes] == ["1 of 3 jobs: left out,", "1 of 3 jobs: will be s"]


def test_queues_are_kept_on_request(tmp_path):
    configure, _, first, _ = convert(tmp_path, LOG, queues=True, processors=1)
    assert (sorted(configure["config"]["queues"]), first["queue"]) == (["q1", "q3"], "q1")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("2 50 0", "2 1,050 0", 'log.swf:3: submit: cannot read "1,050"'),
        ("3 60 0 -1", "3 60", "log.swf:6: a job has 18 fields, and this line has 16"),
        ("Max", "", "give the size with --processors"),
        ("Procs: 2", "Procs: 900000000", "over the limit"),
    ],
)
def test_a_fault_is_named(tmp_path, old, new, words):
    with pytest.raises(TreadleError, match=words):
        convert(tmp_path, LOG.replace(old, new))


def test_the_kth_log(test_data):
    assert len(list(swf.convert(test_data / "swf" / "KTH-SP2.swf.gz"))) == 100 + 28_481
