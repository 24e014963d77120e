"""`treadle dev`, as a new user meets it."""

import os
import re
import shlex
import signal

import httpx

from tests.agent.lab import alive, processes_under, tidy
from tests.waiting import wait_for

__all__ = ["tidy"]


def start(treadle, *flags):
    dev = treadle.start("dev", "--listen", "127.0.0.1:0", *flags)
    wait_for(lambda: "Ctrl-C stops it" in dev.output() or dev.poll() is not None)
    url, token = re.search(r"(http://\S+)/#token=(\S+)", dev.output()).groups()
    return dev, httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False)


def test_all_that_the_greeting_suggests_works_and_ctrl_c_leaves_nothing(treadle, tidy, home, tmp_path):
    dev, web = start(treadle, "--cpu", 2)
    greeting = dev.output()
    job = treadle.start(
        "run", "--", "sh", "-c", f"[ $TREADLE_ATTEMPT = 2 ] && exit; echo $$ > {tmp_path}/pid; exec sleep 600"
    )
    wait_for((tmp_path / "pid").exists)
    printed = [
        treadle.run(*shlex.split(words)).stdout for words in re.findall(r"^  treadle (.*)", greeting, re.MULTILINE)
    ]
    assert printed[0] == "hello\n" and len(printed) == 5 and all(printed)
    with web:
        assert os.uname().nodename in web.get("/v1/nodes").text

    dev.send_signal(signal.SIGINT)
    assert (dev.wait(60), dev.output()) == (0, greeting)
    wait_for(lambda: not processes_under(home))
    assert not alive((tmp_path / "pid").read_text())
    start(treadle, "--cpu", 30)[1].close()
    assert (job.wait(60), "attempt 2" in job.output()) == (0, True)


def test_the_demo_lives_in_a_folder_of_its_own(treadle, home):
    dev, web = start(treadle, "--demo")
    folder = re.search(r"TREADLE_HOME=(\S+)", dev.output())[1]
    with web:
        wait_for(lambda: "simulated" in web.get("/v1/nodes").text)
    dev.terminate()
    assert (dev.wait(60), os.path.exists(folder), list(home.iterdir())) == (0, False, [])
