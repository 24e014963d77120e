"""Logging in to a real broker, and what each role may do there."""

import logging
import os
from unittest import mock

import pytest

from tests.bus.records import plain, values
from tests.bus.secured import PASSWORD, SecuredBroker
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
