"""A small framework. Its driver stays off spot nodes, and denies the app any node on which a task fails.

    python examples/framework.py

A task fails where the agent was started with BROKEN_DISK=1 in its environment.
"""

import os
import sys

from treadle.client.blocking import App, connect
from treadle_schemas.outputs import Released

TASKS = 6
TASK = ["sh", "-c", 'test -z "$BROKEN_DISK"']


def launch() -> int:
    """On your machine: ask for the driver, and print what it prints."""
    with connect() as client:
        app = client.app(f"framework-{os.urandom(3).hex()}")
        # A container inherits none of the agent's own TREADLE_ variables, so tell the driver where the cluster is.
        env = {
            name: os.environ[name] for name in ("TREADLE_BUS", "TREADLE_CLUSTER", "TREADLE_HOME") if name in os.environ
        }
        driver = app.request(
            "driver",
            role="driver",
            where="!spot",
            resources={"cpu": 0.1},
            command=[sys.executable, "-u", os.path.abspath(__file__)],
            env=env,
        )
        for container in driver:
            print(f"the driver runs on {container.node}")
            for log in client.logs(container=container.container, since=container.time - 60, follow=True):
                print(log.content.decode(errors="replace"), end="")
        return 0 if driver.finished() == "succeeded" else 1


def drive(app: App) -> None:
    """In the driver's container. `owner` cancels the tasks if the driver ends early."""

    def start(id: str) -> None:
        app.request(id, resources={"cpu": 0.5}, command=TASK, owner="driver")

    for number in range(TASKS):
        start(f"task-{number}-{os.environ['TREADLE_ATTEMPT']}")
    done = 0
    for event in app.events():
        if not isinstance(event, Released) or event.request == "driver":
            continue
        if event.reason == "failed":
            print(f"{event.request} failed on {event.node}; denying that node")
            app.deny_nodes(event.node)
            start(f"{event.request}-again")
        elif event.reason == "finished" and (done := done + 1) == TASKS:
            print(f"all {TASKS} tasks are done")
            return


if __name__ == "__main__":
    if "TREADLE_CONTAINER" not in os.environ:
        sys.exit(launch())
    with connect() as client:
        drive(client.app(os.environ["TREADLE_APP"]))
