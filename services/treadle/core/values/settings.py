"""The configuration, checked and in inner units."""

import re
from typing import Final

from treadle.core.values.expr import Expr, parse
from treadle.core.values.quantities import Invalid, amounts, duration_ms
from treadle.core.values.vectors import NEVER, Vector
from treadle_schemas import limits
from treadle_schemas.config import Config, QueueConfig

PROMOTE_AFTER_MS: Final = 2 * 86_400_000


def _expression(text: str | None, field: str) -> Expr | None:
    return parse(text, field) if text is not None and text.strip() else None


def _positive_ms(value: int | float | str, field: str) -> int:
    length = duration_ms(value, field)
    if not length:
        raise Invalid(field, "must be longer than 0")
    return length


def _percent(text: str, field: str) -> float:
    match = re.fullmatch(r"\s*(\d{1,3}(\.\d*)?)\s*%\s*", text, re.ASCII)
    if match is None or float(match[1]) > 100:
        raise Invalid(field, 'write a share from "0%" to "100%", or amounts such as {"cpu": 100}')
    return float(match[1])


class Share:
    """Amounts of some resources, or percentages of what a queue's nodes have."""

    def __init__(self, written: dict[str, int | float | str] | str | None, field: str) -> None:
        self.of_all = _percent(written, field) if isinstance(written, str) else None
        self.percents: dict[str, float] = {}
        self.fixed: dict[str, int] = {}
        if isinstance(written, dict):
            for name, value in written.items():
                if isinstance(value, str) and value.strip().endswith("%"):
                    self.percents[name] = _percent(value, f"{field}.{name}")
                else:
                    self.fixed[name] = dict(amounts({name: value}, field)).get(name, 0)
        self.relative = self.of_all is not None or bool(self.percents)

    def of(self, capacity: Vector) -> dict[str, int]:
        percents = self.percents if self.of_all is None else {name: self.of_all for name, _ in capacity.amounts()}
        parts = {name: capacity.get(name) * round(part * 10_000) // 1_000_000 for name, part in percents.items()}
        return dict(sorted((parts | self.fixed).items()))


class Rules:
    """One queue's settings, with what it inherits from its parents."""

    def __init__(self, path: str, config: QueueConfig, parent: "Rules | None") -> None:
        field = f"config.queues.{path}"
        self.weight: float = config.weight
        self.guarantee = Share(config.guarantee, f"{field}.guarantee")
        self.max = Share(config.max, f"{field}.max")
        self.user_max = Share(config.user_max, f"{field}.user_max")
        for name, exact in self.guarantee.fixed.items():
            if exact > self.max.fixed.get(name, NEVER):
                raise Invalid(f"{field}.guarantee.{name}", "is above the queue's max; lower it, or raise max")
        self.where: list[Expr] = list(parent.where) if parent else []
        if where := _expression(config.where, f"{field}.where"):
            self.where.append(where)
        self.max_runtime_ms: int = parent.max_runtime_ms if parent else NEVER
        if config.max_runtime is not None:
            self.max_runtime_ms = min(self.max_runtime_ms, _positive_ms(config.max_runtime, f"{field}.max_runtime"))
        self.promote_after_ms: int = parent.promote_after_ms if parent else PROMOTE_AFTER_MS
        if config.promote_after is not None:
            self.promote_after_ms = duration_ms(config.promote_after, f"{field}.promote_after")
        self.shortest: bool = config.order == "shortest" if config.order else bool(parent and parent.shortest)
        self.preempt: bool = config.preempt if config.preempt is not None else bool(parent and parent.preempt)


class Settings:
    """Raises `Invalid` if any of the configuration is wrong."""

    def __init__(self, config: Config, version: int = 0) -> None:
        self.config = config
        self.version = version
        self.locality_wait_ms = duration_ms(config.locality_wait, "config.locality_wait")
        self.node_timeout_ms = _positive_ms(config.node_timeout, "config.node_timeout")
        self.id_memory_ms = duration_ms(config.id_memory, "config.id_memory")
        self.driver_where = _expression(config.driver_where, "config.driver_where")
        self.exclusive = sorted(set(config.exclusive))
        if "node" in self.exclusive or "rack" in self.exclusive:
            raise Invalid("config.exclusive", "every node has the labels node and rack; name another")
        self.queues: dict[str, Rules] = {}
        """By path; a parent stands before its children."""
        for path in sorted(_paths(config)):
            parent = self.queues.get(path.rpartition(".")[0])
            self.queues[path] = Rules(path, config.queues.get(path) or QueueConfig(), parent)


def _paths(config: Config) -> set[str]:
    paths = {"default"}
    for path in config.queues:
        steps = path.split(".")
        if not all(steps):
            raise Invalid(f"config.queues.{path}", 'has an empty step; write a dotted path such as "prod.etl"')
        if len(steps) > limits.QUEUE_DEPTH:
            raise Invalid(f"config.queues.{path}", f"nests more than {limits.QUEUE_DEPTH} deep", "limit")
        if steps[0] == "default" and len(steps) > 1:
            raise Invalid(f"config.queues.{path}", "default takes requests, so it has no children; use another parent")
        paths.update(".".join(steps[: depth + 1]) for depth in range(len(steps)))
    if len(paths) > limits.QUEUES:
        raise Invalid("config.queues", f"at most {limits.QUEUES:,} queues", "limit")
    return paths
