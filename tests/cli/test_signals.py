import signal
import subprocess
import sys

import pytest

from tests.waiting import wait_for

PROGRAM = """
import asyncio, os, signal, sys
from treadle.cli import options

async def main():
    try:
        os.kill(os.getpid(), signal.SIGTERM)
        await asyncio.sleep(1000)
    finally:
        os.kill(os.getpid(), signal.SIGTERM)
        print("cleaning", flush=True)
        await asyncio.sleep(float(sys.argv[2]))
        print("cleaned")

options._ECHO_SECONDS = float(sys.argv[3])
getattr(options, sys.argv[1])(main())
"""


@pytest.mark.parametrize(("how", "code"), [("run", 143), ("serve", 0)])
def test_a_signal_and_its_echo_leave_time_to_clean_up(how, code):
    result = subprocess.run([sys.executable, "-c", PROGRAM, how, "0.05", "60"], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (code, "cleaning\ncleaned\n", "")


def test_a_later_signal_ends_a_clean_up_that_hangs():
    with subprocess.Popen([sys.executable, "-c", PROGRAM, "serve", "1000", "0.1"], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"cleaning\n"
        assert wait_for(lambda: process.terminate() or process.poll()) == -signal.SIGTERM


def test_a_name_in_a_service_s_log_cannot_drive_the_terminal(treadle):
    treadle.start("scheduler")
    agent = treadle.start("agent", "--node", "n\x1b]0;title\x07")
    wait_for(lambda: "offers" in agent.output())
    assert r"n\x1b]0;title\x07 offers" in agent.output()
