"""The bus in one SQLite file, for any number of processes on one machine."""

from treadle.bus.embedded.bus import EmbeddedBus

__all__ = ["EmbeddedBus"]
