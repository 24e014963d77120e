"""Talk to a cluster from Python. `treadle.client.blocking` has the same calls without `await`."""

from treadle.client.answers import Answer, Rejection
from treadle.client.app import App, RequestHandle
from treadle.client.connection import Client, connect
from treadle.client.logs import LogReader
from treadle.client.presence import NoScheduler

__all__ = ["Answer", "App", "Client", "LogReader", "NoScheduler", "Rejection", "RequestHandle", "connect"]
