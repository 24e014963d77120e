"""Reading what containers printed: each byte once, and a word where some are missing."""

from collections.abc import AsyncIterator, Iterator

import msgspec

from treadle.bus import Bus, PositionExpired, Reader, Record
from treadle.client.records import known
from treadle_schemas import topics
from treadle_schemas.logs import Log

_LOGS = msgspec.json.Decoder(Log)
_BATCH = 500


class LogReader:
    """The output of one container, one request or one app."""

    def __init__(
        self, bus: Bus, reader: Reader, app: str | None, request: str | None, container: str | None, since: float
    ) -> None:
        self.ended: set[str] = set()
        """The containers whose output is complete."""
        self._bus, self._reader = bus, reader
        self._app, self._request, self._container, self._since = app, request, container, since
        self._offsets: dict[tuple[str, str], int] = {}

    @classmethod
    async def open(
        cls,
        bus: Bus,
        app: str | None = None,
        request: str | None = None,
        *,
        container: str | None = None,
        since: float | None = None,
        from_end: bool = False,
    ) -> "LogReader":
        """Start at the oldest record, at the time `since`, or after all that is there now."""
        if from_end:
            positions = await bus.ends(topics.LOGS)
        else:
            positions = await (bus.positions_at(topics.LOGS, since) if since else bus.starts(topics.LOGS))
        if container is not None:
            partition = await bus.partition_of(topics.LOGS, container)
            positions = {partition: positions[partition]}
        return cls(bus, await bus.reader(positions), app, request, container, since or 0)

    async def __aenter__(self) -> "LogReader":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._reader.close()

    async def read(self, timeout: float) -> list[Log]:
        """What has arrived, or arrives within `timeout` seconds. It may come back empty sooner."""
        try:
            return list(self._select(await self._reader.read(timeout, _BATCH)))
        except PositionExpired as expired:
            positions = self._reader.positions | {expired.partition: expired.start}
            await self._reader.close()
            self._reader = await self._bus.reader(positions)
            return []

    async def so_far(self) -> AsyncIterator[Log]:
        """All that is on the bus now."""
        ends = await self._bus.ends(topics.LOGS)
        while not self._reader.reached(ends):
            before = self._reader.positions
            for log in await self.read(1):
                yield log
            if self._reader.positions == before:
                await self._bus.ends(topics.LOGS)  # Raises if the silence is an outage.

    def _select(self, records: list[Record]) -> Iterator[Log]:
        for log in known(_LOGS, records, self._container or self._request or self._app):
            if (
                self._app not in (None, log.app)
                or self._request not in (None, log.request)
                or self._container not in (None, log.container)
                or log.time < self._since
                or log.container in self.ended
            ):
                continue
            if log.stream:
                yield from self._unseen(log, (log.container, log.stream))
            elif log.last:
                self.ended.add(log.container)
                yield log

    def _unseen(self, log: Log, key: tuple[str, str]) -> Iterator[Log]:
        expected = self._offsets.get(key, log.offset if self._since else 0)
        content = log.content
        if log.offset + len(content) <= expected:
            return
        self._offsets[key] = log.offset + len(content)
        if log.offset > expected:
            note = f"treadle: {log.offset - expected:,} bytes of {log.stream} were not kept\n"
            yield msgspec.structs.replace(log, stream="stderr", text=note, data=b"")
        elif log.offset < expected:
            log = msgspec.structs.replace(log, offset=expected, text="", data=content[expected - log.offset :])
        yield log
