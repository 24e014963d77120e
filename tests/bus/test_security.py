"""Logging in to a real broker, and what each role may do there."""

import json
import logging
import os
import re
from pathlib import Path
from unittest import mock

import httpx
import pytest

from tests.bus.records import plain, values
from tests.bus.secured import PASSWORD, SecuredBroker
from tests.waiting import free_port, wait_for
from treadle.bus import open_bus
from treadle.errors import TreadleError


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with SecuredBroker(tmp_path_factory.mktemp("secured")) as broker:
        yield broker


async def round_trip(url, cluster, **settings):
    environment = {f"TREADLE_KAFKA_{name.upper()}": str(value) for name, value in settings.items()}
    with mock.patch.dict(os.environ, environment):
        async with open_bus(url, cluster) as bus:
            await bus.send("requests", plain(b"sent"))
            ends = await (await bus.fence()).commit({"journal": plain(b"committed")})
            return (await values(bus, "requests"))[-1], (await values(bus, "journal", ends))[-1]


async def test_logins_work_and_each_mistake_is_named_without_a_secret(broker, cluster, home, caplog):
    caplog.set_level(logging.DEBUG)
    certificate, key = broker.certificate("admin", key_password=PASSWORD)
    stranger, strangers_key = broker.certificate("stranger", signed=False)
    mtls = {"ca_file": broker.ca_file, "cert_file": certificate, "key_file": key, "key_password": PASSWORD}
    scram = {"ca_file": broker.ca_file, "username": "admin", "password": PASSWORD}
    assert await round_trip(broker.mtls_url, cluster, **mtls) == (b"sent", b"committed")
    assert await round_trip(broker.scram_url, cluster, **scram) == (b"sent", b"committed")

    for url, settings, message in [
        (broker.scram_url, scram | {"password": PASSWORD + "!"}, "refused the login; check username, password"),
        (broker.scram_url, scram | {"sasl_mechanism": "plain"}, "does not offer PLAIN"),
        (broker.scram_url, scram | {"ca_file": stranger}, "certificate is not trusted"),
        (broker.scram_url.replace("127.0.0.1", "localhost"), scram, "certificate is not trusted .Hostname mismatch"),
        (broker.scram_url, {"ca_file": broker.ca_file}, "check that the port takes SSL"),
        (broker.mtls_url, {}, "check that the port takes PLAINTEXT"),
        (broker.mtls_url, {"ca_file": broker.ca_file}, "cert_file"),
        (broker.mtls_url, mtls | {"cert_file": stranger, "key_file": strangers_key}, "cert_file"),
        (broker.mtls_url, mtls | {"key_password": "wrong"}, "cannot load cert_file, key_file and key_password"),
    ]:
        with pytest.raises(TreadleError, match=message) as refused:
            await round_trip(url, cluster, **settings)
        assert PASSWORD not in str(refused.value)

    (home / "password").write_text(PASSWORD + "\n")
    (home / "kafka.toml").write_text(f'ca_file = "{broker.ca_file}"\nusername = "admin"\npassword_file = "password"\n')
    assert await round_trip(broker.scram_url, cluster) == (b"sent", b"committed")
    assert PASSWORD not in caplog.text


def documented_acls(cluster):
    manual = (Path(__file__).parents[2] / "docs" / "kafka.md").read_text()
    for row in manual.partition("| Role | Read | Write | Other |")[2].partition("\n\n")[0].splitlines()[2:]:
        [role], read, write, other = (re.findall("`(.+?)`", cell) for cell in row.split("|")[1:5])
        for grant in [f"Read topic {name}" for name in read] + [f"Write topic {name}" for name in write] + other:
            operation, kind, name = grant.split()
            yield role, operation, kind, f"{cluster}.{name}"


async def test_each_role_works_with_the_acls_in_the_manual_and_can_do_no_more(broker, treadle, cluster, tmp_path):
    grants = list(documented_acls(cluster))
    await broker.allow(grants)
    roles = {
        role: broker.login(role) | {"TREADLE_HOME": str(tmp_path / role)} for role in {grant[0] for grant in grants}
    }

    def run(role, *arguments, **options):
        return treadle.run(*arguments, env=roles[role], **options)

    def refusal(role, *arguments, **options):
        result = run(role, *arguments, check=False, **options)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
        return result.stderr

    assert "start the scheduler first" in refusal("node", "tail", "allocations")
    services = [treadle.start("scheduler", env=roles["scheduler"])]
    wait_for(lambda: "leading as" in services[0].output())
    address = f"127.0.0.1:{free_port()}"
    services += [
        treadle.start("agent", "--run", "--node", "n1", env=roles["node"]),
        treadle.start("projection", env=roles["projection"]),
        treadle.start("gateway", "--listen", address, env=roles["gateway"] | {"TREADLE_TOKEN": "t" * 32}),
        treadle.start("usage", env=roles["usage"]),
    ]
    assert run("application", "run", "--", "echo", "hello").stdout == "hello\n"
    run("operator", "label", "n1", "team=ml")
    assert "team" in run("operator", "history", "--node", "n1").stdout
    run("scheduler", "snapshot")
    wait_for(lambda: address in services[3].output())
    with httpx.Client(base_url=f"http://{address}", headers={"Authorization": "Bearer " + "t" * 32}, timeout=60) as web:
        web.post("/v1/events", json={"type": "pause"}).raise_for_status()
        web.get("/v1/history").raise_for_status()
    run("scheduler", "snapshot")
    run("operator", "trim")
    wait_for(lambda: "rolling up usage" in services[4].output())
    usage = {"type": "heartbeat", "node": "n2", "resources": {"cpu": 1}, "usage": {"c1": {"cpu": 0.5, "memory": 1}}}
    run("node", "publish", "-", input=json.dumps(usage))
    wait_for(lambda: "n2" in run("projection", "tail", "usage", "--from-start", "--until-idle", 1).stdout)

    request = json.dumps({"type": "request", "app": "a", "id": "r", "resources": {"cpu": 1}})
    assert "requests: this login may not use the topic" in refusal("node", "publish", "-", input=request)
    assert f"may not read {cluster}.requests" in refusal("application", "tail", "requests")
    assert f"may not write to {cluster}.requests" in refusal("scheduler", "publish", "-", input=request)
    assert [service.poll() for service in services] == [None] * len(services)
    assert not any(
        "Traceback" in service.output() or "may not" in service.output() for service in services[:1] + services[2:]
    )
