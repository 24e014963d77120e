"""What facts are made of: exact, normalised values. Times are in milliseconds."""

from msgspec import Struct

from treadle_schemas.values import Affinity, Dependency, Locality, Places, Relax, Role, Spread

Amounts = tuple[tuple[str, int], ...]
"""Resources by name, sorted, without zeros: thousandths of a core, bytes, thousandths of a GPU, else whole units."""


class Record(Struct, array_like=True, omit_defaults=True, gc=False):
    """Stored by position. A new field goes last, with a default."""


class Spec(Struct, frozen=True, cache_hash=True, omit_defaults=True, gc=False):
    """The part of a request that many requests have in common."""

    resources: Amounts
    queue: str = "default"
    user: str | None = None
    priority: int = 0
    role: Role = "task"
    where: str | None = None
    prefer: str | None = None
    relax: Relax = "none"
    deny: Places | None = None
    gang: bool = False
    same: str | None = None
    spread: Spread | None = None
    near: Affinity | None = None
    avoid: Affinity | None = None
    max_runtime_ms: int | None = None
    max_running: int | None = None
    reservation: str | None = None
    stage: int = 0
    reservation_app: str | None = None
    requeue: bool = True
    retries: int = 0
    grace_ms: int = 30_000
    has_command: bool = False


class Launch(Record):
    """What an agent runs. The values of `env` must never be shown."""

    command: tuple[str, ...] | None = None
    cwd: str | None = None
    env: dict[str, str] | None = None


class Ties(Record):
    """The requests on which a request depends. Each dependency names its app."""

    after: tuple[Dependency, ...] = ()
    owner: str | None = None


class Spot(Record):
    """Where one container was placed."""

    container: str
    node: str
    index: int
    attempt: int
    locality: Locality | None = None
    gpus: tuple[int, ...] | None = None


class Fact(Record):
    """One change of state. Folding the facts in order gives the state, and every output."""
