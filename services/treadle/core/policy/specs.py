"""A `request` message, checked and normalised, so that two with the same meaning are equal."""

from typing import Any, Final

from msgspec.structs import astuple

from treadle.core.values.expr import spelled
from treadle.core.values.quantities import Invalid, container_amounts, duration_ms
from treadle_schemas import facts, inputs, limits
from treadle_schemas.terms import Launch, Spec, Ties
from treadle_schemas.values import Affinity, Dependency, Places

_SHARED_FROM: Final = inputs.Request.__struct_fields__.index("queue")
_SHARED_TO: Final = len(inputs.Request.__struct_fields__)
_known: Final[dict[object, Spec]] = {}


def places(written: Places | None) -> Places | None:
    """Sorted, without repeats; None if it names nothing."""
    if written is None or not (written.nodes or written.racks):
        return None
    return Places(names(written.nodes), names(written.racks))


def names(written: tuple[str, ...] | None) -> tuple[str, ...]:
    if not written:
        return ()
    return written if len(written) == 1 else tuple(sorted(set(written)))


def _affinity(written: Affinity | None, app: str) -> Affinity | None:
    return None if written is None else Affinity(written.app or app, written.id, written.by)


def _spec(message: inputs.Request) -> Spec:
    max_runtime_ms = None if message.max_runtime is None else duration_ms(message.max_runtime, "max_runtime")
    if max_runtime_ms == 0:
        raise Invalid("max_runtime", "must be longer than 0; leave it out for no limit")
    if message.reservation is None and (message.stage or message.reservation_app is not None):
        raise Invalid("reservation", "missing, but stage or reservation_app is set; name the reservation")
    return Spec(
        resources=container_amounts(message.resources),
        queue=message.queue,
        user=message.user,
        priority=message.priority,
        role=message.role,
        where=spelled(message.where, "where"),
        prefer=spelled(message.prefer, "prefer"),
        relax=message.relax,
        deny=places(message.deny),
        gang=message.gang,
        same=message.same,
        spread=message.spread,
        near=_affinity(message.near, message.app),
        avoid=_affinity(message.avoid, message.app),
        max_runtime_ms=max_runtime_ms,
        max_running=message.max_running,
        reservation=message.reservation,
        stage=message.stage,
        reservation_app=None if message.reservation is None else message.reservation_app or message.app,
        requeue=message.requeue,
        retries=message.retries,
        grace_ms=duration_ms(message.grace, "grace"),
        has_command=message.command is not None,
    )


def _shared_spec(message: inputs.Request) -> Spec:
    """Most requests repeat an earlier one but for their names, and need not be read again."""
    if message.near is not None or message.avoid is not None or message.reservation is not None:
        return _spec(message)
    resources: Any = message.resources  # compiled, each value would be checked for its type
    key = (astuple(message)[_SHARED_FROM:_SHARED_TO], tuple(resources.items()), message.command is None)
    spec = _known.get(key)
    if spec is None:
        spec = _spec(message)
        if len(_known) >= 4096:
            _known.clear()
        _known[key] = spec
    return spec


def _check_places(message: inputs.Request) -> None:
    if message.relax != "any":
        for field, listed in (("nodes", message.nodes), ("racks", message.racks)):
            if listed is not None and not listed:
                raise Invalid(field, 'is empty; name some, leave it out, or set relax to "any"')
        if message.relax == "rack":
            raise Invalid("relax", '"rack" needs nodes or racks to start from; name some, or leave relax out')


def check_gang(count: int, max_running: int | None) -> None:
    if count > limits.GANG_SIZE:
        raise Invalid("count", f"a gang has at most {limits.GANG_SIZE:,} containers", "limit")
    if max_running is not None and max_running < count:
        raise Invalid("max_running", "is below count, so the gang could never start; raise it, or leave it out")


def _launch(message: inputs.Request) -> Launch:
    for field, texts in (("command", message.command or ()), ("cwd", [message.cwd or ""])):
        if any("\0" in text for text in texts):
            raise Invalid(field, "holds a NUL character, which no process can be given; remove it")
    for name, value in (message.env or {}).items():
        if "=" in name or "\0" in name + value:
            raise Invalid("env", 'a name holds "=", or a name or value holds NUL; write {"NAME": "value"}')
    return Launch(message.command, message.cwd, dict(sorted(message.env.items())) if message.env else None)


def _ties(message: inputs.Request) -> Ties:
    after = sorted({(other.app or message.app, other.id, other.on) for other in message.after})
    return Ties(tuple([Dependency(id, app, on) for app, id, on in after]), message.owner)


def normalised(message: inputs.Request) -> facts.Accepted:
    """Raises `Invalid` for all that is wrong whatever the cluster's state."""
    nodes, racks = names(message.nodes), names(message.racks)
    if not nodes and not racks and (message.nodes is not None or message.racks is not None or message.relax == "rack"):
        _check_places(message)
    accepted = facts.Accepted(message.app, message.id, message.count, _shared_spec(message), nodes, racks)
    if message.gang:
        check_gang(message.count, message.max_running)
    if message.command is not None or message.cwd is not None or message.env:
        accepted.launch = _launch(message)
    if message.after or message.owner is not None:
        accepted.ties = _ties(message)
    return accepted
