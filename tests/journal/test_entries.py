import asyncio
import json

import msgspec
import pytest

from tests.journal.writing import NODE, Scribe, request
from treadle.bus import Record
from treadle.journal import Bookmark, EntryReader, JournalError, received, records
from treadle.journal.view import RecordView
from treadle_schemas.outputs import HIDDEN


async def sequences(bus, after=None):
    async with EntryReader(bus, after or Bookmark()) as reader:
        return [entry.sequence async for entry in reader.entries()], reader.bookmark


async def test_an_entry_larger_than_a_record_is_given_out_only_whole(bus):
    scribe = Scribe(bus)
    await scribe.write(NODE)
    parts = scribe.messages(*(request(f"r{number}", command=["x" * 100_000]) for number in range(10)))
    assert len(parts) == 3
    await bus.send("journal", parts[:-1])
    seen, bookmark = await sequences(bus)
    assert seen == [1]
    await bus.send("journal", parts[-1:])
    async with EntryReader(bus, bookmark) as reader:
        [entry] = [entry async for entry in reader.entries()]
    assert [one.message.id for one in received(entry)] == [f"r{number}" for number in range(10)]


async def test_reading_for_ever_can_be_cancelled_and_go_on(embedded, scribe):
    async with EntryReader(embedded) as reader:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(reader.entries(forever=True)), 0.01)
        await scribe.write(NODE)
        assert (await anext(reader.entries(forever=True))).sequence == 1
        assert reader.idle


def _flipped(messages):
    [(key, value)] = messages
    return [(key, value[:-1] + bytes([value[-1] ^ 1]))]


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda _: [], "a gap: expected entry 2 part 1, found entry 3"),
        (lambda messages: messages * 2, "a gap: expected entry 3 part 1, found entry 2"),
        (_flipped, "entry 2: the checksum is wrong"),
        (lambda _: [(None, b'{"type":"request"}')], "offset 1: the record is damaged, or something other"),
        (lambda _: [(None, msgspec.msgpack.encode([2, "anything"]))], "has format 2, and this release reads up to 1"),
    ],
)
async def test_a_fault_in_the_journal_halts_the_reader(embedded, scribe, spoil, complaint):
    await scribe.write(NODE)
    await embedded.send("journal", spoil(scribe.messages(request("a"))))
    await scribe.write(request("b"))
    with pytest.raises(JournalError, match=complaint):
        await sequences(embedded)


async def test_a_bookmark_from_a_journal_that_is_gone_is_loud(bus):
    with pytest.raises(JournalError, match="ends before entry 7"):
        await sequences(bus, Bookmark(7, 9))


def test_the_view_names_fields_and_hides_env(scribe, monkeypatch):
    monkeypatch.setattr(records, "PIECE_BYTES", 200)
    secret = request("a", command=["true"], env={"KEY": "hunter2"})
    parts, view = scribe.messages(NODE, secret, secret | {"unknown": 1}), RecordView()
    *nothing, line = [view.json(Record("journal", 0, 0, 0, value)) for _, value in parts]
    assert set(nothing) == {None} and b"hunter2" not in line
    shown = json.loads(line)
    assert shown["inputs"][1]["message"]["env"] == {"KEY": HIDDEN}
    assert [fact["spots"][0]["node"] for fact in shown["facts"] if fact["type"] == "placed"] == ["n1"]
    assert json.loads(view.json(Record("lease", 0, 5, 0, b"?")))["type"] == "unreadable"
