"""Sends that come while an earlier one is on its way go out together: one request, or one write to the disk."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

from treadle.bus.interface import BusDown, Message, Positions
from treadle.bus.rules import check_sizes

_Send: TypeAlias = tuple[Sequence[Message], asyncio.Future[Positions]]


class Coalescer:
    def __init__(self, append: Callable[[str, list[Message]], Awaitable[Positions]]) -> None:
        self._append = append
        self._waiting: dict[str, list[_Send]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def send(self, topic: str, messages: Sequence[Message]) -> Positions:
        check_sizes({topic: messages})
        if not messages:
            return {}
        if topic not in self._waiting:
            self._waiting[topic] = []
            self._tasks.add(task := asyncio.create_task(self._send_all(topic)))
            task.add_done_callback(self._tasks.discard)
        sent: asyncio.Future[Positions] = asyncio.get_running_loop().create_future()
        self._waiting[topic].append((messages, sent))
        return await sent

    async def _send_all(self, topic: str) -> None:
        waiting = self._waiting[topic]
        try:
            while sends := [send for send in waiting if not send[1].cancelled()]:
                count = len(waiting)
                ends = await self._append(topic, [message for messages, _ in sends for message in messages])
                del waiting[:count]
                for _, sent in sends:
                    if not sent.cancelled():
                        sent.set_result(dict(ends))
        except Exception as error:
            self._fail(topic, error)  # Those behind fail too, so that none overtakes or outlasts its deadline.
        else:
            del self._waiting[topic]

    def _fail(self, topic: str, error: Exception) -> None:
        for _, sent in self._waiting.pop(topic):
            if not sent.cancelled():
                sent.set_exception(error)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for topic in list(self._waiting):
            self._fail(topic, BusDown("the bus was closed"))
