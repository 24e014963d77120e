"""The operator's label and health scripts."""

import asyncio
import logging
import os
import signal
import subprocess
from asyncio.subprocess import Process
from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Final

from treadle.agent.link import inherited_env
from treadle_schemas import limits

log = logging.getLogger(__name__)

_OUTPUT_BYTES: Final = 1 << 18


class ScriptFailed(Exception):
    """Its text says how."""


def parse_labels(pairs: Iterable[str]) -> dict[str, str]:
    """From `key=value`, or a bare `key`. Raises `ValueError`."""
    labels = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or any(character.isspace() for character in key):
            raise ValueError(f"cannot read {pair[:60]!r}; write key=value")
        if key in ("node", "rack"):
            raise ValueError(f"nobody can set the label {key!r}; it comes from the agent's --{key}")
        if max(len(key), len(value)) > limits.NAME_CHARS:
            raise ValueError(f"{pair[:60]!r} is too long; a key or a value has at most {limits.NAME_CHARS} characters")
        labels[key] = value
    return labels


async def labels_from(script: Path, timeout: float) -> dict[str, str]:
    lines = (line.strip() for line in (await run_script(script, timeout)).splitlines())
    try:
        return parse_labels(line for line in lines if line and not line.startswith("#"))
    except ValueError as error:
        raise ScriptFailed(str(error)) from None


async def run_script(script: Path, timeout: float) -> str:
    """What it printed. Raises `ScriptFailed`. Nothing that it started in its group stays behind."""
    # The pipe is ours to close: asyncio would keep its own open for as long as the script's daemons do.
    ours, theirs = os.pipe()
    printed = asyncio.StreamReader()
    pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(printed), os.fdopen(ours, "rb", 0)
    )
    with closing(pipe):
        try:
            process = await asyncio.create_subprocess_exec(
                script, stdin=subprocess.DEVNULL, stdout=theirs, env=inherited_env(), start_new_session=True
            )
        except OSError as error:
            raise ScriptFailed(f"cannot run it: {error.strerror}") from None
        finally:
            os.close(theirs)
        output, status = await _finish(process, printed, timeout)
    text = output.decode("utf-8-sig", errors="replace")
    if status:
        raise ScriptFailed(f"it exited with {status}" + (f": {text.strip()[:200]!r}" if text.strip() else ""))
    return text


async def _finish(process: Process, printed: asyncio.StreamReader, timeout: float) -> tuple[bytes, int]:
    output = b""
    try:
        async with asyncio.timeout(timeout):
            while data := await printed.read(_OUTPUT_BYTES):
                if len(output := output + data) > _OUTPUT_BYTES:
                    raise ScriptFailed(f"it printed over {_OUTPUT_BYTES:,} bytes")
            return output, await process.wait()
    except TimeoutError:
        raise ScriptFailed(f"it did not end in {timeout:g} s") from None
    finally:
        with suppress(OSError):  # That includes a timeout: a script stuck on a dead disk cannot be killed.
            os.killpg(process.pid, signal.SIGKILL)
            await asyncio.wait_for(process.wait(), 1)


class Check:
    """A script that runs again and again, and whose failure is logged when it changes."""

    def __init__(self, script: Path, check: Callable[[Path], Awaitable[None]]) -> None:
        self._script, self._check = script, check
        self._fault = ""

    async def once(self) -> None:
        fault = ""
        try:
            await self._check(self._script)
        except ScriptFailed as error:
            fault = str(error)
        if fault != self._fault:
            log.log(logging.WARNING if fault else logging.INFO, "%s: %s", self._script, fault or "it succeeds again")
        self._fault = fault

    async def every(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            await self.once()
