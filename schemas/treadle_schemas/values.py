"""Values as people write them, and the small structs that several messages share."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from treadle_schemas import limits

Name = Annotated[str, Meta(min_length=1, max_length=limits.NAME_CHARS)]
Note = Annotated[str, Meta(max_length=limits.NOTE_CHARS)]
Count = Annotated[int, Meta(ge=1, le=limits.COUNT)]
Natural = Annotated[int, Meta(ge=0, le=limits.AMOUNT)]
Integer = Annotated[int, Meta(ge=-(2**31), le=2**32)]
Expression = Annotated[
    str, Meta(max_length=limits.EXPRESSION_CHARS, description="A label expression, such as `gpu.model = A100 & !spot`")
]
Quantity = int | float | str
Resources = Annotated[
    dict[Name, Quantity],
    Meta(description='`cpu` (2, "500m"), `memory` ("4Gi"), `gpu` (1, 0.25), and any other name with a whole number'),
]
Duration = Annotated[int | float | str, Meta(description='Seconds, or text such as "90s", "1h30m" or "2d"')]
Instant = Annotated[int | float | str, Meta(description='Seconds since the epoch, RFC 3339 with an offset, or "+1h"')]
LabelValue = Annotated[str, Meta(max_length=limits.NAME_CHARS)] | bool | int | float

Role = Literal["task", "driver"]
Relax = Literal["none", "rack", "any"]
Locality = Literal["node", "rack", "any"]
Status = Literal["succeeded", "failed", "cancelled"]
EndReason = Literal["finished", "failed", "cancelled", "preempted", "node_lost", "drained", "timeout", "gang_broken"]
WaitCode = Literal["no_node", "too_big", "capacity", "promised", "quota", "locality", "window", "dependency", "paused"]
RejectCode = Literal["invalid", "conflict", "not_found", "limit", "no_room", "internal"]


class Part(Struct, frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True):
    """A piece of a message."""


class Places(Part, frozen=True):
    """These nodes, and every node of these racks."""

    nodes: tuple[Name, ...] = ()
    racks: tuple[Name, ...] = ()


class Spread(Part, frozen=True):
    """At most `max` of the request's containers for each value of the label `by`."""

    by: Name = "node"
    max: Count = 1


class Affinity(Part, frozen=True):
    """The values of the label `by` on the nodes of an app's containers, or of one request's."""

    app: Name | None = None
    id: Name | None = None
    by: Name = "node"


class Dependency(Part, frozen=True):
    """A request that must finish first."""

    id: Name
    app: Name | None = None
    on: Literal["success", "any"] = "success"


class Source(Part, frozen=True):
    """Where an input stood: a record on the bus, or a line of a file."""

    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    line: int | None = None
