"""`compose.yaml` cannot be started here, but its commands and ports can be checked."""

from pathlib import Path

import click
import yaml

from treadle.cli.main import treadle

SERVICES = yaml.safe_load((Path(__file__).parent.parent / "compose.yaml").read_text())["services"]


def test_every_port_is_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)


def test_every_service_is_a_command_with_options_that_exist():
    started = set()
    for name, *arguments in (service["command"] for service in SERVICES.values() if "build" in service):
        started.add(treadle.get_command(click.Context(treadle), name).make_context(name, arguments).info_name)
    assert started == {"scheduler", "usage", "projection", "gateway", "agent"}
