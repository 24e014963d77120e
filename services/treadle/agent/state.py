"""What the agent remembers across a restart. It may be a second old: the bus and the receipts supply the rest."""

import logging
import os
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil
from msgspec import Struct

from treadle.agent.folder import FORMAT, Folder
from treadle.errors import TreadleError
from treadle_schemas.outputs import Allocated

log = logging.getLogger(__name__)


class Container(Struct, omit_defaults=True, gc=False):
    allocated: Allocated
    grace: float | None = None
    """Set once the scheduler wants it stopped."""
    released: bool = False
    ended: bool = False
    exit_code: int | None = None


class Shipment(Struct, omit_defaults=True):
    """How much of a container's output is on the bus."""

    app: str
    request: str
    index: int
    attempt: int
    offsets: dict[str, int] = {}
    ended: bool = False


class Saved(Struct):
    format: int
    machine_boot: str
    boot: str
    position: tuple[int, int] | None = None
    """The partition of `allocations`, and the next offset to read."""
    anchor: tuple[int, float] | None = None
    """The offset and time of the last record read. They tell this topic from a new one of the same name."""
    seen: int | None = None
    """All up to this `seq` is handled."""
    containers: dict[str, Container] = {}
    shipments: dict[str, Shipment] = {}
    script_labels: dict[str, str] = {}


class _Versioned(Struct):
    format: int


def machine_boot() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return str(int(psutil.boot_time()))


def require_format(found: int, what: object) -> None:
    if found > FORMAT:
        raise TreadleError(f"{what} has format {found}, and this Treadle reads up to {FORMAT}; upgrade Treadle")


def read(path: Path) -> Saved:
    data = path.read_bytes()
    require_format(msgspec.json.decode(data, type=_Versioned).format, path)
    return msgspec.json.decode(data, type=Saved)


def load(folder: Folder) -> Saved:
    """The saved state, or one with a new `boot` if the node's processes cannot be accounted for."""
    fresh = Saved(FORMAT, machine_boot(), os.urandom(8).hex())
    try:
        saved = read(folder.state)
    except FileNotFoundError:
        return fresh
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        log.warning("%s is damaged (%s); this node's containers count as lost", folder.state, error)
        return fresh
    if saved.machine_boot == fresh.machine_boot:
        return saved
    for shipment in saved.shipments.values():
        shipment.ended = True
    return msgspec.structs.replace(fresh, shipments=saved.shipments, script_labels=saved.script_labels)


def save(folder: Folder, data: bytes) -> None:
    draft = folder.state.with_suffix(".new")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
    draft.replace(folder.state)
