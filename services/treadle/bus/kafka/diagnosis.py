"""From aiokafka's failures to one line that says what to do."""

import asyncio
import os
import socket
import ssl
from collections.abc import Iterator
from typing import Any

from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from treadle.bus.interface import BusDown, BusError
from treadle.bus.kafka.settings import Settings

_CONNECT_SECONDS = 5
_NOT_ALLOWED = (
    errors.TopicAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)


def explain(error: BaseException, settings: Settings, doing: str) -> BusDown | BusError:
    """`doing` completes "could not", as in "write to treadle.requests"."""
    where = f"Kafka at {','.join(settings.servers)}"
    for cause in _causes(error):
        if isinstance(cause, _NOT_ALLOWED):
            return BusError(f"{where}: this login may not {doing}; add the ACL, as in docs/kafka.md")
        if isinstance(cause, errors.MessageSizeTooLargeError):
            return BusError(f"{where}: could not {doing}: raise the topic's max.message.bytes to the default, 1048588")
        if isinstance(cause, errors.ProducerFenced):
            return BusDown("another scheduler has taken over")
    *_, root = _causes(error)
    reason = "no answer in time" if isinstance(error, TimeoutError) else str(root) or type(root).__name__
    return BusDown(f"{where}: could not {doing} ({reason})")


async def first_answer(settings: Settings) -> Any:
    """The brokers, from any server. aiokafka would try them in turn, and say "Unable to bootstrap" for any cause."""
    attempts = [asyncio.create_task(_try(server, settings)) for server in settings.servers]
    failures: list[BusDown | BusError] = []
    try:
        for attempt in asyncio.as_completed(attempts):
            if not isinstance(result := await attempt, BusDown | BusError):
                return result
            failures.append(result)
    finally:
        for attempt in attempts:
            attempt.cancel()
    raise next((failure for failure in failures if isinstance(failure, BusError)), failures[0])


async def _try(server: str, settings: Settings) -> Any:
    [(host, port, _)] = collect_hosts([server])
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            connection = await create_conn(host, port, **settings.login())
            try:
                return await connection.send(MetadataRequest([]))
            finally:
                connection.close()
    except (OSError, ValueError, errors.KafkaError) as error:
        return _why_not(error, settings)


def _why_not(error: Exception, settings: Settings) -> BusDown | BusError:
    where = f"Kafka at {','.join(settings.servers)}"
    for cause in _causes(error):
        match cause:
            case errors.SaslAuthenticationFailed():
                return BusError(f"{where} refused the login; check username, password and sasl_mechanism")
            case errors.UnsupportedSaslMechanismError() | errors.IllegalSaslStateError():
                return BusError(f"{where} does not offer {settings.sasl_mechanism} on this port; set sasl_mechanism")
            case ssl.SSLCertVerificationError():
                return BusError(f"{where}: its certificate is not trusted ({cause.verify_message}); check ca_file")
            case ssl.SSLError() if "ALERT" in (cause.reason or ""):
                return BusError(f"{where} refused the TLS handshake ({cause.reason}); check cert_file and key_file")
            case TimeoutError():
                return BusDown(f"{where} does not answer")
            case socket.gaierror():
                return BusDown(f"{where} cannot be reached ({cause.strerror})")
            case OSError(errno=int(number)) if not isinstance(cause, ConnectionResetError | ssl.SSLError):
                return BusDown(f"{where} cannot be reached ({os.strerror(number)})")
    return BusDown(
        f"{where} cannot be reached, or hung up: if it is running, check that the port takes "
        f"{settings.security_protocol}, or change the settings (ca_file, cert_file, username)"
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
