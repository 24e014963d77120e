"""Waiting for conditions, and asking for what the machine may not have."""

import asyncio
import inspect
import os
import shutil
import socket
import time

import pytest


def wait_for(condition, timeout=60, what=None):
    """Return the first true value of `condition()`."""
    for pause in _pauses(timeout, what or condition):
        if value := condition():
            return value
        time.sleep(pause)


async def eventually(condition, timeout=60, what=None):
    """The same without blocking the loop; `condition` may be async."""
    for pause in _pauses(timeout, what or condition):
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        await asyncio.sleep(pause)


def _pauses(timeout, what):
    deadline, pause = time.monotonic() + timeout, 0.005
    while time.monotonic() < deadline:
        yield pause
        pause = min(pause * 1.5, 0.2)
    pytest.fail(f"waited {timeout} s for {what}")


def need(program):
    """The program's path. Without it the test skips, except in CI, where nothing may skip unnoticed."""
    if path := shutil.which(program):
        return path
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
