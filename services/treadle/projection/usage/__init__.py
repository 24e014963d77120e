"""Rolls up the `usage` of heartbeats into windows, and publishes those on `usage`."""

import asyncio

from treadle.bus import Bus


async def roll_up_usage(bus: Bus, ready: asyncio.Event | None = None) -> None:
    """Runs until cancelled. On Kafka any number may run, and they share the partitions."""
    if bus.url.startswith("kafka://"):
        from treadle.projection.usage.faust_worker import work
    else:
        from treadle.projection.usage.embedded_worker import work
    await work(bus, ready or asyncio.Event())
