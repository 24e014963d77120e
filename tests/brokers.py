"""Real Kafka brokers on loopback, through `tools/kafka`."""

import os
import random
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

from tests.waiting import need

TOOL = Path(__file__).parent.parent / "tools" / "kafka"


def free_ports(count):
    """The first of `count` free ports in a row, below the range that outgoing connections draw from."""
    while True:
        first = random.SystemRandom().randrange(20000, 32000)
        try:
            with ExitStack() as servers:
                for port in range(first, first + count):
                    servers.enter_context(socket.create_server(("127.0.0.1", port)))
        except OSError:
            continue
        return first


class Brokers:
    def __init__(self, folder, count=1, port=None, settings=""):
        need("java")
        need("mvn")
        self.folder, self.count, self.port = Path(folder), count, port or free_ports(2 * count)
        self.folder.mkdir(parents=True, exist_ok=True)
        # The transaction and group logs have 50 partitions each by default, which only slows the first use.
        (self.folder / "extra.properties").write_text(
            "transaction.state.log.num.partitions=3\noffsets.topic.num.partitions=3\n"
            "group.initial.rebalance.delay.ms=0\nlog.segment.delete.delay.ms=1000\n" + settings
        )
        self.url = "kafka://" + ",".join(f"127.0.0.1:{self.port + index}" for index in range(count))

    def start(self):
        """Start those that are down."""
        command = [TOOL, "start", self.folder, "--port", str(self.port), "--brokers", str(self.count)]
        # In a broker that lives for minutes, the optimising compiler costs more than it gains.
        env = os.environ | {"JDK_JAVA_OPTIONS": "-XX:TieredStopAtLevel=1"}
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=env)

    def signal(self, index, number):
        os.kill(int((self.folder / f"broker-{index}.pid").read_text()), number)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        stop(self.folder)


def stop(folder):
    subprocess.run([TOOL, "stop", folder], check=True)


async def delete_topics(url, prefix):
    from aiokafka.admin import AIOKafkaAdminClient

    admin = AIOKafkaAdminClient(bootstrap_servers=url.removeprefix("kafka://"))
    try:
        await admin.start()
        if names := [name for name in await admin.list_topics() if name.startswith(prefix)]:
            await admin.delete_topics(names)
    finally:
        await admin.close()
