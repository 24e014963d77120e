"""The cluster's configuration, as `configure` carries it and as a TOML file spells it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from treadle_schemas.values import Duration, Expression, Name, Resources

Share = Annotated[Resources | str, Meta(description='Amounts, or a share such as "40%" of the nodes that it may use')]


class QueueConfig(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """One queue's part of the cluster, and its rules.

    `order`, `promote_after` and `preempt` default to the parent's, and at the top to "fifo", "2d" and false.
    """

    weight: Annotated[float, Meta(ge=1e-6, le=1e9)] = 1.0
    guarantee: Share | None = None
    max: Share | None = None
    user_max: Share | None = None
    max_runtime: Duration | None = None
    where: Expression | None = None
    order: Literal["fifo", "shortest"] | None = None
    promote_after: Duration | None = None
    preempt: bool | None = None


class Config(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The whole configuration. `queues` is keyed by dotted path."""

    locality_wait: Duration = "3s"
    node_timeout: Duration = "60s"
    id_memory: Duration = "24h"
    driver_where: Expression | None = None
    exclusive: tuple[Name, ...] = ()
    queues: dict[Name, QueueConfig] = {}
