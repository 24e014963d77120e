import codecs
import gzip
import json

from tests.replay.journals import node, request
from treadle.replay.eventfile import read_batches, read_lines, to_record


def test_lines_keep_their_numbers_however_the_file_was_saved(tmp_path):
    (path := tmp_path / "events.gz").write_bytes(gzip.compress(codecs.BOM_UTF8 + b"{1}\r\n\r\n \t\n  {4} \n{5}"))
    assert list(read_lines(path)) == [(1, b"{1}"), (4, b"{4}"), (5, b"{5}")]


def test_a_huge_line_is_refused_and_the_next_is_read(tmp_path):
    (path := tmp_path / "events").write_text(f'{{"note":"{"x" * 9_000_000}"}}\n{json.dumps(node("n"))}\n')
    [batch] = read_batches(path)
    huge, good = batch.inputs
    assert huge.message.code == "limit"
    assert (good.offset, good.message.node) == (2, "n")


def test_a_record_lacks_the_additions_for_simulation():
    topic, key, value = to_record(json.dumps(request("job", at=3, runtime="1h", count=2)).encode())
    assert (topic, key, json.loads(value)) == ("requests", None, request("job", count=2))
    assert to_record(json.dumps(node("n")).encode())[:2] == ("heartbeats", "n")
    assert to_record(b'{"type":"node_lost","node":"n"}') is None
