"""A broker with a port for mutual TLS, a port for SCRAM inside TLS, and ACLs."""

import subprocess

from aiokafka import AIOKafkaClient
from aiokafka.protocol.admin import CreateAclsRequest

from tests.brokers import Brokers, free_ports
from tests.waiting import need

PASSWORD = "correct-horse-7"
RESOURCES = {"topic": 2, "group": 3, "transactional-id": 5}
OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Delete": 6, "Describe": 8, "DescribeConfigs": 10}
LITERAL, PREFIXED, ALLOW = 3, 4, 3


class SecuredBroker(Brokers):
    def __init__(self, folder):
        self.folder, port = folder, free_ports(4)
        self.mtls_url, self.scram_url = (f"kafka://127.0.0.1:{port + index}" for index in (2, 3))
        self.ca_file = self.certificate("ca", signed=False)[0]
        certificate, key = self.certificate("broker")
        (folder / "broker.pem").write_text(key.read_text() + certificate.read_text())
        (folder / "scram-user").write_text(f"SCRAM-SHA-512=[name=admin,password={PASSWORD}]")
        clients = f"PLAINTEXT://127.0.0.1:{port},SSL://127.0.0.1:{port + 2},SASL_SSL://127.0.0.1:{port + 3}"
        settings = {
            "listeners": f"{clients},CONTROLLER://127.0.0.1:{port + 1}",
            "advertised.listeners": clients,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca_file,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:admin;User:CN=admin",
        }
        super().__init__(folder, port=port, settings="".join(f"{name}={value}\n" for name, value in settings.items()))

    def certificate(self, name, signed=True, key_password=None):
        certificate, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        command = [need("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-subj", f"/CN={name}", "-out", certificate, "-keyout", key]
        command += ["-passout", f"pass:{key_password}"] if key_password else ["-nodes"]
        if signed:
            command += ["-CA", self.ca_file, "-CAkey", self.folder / "ca.key"]
            command += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        else:
            command += ["-addext", "keyUsage=keyCertSign"]
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key

    def login(self, name):
        """The environment of a process that logs in as `CN=name`."""
        files = zip(("CA", "CERT", "KEY"), (self.ca_file, *self.certificate(name)), strict=True)
        return {"TREADLE_BUS": self.mtls_url} | {f"TREADLE_KAFKA_{kind}_FILE": str(path) for kind, path in files}

    async def allow(self, grants):
        """Each grant is (name of a login, operation, kind of resource, its name or a prefix and `*`)."""
        client = AIOKafkaClient(bootstrap_servers=self.url.removeprefix("kafka://"))
        await client.bootstrap()
        for name, operation, kind, resource in grants:
            pattern = (resource.rstrip("*"), PREFIXED if resource.endswith("*") else LITERAL)
            request = CreateAclsRequest(RESOURCES[kind], *pattern, f"User:CN={name}", "*", OPERATIONS[operation], ALLOW)
            assert (await client.send(0, request)).creation_responses[0][0] == 0
        await client.close()
