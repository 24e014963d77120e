"""Where the brokers are and how to log in: the URL, a TOML file, and `TREADLE_KAFKA_*` variables over the file.

No message here repeats a value, as any of them may be a misplaced password.
"""

import difflib
import os
import re
import ssl
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Final, Literal

import msgspec

from treadle.bus.interface import BusError
from treadle.home import home

_PREFIX: Final = "TREADLE_KAFKA_"
_SERVER: Final = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?")
_MECHANISMS: Final = ("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN")
_PATHS: Final = ("ca_file", "cert_file", "key_file", "password_file")


class _Written(msgspec.Struct, frozen=True):
    tls: bool | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    key_password: str | None = None
    username: str | None = None
    password: str | None = None
    password_file: str | None = None
    sasl_mechanism: str = _MECHANISMS[0]
    partitions: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 8
    replication: Annotated[int, msgspec.Meta(ge=1, le=100)] | None = None


@dataclass(frozen=True)
class Settings:
    servers: list[str]
    ssl_context: ssl.SSLContext | None
    sasl_mechanism: str
    username: str | None
    password: str | None = field(repr=False)
    partitions: int
    replication: int | None

    @property
    def security_protocol(self) -> Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]:
        if self.username:
            return "SASL_SSL" if self.ssl_context else "SASL_PLAINTEXT"
        return "SSL" if self.ssl_context else "PLAINTEXT"

    def login(self) -> dict[str, Any]:
        """Arguments for any aiokafka connection."""
        return {
            "client_id": "treadle",
            "security_protocol": self.security_protocol,
            "ssl_context": self.ssl_context,
            "sasl_mechanism": self.sasl_mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }


def load_settings(url: str) -> Settings:
    servers = _servers(url)
    written = _read()
    password = written.password
    if written.password_file:
        password = _text(Path(written.password_file), "password_file").rstrip("\r\n")
    if bool(written.username) != bool(password):
        raise BusError("Kafka settings: username and password (or password_file) go together; set both or neither")
    if written.key_file and not written.cert_file:
        raise BusError("Kafka settings: key_file needs cert_file")
    if (mechanism := written.sasl_mechanism.upper()) not in _MECHANISMS:
        raise BusError(f"Kafka settings: sasl_mechanism: expected one of {', '.join(_MECHANISMS)}")
    # A password travels inside TLS unless `tls = false` says otherwise.
    tls = bool(written.ca_file or written.cert_file or password) if written.tls is None else written.tls
    context = _ssl_context(written) if tls else None
    return Settings(servers, context, mechanism, written.username, password, written.partitions, written.replication)


def _servers(url: str) -> list[str]:
    servers = [server.strip().removeprefix("kafka://") for server in url.rstrip("/").split(",")]
    if "@" in url:
        raise BusError(f"--bus: a login does not belong in the URL; set {_PREFIX}USERNAME and {_PREFIX}PASSWORD")
    for server in servers:
        if not (match := _SERVER.fullmatch(server)) or not 0 < int(match[1] or 9092) < 65536:
            raise BusError("--bus: expected kafka://host:port[,host:port]")
    return servers


def _read() -> _Written:
    values: dict[str, Any] = {}
    named = os.environ.get(_PREFIX + "CONFIG")
    path = Path(named).expanduser() if named else home() / "kafka.toml"
    if named or path.exists():
        try:
            values = tomllib.loads(_text(path, _PREFIX + "CONFIG"))
        except tomllib.TOMLDecodeError as error:
            raise BusError(f'{path}: {error}; write each setting as name = "value"') from None
        for name, value in values.items():
            _check_name(name, f"{path}: {name}")
            if name in _PATHS and isinstance(value, str):
                values[name] = str(path.parent / Path(value).expanduser())
    if os.environ.get(_PREFIX + "PASSWORD"):
        values.pop("password_file", None)
    for variable, value in os.environ.items():
        if variable.startswith(_PREFIX) and variable != _PREFIX + "CONFIG" and value:
            name = variable.removeprefix(_PREFIX).lower()
            # Kubernetes gives every pod such variables for a service called treadle-kafka.
            if not name.startswith(("port", "service_")):
                _check_name(name, variable)
                values[name] = value
    try:
        return msgspec.convert(values, _Written, strict=False)
    except msgspec.ValidationError as error:
        raise BusError(f"Kafka settings: {error}") from None


def _check_name(name: str, place: str) -> None:
    if name not in (known := _Written.__struct_fields__):
        nearest = difflib.get_close_matches(name, known, 1)
        fix = f"did you mean {nearest[0]}?" if nearest else f"the settings are {', '.join(known)}"
        raise BusError(f"{place}: not a Kafka setting; {fix}")


def _text(path: Path, setting: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BusError(f"Kafka settings: {setting}: cannot read the file ({error.strerror})") from None
    except UnicodeDecodeError:
        raise BusError(f"{path}: not UTF-8; save it as UTF-8") from None


def _ssl_context(written: _Written) -> ssl.SSLContext:
    setting = "ca_file"
    try:
        context = ssl.create_default_context(cafile=written.ca_file)
        if written.cert_file:
            setting = "cert_file, key_file and key_password"
            # Given no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(written.cert_file, written.key_file, written.key_password or "")
    except OSError as error:
        raise BusError(f"Kafka settings: cannot load {setting} ({error.strerror}); give PEM files") from None
    return context
