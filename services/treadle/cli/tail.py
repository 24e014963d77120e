"""`treadle tail`."""

import json
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

import click
import msgspec

from treadle.bus import Bus, Record, open_bus
from treadle.cli.options import bus_options, run
from treadle.errors import TreadleError
from treadle.files import open_output
from treadle_schemas import topics
from treadle_schemas.decode import suggest
from treadle_schemas.outputs import HIDDEN


@click.command(epilog=f"Topics: {', '.join(topics.ALL)}.")
@click.argument("topic")
@click.option("--from-start", is_flag=True, help="Begin with the oldest record, not with the next new one.")
@click.option(
    "--until-idle", metavar="SECONDS", type=click.FloatRange(0), help="Exit once nothing has come for this long."
)
@bus_options
def tail(topic: str, from_start: bool, until_idle: float | None, bus_url: str, cluster: str) -> None:
    """Print a topic's records as JSON Lines.

    A pipe or a file gets them as they are on the bus. A terminal gets them without the values of `env`.
    """
    topic = topic.removeprefix(f"{cluster}.")
    if topic not in topics.ALL:
        raise TreadleError(f'no topic "{topic}"; {suggest(topic, list(topics.ALL))}')

    async def follow() -> None:
        async with open_bus(bus_url, cluster) as bus:
            await _print(bus, topic, from_start, until_idle)

    run(follow())


async def _print(bus: Bus, topic: str, from_start: bool, until_idle: float | None) -> None:
    to_json, terminal = _translation(topic), sys.stdout.isatty()
    reader = await bus.reader(await (bus.starts if from_start else bus.ends)(topic))
    heard = time.monotonic()
    while True:
        left = 60 if until_idle is None else heard + until_idle - time.monotonic()
        # A silent bus may be down or slow, so it is asked whether that was really all.
        if left <= 0 and reader.reached(await bus.ends(topic)):
            return
        if records := await reader.read(min(left, 60) if left > 0 else 0.1):
            if topic in topics.PARTITIONED and len({record.partition for record in records}) > 1:
                records = _merged(records)
            lines = [line for line in map(to_json, records) if line]
            with open_output("-") as output:
                output.write(b"\n".join([*(map(_for_terminal, lines) if terminal else lines), b""]))
            heard = time.monotonic()


def _merged(records: list[Record]) -> list[Record]:
    """By time, unless senders' clocks differ so that this would reorder a partition."""
    merged, last = sorted(records, key=attrgetter("time")), dict[int, int]()
    for record in merged:
        if record.offset < last.get(record.partition, 0):
            return records
        last[record.partition] = record.offset
    return merged


def _translation(topic: str) -> Callable[[Record], bytes | None]:
    if topic not in (topics.JOURNAL, topics.SNAPSHOTS, topics.LEASE):
        return _one_line
    from treadle.journal.view import RecordView

    return RecordView().json


def _one_line(record: Record) -> bytes:
    """Any producer may have written it, over several lines or not as JSON at all."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        if not record.value.isascii():
            record.value.decode()
        return msgspec.json.format(record.value, indent=-1)
    place = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
    return msgspec.json.encode({"type": "unreadable", **place, "text": record.value.decode(errors="replace")})


def _for_terminal(line: bytes) -> bytes:
    """In ASCII, so that no name can drive the terminal."""

    def hide(fields: dict[str, Any]) -> dict[str, Any]:
        if isinstance(fields.get("env"), dict):
            fields["env"] = dict.fromkeys(fields["env"], HIDDEN)
        if fields.get("type") == "unreadable" and '"env"' in str(fields.get("text")):
            fields["text"] = HIDDEN
        return fields

    try:
        return json.dumps(json.loads(line, object_hook=hide), separators=(",", ":")).encode()
    except (ValueError, RecursionError):
        return b'{"type":"unreadable"}'
