"""A TCP proxy in front of one Kafka broker, which can delay a request or cut every connection."""

import asyncio
import struct
from contextlib import suppress

METADATA, FIND_COORDINATOR, PRODUCE, END_TXN = 3, 10, 0, 26


class Proxy:
    """It writes its own port into the broker's answers, so that clients keep coming through it."""

    def __init__(self, broker_url):
        self._host, port = broker_url.removeprefix("kafka://").split(",")[0].rsplit(":", 1)
        self._broker_port = int(port)
        self._tasks = set()
        self._hold = None
        self._held = asyncio.Queue()
        self.port = 0
        self.requests = []

    @property
    def url(self):
        return f"kafka://127.0.0.1:{self.port}"

    async def up(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def down(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    __aenter__, __aexit__ = up, down

    def hold_next(self, api_key):
        """The next such request is kept back, and its sender sees the connection break."""
        self._hold = api_key

    async def held(self):
        return await asyncio.wait_for(self._held.get(), 60)

    async def deliver(self, frame):
        """Let a held request reach the broker at last."""
        reader, writer = await asyncio.open_connection(self._host, self._broker_port)
        writer.write(frame)
        await _frame(reader)
        writer.close()

    async def _serve(self, client_reader, client_writer):
        self._tasks.add(asyncio.current_task())
        with suppress(OSError, asyncio.CancelledError):
            broker_reader, broker_writer = await asyncio.open_connection(self._host, self._broker_port)
            asked = {}
            pumps = [
                asyncio.create_task(self._requests(client_reader, broker_writer, asked)),
                asyncio.create_task(self._answers(broker_reader, client_writer, asked)),
            ]
            try:
                await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for pump in pumps:
                    pump.cancel()
                broker_writer.close()
        client_writer.close()
        self._tasks.discard(asyncio.current_task())

    async def _requests(self, reader, writer, asked):
        while frame := await _frame(reader):
            api_key, _version, correlation = struct.unpack_from(">hhi", frame, 4)
            asked[correlation] = api_key
            self.requests.append(api_key)
            if api_key == self._hold:
                self._hold = None
                self._held.put_nowait(frame)
                return
            writer.write(frame)

    async def _answers(self, reader, writer, asked):
        theirs, ours = (self._host.encode() + struct.pack(">i", port) for port in (self._broker_port, self.port))
        while frame := await _frame(reader):
            names_brokers = asked.pop(struct.unpack_from(">i", frame, 4)[0]) in (METADATA, FIND_COORDINATOR)
            writer.write(frame.replace(theirs, ours) if names_brokers else frame)


async def _frame(reader):
    with suppress(OSError, asyncio.IncompleteReadError):
        size = await reader.readexactly(4)
        return size + await reader.readexactly(int.from_bytes(size))
